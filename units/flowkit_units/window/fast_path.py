"""The fast path for the usual event: plain values, for the pane of the event before it.

Any other event is handed, with nothing changed, to the Window's general path, which then points
the fast path at that event's pane.
"""

from collections.abc import Hashable, Sequence
from datetime import datetime, timezone, tzinfo
from typing import Any

from flowkit import check_fits
from flowkit_units.keys import identity
from flowkit_units.micros import FIRST_MILLISECONDS, SECOND, micros, moment
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.aligned import AlignedWindows, Pane
from flowkit_units.window.functions import Quick
from flowkit_units.window.windows import Cell

_SOURCE = """\
_at = {time}
if type(_at) is str and _at[4:17:3] in ("--T::", "-- ::"):
    _at = {self}.parse(_at)
_is_newest = {self}.newest <= _at
if _at <= {self}.high and (_is_newest or {self}.low <= _at) and {guards}:
    _key = {key}
    {timing}
    if _cell := {self}.changed.get(_key) or {self}.recall(_key):
        {states} = {next_states}
    else:
        {self}.add(_key, [{first_states}, {key_values}])
    if _is_newest:
        {self}.newest = _at
    continue
"""
_KEY = "({0} if type({0}) is str or type({0}) is int else {self}.identity({0}))"


class FastPath:
    """`low`, `newest` and `high` are times in the events' own form, or None when it is off."""

    parse = staticmethod(datetime.fromisoformat)

    def __init__(self, windows: AlignedWindows, *, by_arrival: bool) -> None:
        self._windows, self._by_arrival = windows, by_arrival
        self.arrival: Any = None
        """For windows that go by arrival: the time of every event in the batch."""
        self.timed = any(quick.timed for quick in _quick_forms(windows.aggregates))
        self._bounds_for: Hashable = None
        self._cells: dict[Hashable, Cell] = {}
        self.changed: dict[Hashable, Cell] = {}
        self.low: Any = None
        self.newest: Any = None
        self.high: Any = None

    @staticmethod
    def suits(aggregates: Aggregates) -> bool:
        return 0 < len(_quick_forms(aggregates)) == len(aggregates.each)

    def point_at(self, time: Any) -> None:
        """Take the next events of the last one's pane, if their time is spelt alike."""
        pane, self.arrival = self._windows.latest, time
        assert pane
        if (wanted := (pane.number, spelling := _spelling(time))) != self._bounds_for:
            self._bounds_for = wanted
            self.low, self.high = _bounds(pane, spelling, self._windows.zone)
        table = self._windows.cells[pane.number]
        self._cells, self.changed, self.newest = table.entries, table.changed, self.low

    def release(self) -> int | None:
        """Take no more events until `point_at`, and give the newest time of those taken."""
        newest, self.newest = self.newest, None
        return None if newest is None or newest is self.low else self.micros(newest)

    def source(self, own_name: str, variables: Sequence[str]) -> str:
        """For the Feed, whose values are the time, the key's and the aggregates' arguments."""
        aggregates, key_count = self._windows.aggregates, len(self._windows.layout.key)
        time = f"{own_name}.arrival" if self._by_arrival else variables[0]
        keys = variables[1 : 1 + key_count]
        states, quick = aggregates.quick("_cell", variables[1 + key_count :])
        return _SOURCE.format(
            self=own_name,
            time=time,
            timing=f"_micros = {own_name}.micros(_at)" if self.timed else "",
            guards=quick.guard,
            key=f"({', '.join(_KEY.format(key, self=own_name) for key in keys)})",
            key_values=", ".join(keys),
            states=states,
            first_states=quick.first,
            next_states=quick.next,
        )

    # For that source

    def micros(self, time: Any) -> int:
        return micros(time, self._windows.zone)

    def identity(self, value: Any) -> Hashable:
        if isinstance(value, dict | list | tuple):
            check_fits(value)
        return identity(value)

    def recall(self, key: Hashable) -> Cell | None:
        """The key's cell, if it has one that has not changed since the last checkpoint."""
        if cell := self._cells.get(key):
            self.changed[key] = cell
        return cell

    def add(self, key: Hashable, cell: Cell) -> None:
        if self._windows.held >= self._windows.limit:
            raise OverflowError
        self._windows.held += 1
        self._cells[key] = self.changed[key] = cell


def _quick_forms(aggregates: Aggregates) -> list[Quick]:
    return [each.function.quick for each in aggregates.each if each.function.quick]


def _spelling(time: Any) -> Any:
    """For a number its type and its microseconds per unit, and otherwise the time's zone."""
    if type(time) is int or type(time) is float:
        return type(time), SECOND if time < FIRST_MILLISECONDS else SECOND // 1000
    try:
        return (datetime.fromisoformat(time) if type(time) is str else time).tzinfo
    except (ValueError, AttributeError):
        return None


def _bounds(pane: Pane, spelling: Any, zone: tzinfo) -> tuple[Any, Any]:
    """The first and last times that surely lie in the pane, in the form quickest to compare."""
    if type(spelling) is tuple:
        return _numeric_bounds(pane, *spelling)
    first, last = pane.start, pane.end - 1
    try:
        if spelling is not None:
            offset = spelling if type(spelling) is timezone else zone
            return moment(first).astimezone(offset), moment(last).astimezone(offset)
        low, high = (moment(at, zone).replace(tzinfo=None) for at in (first, last))
        steady = micros(high) - micros(low) == last - first  # the clocks do not change
        if steady and (micros(low, zone), micros(high, zone)) == (first, last):
            return low, high
    except OverflowError:
        pass
    return None, None


def _numeric_bounds(pane: Pane, kind: type, unit: int) -> tuple[Any, Any]:
    least, most = FIRST_MILLISECONDS, 1000 * FIRST_MILLISECONDS - 1
    if unit == SECOND:
        least, most = 2, FIRST_MILLISECONDS - 1  # 0 and 1 could be false and true
    if kind is int:
        return max(least, -(-pane.start // unit)), min(most, (pane.end - 1) // unit)
    return max(least, pane.start / unit), min(most, (pane.end - 100) / unit)  # floats are rounded
