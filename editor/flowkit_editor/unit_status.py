"""The numbers that the canvas shows on a unit: of a run, of a checkpoint or of one tick."""

from collections.abc import Iterable, Mapping

from flowkit.model.graph import Endpoint, Graph
from flowkit_editor.messages import UnitStatus

_BUSIEST_FIRST = ("working", "waiting", "listening", "idle")
_UNUSED = UnitStatus(0, {}, 0)


def from_counts(counts: Mapping[str, int]) -> UnitStatus:
    """`counts` are by port, as `status` and `history` have them."""
    sent = {port: count for port, count in counts.items() if port not in ("in", "dead_letters")}
    return UnitStatus(counts.get("in", 0), sent, 0)


def with_parts(graph: Graph | None, units: dict[str, UnitStatus]) -> dict[str, UnitStatus]:
    """The canvas shows a part as one unit, which is as busy as the busiest of its own."""
    return units | {name: _of_part(graph, name, units) for name in graph.parts} if graph else units


def _of_part(graph: Graph, name: str, units: dict[str, UnitStatus]) -> UnitStatus:
    def sent_by(outputs: Iterable[Endpoint]) -> int:
        return sum(units.get(unit, _UNUSED).sent.get(port, 0) for unit, port in outputs)

    members = set(graph.units_named([name]))
    inside = [units.get(member, _UNUSED) for member in members]
    feeds = (link.source for member in members for link in graph.arriving[member])
    sent = {port: sent_by(outputs) for port, outputs in graph.parts[name].outputs.items()}
    return UnitStatus(
        received=sent_by(output for output in feeds if output.unit not in members),
        sent={port: count for port, count in sent.items() if count},
        dead_letters=sum(each.dead_letters for each in inside),
        state=min((each.state for each in inside), key=_BUSIEST_FIRST.index, default="idle"),
        queued=sum(each.queued for each in inside),
        next=min((each.next for each in inside if each.next), default=None),
    )
