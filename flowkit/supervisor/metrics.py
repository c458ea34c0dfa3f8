"""Gathers the metrics of all served flows, each from its own process, when they are asked for."""

import asyncio
from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from flowkit.ops.metrics import Measurement
from flowkit.supervisor.served_flow import ServedFlow

_SECONDS_TO_ANSWER = 3


async def measure_flows(every: Sequence[ServedFlow]) -> Measurement:
    flows = [flow for flow in every if flow.note.state not in ("not served", "removed")]
    answers = {flow: flow.running.measure() for flow in flows if flow.running and _is_up(flow)}
    if answers:
        await asyncio.wait(answers.values(), timeout=_SECONDS_TO_ANSWER)
    merged: dict[str, Metric] = {}
    faults = {
        flow.reporting.label: f"it is {flow.note.state}" for flow in flows if not _is_up(flow)
    }
    for flow, answer in answers.items():
        if answer.cancel():
            faults[flow.reporting.label] = "its process does not answer"
            continue
        if answer.result().fault:
            faults[flow.reporting.label] = answer.result().fault
        for each in answer.result().families:
            metric = merged.setdefault(each.name, Metric(each.name, each.documentation, each.type))
            for sample in each.samples:
                metric.add_sample(*sample)
    return Measurement([*merged.values(), *_own_metrics(flows)], faults)


def _is_up(flow: ServedFlow) -> bool:
    return flow.note.state in ("running", "standing by", "finished")


def _own_metrics(flows: list[ServedFlow]) -> Iterator[Metric]:
    up = GaugeMetricFamily("flowkit_up", "1 if running or standing by.", labels=["flow"])
    refused = GaugeMetricFamily(
        "flowkit_file_refused", "1 if the flow's file cannot be run as it is.", labels=["flow"]
    )
    restarts = CounterMetricFamily("flowkit_restarts", "Restarts after a failure.", labels=["flow"])
    for flow in flows:
        up.add_metric([flow.reporting.label], _is_up(flow))
        refused.add_metric([flow.reporting.label], bool(flow.note.problem))
        restarts.add_metric([flow.reporting.label], flow.note.restarts)
    yield from (up, refused, restarts)
