"""The quick way for the usual event: plain values, for the pane of the event before it.

Any other event is handed, with nothing changed, to the Window's general way, which then aims the
shortcut at that event's pane.
"""

from collections.abc import Hashable, Sequence
from datetime import datetime, timezone, tzinfo
from typing import Any

from flowkit_units.keyed.journal import check_fits
from flowkit_units.keyed.micros import FIRST_MILLISECONDS, SECOND, micros, moment
from flowkit_units.keys import identity
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.aligned import AlignedWindows, Pane
from flowkit_units.window.functions import Quick
from flowkit_units.window.windows import Cell

_SOURCE = """\
_at = {self}.parse({time}) if type({time}) is str and {time}[10] in "T " else {time}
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


class Shortcut:
    """`low`, `newest` and `high` are times in the events' own form, or None when not aimed."""

    parse = staticmethod(datetime.fromisoformat)

    def __init__(self, windows: AlignedWindows) -> None:
        self._windows = windows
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

    def aim(self, time: Any) -> None:
        """Take the next events of the last one's pane, if their time is written like this one."""
        pane = self._windows.latest
        assert pane
        if (wanted := (pane.number, spelling := _spelling(time))) != self._bounds_for:
            self._bounds_for = wanted
            self.low, self.high = _bounds(pane, spelling, self._windows.zone)
        self._cells, self.changed, self.newest = pane.journal.cells, pane.journal.changed, self.low

    def release(self) -> int | None:
        """Take no more events until the next `aim`, and give the newest time of those taken."""
        newest, self.newest = self.newest, None
        return None if newest is None or newest is self.low else self.micros(newest)

    def source(self, own_name: str, variables: Sequence[str]) -> str:
        """For the Feed, whose values are the time, the key's and the aggregates' arguments."""
        aggregates, key_count = self._windows.aggregates, len(self._windows.layout.key)
        time, keys = variables[0], variables[1 : 1 + key_count]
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
    least, most = FIRST_MILLISECONDS, 2**62
    if unit == SECOND:
        least, most = 2, FIRST_MILLISECONDS - 1  # 0 and 1 could be false and true
    if kind is int:
        return max(least, -(-pane.start // unit)), min(most, (pane.end - 1) // unit)
    return max(least, pane.start / unit), min(most, (pane.end - 100) / unit)  # floats are rounded
