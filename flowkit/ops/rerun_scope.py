"""Which units take part in a rerun, and which inputs lack events that they had the first time."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

from flowkit.model.graph import Endpoint, Graph
from flowkit.model.hooks import methods
from flowkit.model.protocols import Scheduled
from flowkit.model.recovery import LeftOut, OtherTicks
from flowkit.ops.history import History
from flowkit.ops.history_ticks import Tick
from flowkit.values import FlowError, Problem


class Scope(NamedTuple):
    muted: list[str]
    left_out: dict[Endpoint, LeftOut]
    others: dict[str, OtherTicks]
    """As `Redo` has them."""


def scope_of(graph: Graph, history: History, ticks: list[Tick], skip: Collection[str]) -> Scope:
    """A source that only supplies a second input, as of a Lookup or a Join, is read again."""
    names = sorted({tick.unit for tick in ticks})
    owners = {name.partition(".")[0] for name in names}
    if gone := sorted(owners - graph.units.keys()):
        raise FlowError(Problem(name, "these ticks' unit is gone from the flow.") for name in gone)
    reached = {name: _reached(graph, name) for name in names}
    active = owners.union(*reached.values())
    fed = {link.target for link in graph.links if link.source.unit in active}
    left_out: dict[Endpoint, LeftOut] = {}
    for name in names:
        if lack := _other_ticks(graph, history, name, ticks):
            senders = reached[name] | {name}
            left_out |= {x.target: lack for x in graph.links if x.source.unit in senders}
    suppliers: set[str] = set()
    for link in graph.links:
        if link.target.unit in active - owners and link.source.unit not in active:
            before = graph.upstream(link.source.unit) | {link.source.unit}
            live = sorted(name for name in before if _cannot_repeat(graph, name))
            if live or link.target in fed:
                source, unit = live[0] if live else link.source.unit, link.target.unit
                reason = f"it would lack the events of {source}. Leave it out with --skip {unit}."
                left_out[link.target] = LeftOut(reason, entirely=link.target not in fed)
            else:
                suppliers |= before
    keyed = {tick.unit for tick in ticks if tick.last.key is not None}
    others = {name: _not_among(history, name, ticks) for name in keyed}
    return Scope([*sorted(graph.units.keys() - active - suppliers), *skip], left_out, others)


def _not_among(history: History, name: str, ticks: list[Tick]) -> OtherTicks:
    chosen = {tick.attempts[0].identity for tick in ticks}
    others = (x.last for x in history.newest(unit=name) if x.attempts[0].identity not in chosen)
    return [(x.time.astimezone(UTC), x.key) for x in others if x.state != "skipped"][::-1]


def _reached(graph: Graph, name: str) -> set[str]:
    """Another schedule that these ticks start has a history of its own, and is left out."""
    unit, _, port = name.partition(".")
    units = graph.reached_by_cause(unit, port) | graph.alert_branch
    if not port and isinstance(graph.units[unit], Scheduled):
        units |= graph.reached_by_cause(unit, "done") | graph.reached_by_cause(unit, "failed")
    return {each for each in units if not isinstance(graph.units[each], Scheduled)}


def _cannot_repeat(graph: Graph, name: str) -> bool:
    return isinstance(graph.units[name], Scheduled) or methods(graph.units[name]).endless()


def _other_ticks(graph: Graph, history: History, name: str, ticks: list[Tick]) -> LeftOut | None:
    """Those that were made by the same runs as these ticks, and are not among them."""
    if not isinstance(graph.units.get(name), Scheduled):
        return None
    firsts = [tick.attempts[0] for tick in ticks if tick.unit == name]
    chosen = {first.identity for first in firsts}
    runs = {(first.cause.run, first.cause.run_started) for first in firsts}
    others = (
        first
        for first in (tick.attempts[0] for tick in history.newest(unit=name))
        if first.identity not in chosen
        and (first.cause.run, first.cause.run_started) in runs
        and first.state != "skipped"
    )
    if next(others, None) is None:
        return None
    _, oldest = history.nearest(datetime.fromtimestamp(0, UTC), name)
    since = (oldest or ticks[0]).last.time.isoformat()
    way_out = f'Run them all again with "flowkit rerun FLOW --unit {name} --from {since}".'
    return LeftOut(f"it would lack what other ticks of {name} gave it. {way_out}", entirely=False)
