"""The Prometheus metrics and the health of runs. Ask on their own event loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from flowkit.engine.node import Node
from flowkit.engine.run import Run
from flowkit.engine.state.tally import BUCKETS, Tally
from flowkit.model.protocols import Scheduled
from flowkit.values import RunError

try:
    from prometheus_client import generate_latest
    from prometheus_client.core import (
        CounterMetricFamily,
        GaugeMetricFamily,
        HistogramMetricFamily,
        Metric,
    )
    from prometheus_client.utils import floatToGoString
except ImportError as error:
    advice = 'Install flowkit with its "metrics" extra: pip install ".[metrics]".'
    raise RunError(f"--metrics needs prometheus-client. {advice}") from error

_STUCK_AFTER_SECONDS = 60
_UNIT = ["flow", "unit"]
_COUNTERS = {
    "errors": ("error", "Events that failed."),
    "dead_letters": ("dead_letters", "Failures that no link took."),
    "retries": ("retries", "Calls that were made again."),
}
_GAUGES = {
    "tick_lateness_seconds": ("lateness", "How long after its time the last live tick left."),
    "backlog": ("backlog", "Work that is due and not yet done."),
}


@dataclass
class Measurement:
    metrics: list[Metric]
    faults: dict[str, str]
    """By flow."""

    def collect(self) -> list[Metric]:
        return self.metrics

    def exposition(self) -> bytes:
        return generate_latest(self)


def fault_of(run: Run) -> str:
    """What a health check should complain of, if anything."""
    checkpoints, lease = run.checkpoints, run.checkpoints.lease
    if lease and not (lease.valid or lease.released):
        return "its lease has run out"
    if checkpoints.under_way and checkpoints.seconds_since_taken > _STUCK_AFTER_SECONDS:
        return f"a checkpoint has been under way for {checkpoints.seconds_since_taken:.0f} s"
    return ""


def _is_leading(run: Run) -> bool:
    lease = run.checkpoints.lease
    return lease.valid if lease else not run.mode.durable


def metrics_of(runs: Sequence[Run]) -> Iterator[Metric]:
    nodes = [
        ([run.mode.name, name], node)
        for run in runs
        for name, node in run.nodes.items()
        if "ctx" in vars(node.unit)  # a standby has not opened its units
    ]
    yield from _counters(nodes)
    yield from _gauges(nodes)
    yield from _outcomes(nodes)
    active = GaugeMetricFamily("flowkit_active", "1 running, 0 standing by.", labels=["flow"])
    age = GaugeMetricFamily(
        "flowkit_checkpoint_age_seconds", "Time since the last checkpoint.", labels=["flow"]
    )
    for run in runs:
        active.add_metric([run.mode.name], _is_leading(run))
        if run.checkpoints.lease:
            age.add_metric([run.mode.name], run.checkpoints.age)
    yield from (active, age)


def _counters(nodes: list[tuple[list[str], Node]]) -> Iterator[Metric]:
    events = CounterMetricFamily(
        "flowkit_events",
        "Events that came in, and that left by each port.",
        labels=[*_UNIT, "port"],
    )
    skipped = CounterMetricFamily(
        "flowkit_skipped_ticks", "Missed ticks that were not caught up.", labels=_UNIT
    )
    counts = [(labels, node.counts()) for labels, node in nodes]
    for (labels, counted), (_, node) in zip(counts, nodes, strict=True):
        for port in dict.fromkeys(["in", *node.ports]):
            events.add_metric([*labels, port], counted.get(port, 0))
        if "skipped" not in node.ports and node.alarms:  # a call's "skipped" is a port
            skipped.add_metric(labels, counted.get("skipped", 0))
    yield from (events, skipped)
    for name, (key, meaning) in _COUNTERS.items():
        family = CounterMetricFamily(f"flowkit_{name}", meaning, labels=_UNIT)
        for labels, counted in counts:
            family.add_metric(labels, counted.get(key, 0))
        yield family


def _outcomes(nodes: list[tuple[list[str], Node]]) -> Iterator[Metric]:
    ticks = CounterMetricFamily(
        "flowkit_ticks", "Ticks that have ended, by outcome.", labels=[*_UNIT, "state"]
    )
    open_ticks = GaugeMetricFamily(
        "flowkit_open_ticks", "Ticks that are running or waiting.", labels=_UNIT
    )
    durations = HistogramMetricFamily(
        "flowkit_tick_duration_seconds", "How long ticks took to end.", labels=_UNIT
    )
    for labels, node in nodes:
        work = node.work
        if node.name in work.ledger.tallies or isinstance(node.unit, Scheduled):
            tally = work.ledger.tallies.get(node.name) or Tally()
            for state in ("ok", "handled", "failed"):
                ticks.add_metric([*labels, state], tally.states[state])
            open_ticks.add_metric(labels, work.checkpoints.record.open_ticks.get(node.name, 0))
            buckets = zip(map(floatToGoString, BUCKETS), accumulate(tally.in_buckets), strict=True)
            durations.add_metric(labels, list(buckets), tally.seconds)
    yield from (ticks, open_ticks, durations)


def _gauges(nodes: list[tuple[list[str], Node]]) -> Iterator[Metric]:
    depth = GaugeMetricFamily("flowkit_queue_depth", "Events waiting at a unit.", labels=_UNIT)
    for labels, node in nodes:
        if node.has_queue:
            depth.add_metric(labels, node.queued())
    yield depth
    statuses = [(labels, node.methods.status()) for labels, node in nodes]
    for name, (key, meaning) in _GAUGES.items():
        family = GaugeMetricFamily(f"flowkit_{name}", meaning, labels=_UNIT)
        for labels, facts in statuses:
            if isinstance(facts.get(key), int | float):
                family.add_metric(labels, facts[key])
        yield family
