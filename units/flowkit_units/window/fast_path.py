"""The fast paths for the usual event: plain values, for a pane or a session that is at hand.

Any other event is handed, with nothing changed, to the Window's general path, which then points
the fast path at that event's time.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from datetime import datetime, timezone, tzinfo
from typing import Any, ClassVar

from flowkit import Watermark, check_fits
from flowkit_units.keys import identity
from flowkit_units.micros import FIRST_MILLISECONDS, LAST, SECOND, micros, moment
from flowkit_units.window.aggregates import Aggregates
from flowkit_units.window.aligned import AlignedWindows, Pane
from flowkit_units.window.functions import Quick
from flowkit_units.window.sessions import Sessions
from flowkit_units.window.windows import Cell, Windows

_READ_TIME = """\
_at = {time}
if type(_at) is str and _at[4:17:3] in ("--T::", "-- ::"):
    _at = {self}.parse(_at)
"""
_FOR_PANES = """\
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
_FOR_SESSIONS = """\
_micros = {self}.micros(_at)
_key = {key}
_sessions = {self}.cells[_key]
_cell = _sessions[0][-1]
_is_open = {self}.newest < _cell[-1] > {self}.low
if _is_open and _cell[-2] <= _micros < _cell[-1] and _micros <= {self}.high and {guards}:
    {states} = {next_states}
    if _micros + {self}.gap > _cell[-1]:
        _cell[-1] = _micros + {self}.gap
    {self}.save(_key, _sessions)
    if _micros > {self}.newest:
        {self}.newest = _micros
    continue
"""
_KEY = "({0} if type({0}) is str or type({0}) is int else {self}.identity({0}))"


class FastPath(ABC):
    """It is off while `newest` is None, since its source then raises."""

    parse = staticmethod(datetime.fromisoformat)
    _body: ClassVar[str]

    def __init__(self, windows: Windows, *, by_arrival: bool) -> None:
        self._aggregates, self._key_count = windows.aggregates, len(windows.layout.key)
        self._zone, self._by_arrival = windows.zone, by_arrival
        self.arrival: Any = None
        """For windows that go by arrival: the time of every event in the batch."""
        self.timed = any(quick.timed for quick in _quick_forms(windows.aggregates))
        """Whether it needs each time to the microsecond."""
        self.low: Any = None
        self.newest: Any = None
        self.high: Any = None

    @abstractmethod
    def point_at(self, time: Any, at: int) -> None:
        """Take the events that follow this one, whose time is also given in microseconds."""

    @abstractmethod
    def release(self) -> int | None:
        """Take no more events until `point_at`, and give the newest time of those taken."""

    def source(self, own_name: str, variables: Sequence[str]) -> str:
        """For the Feed, whose values are the time, the key's and the aggregates' arguments."""
        aggregates, key_count = self._aggregates, self._key_count
        time = f"{own_name}.arrival" if self._by_arrival else variables[0]
        keys = variables[1 : 1 + key_count]
        states, quick = aggregates.quick("_cell", variables[1 + key_count :])
        return (_READ_TIME + self._body).format(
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
        return micros(time, self._zone)

    def identity(self, value: Any) -> Hashable:
        if isinstance(value, dict | list | tuple):
            check_fits(value)
        return identity(value)


class PanePath(FastPath):
    """Takes the events of one pane. `low`, `newest` and `high` are times in the events' form."""

    _body = _FOR_PANES

    def __init__(self, windows: AlignedWindows, *, by_arrival: bool) -> None:
        super().__init__(windows, by_arrival=by_arrival)
        self._windows = windows
        self._bounds_for: Hashable = None
        self._cells: dict[Hashable, Cell] = {}
        self.changed: dict[Hashable, Cell] = {}

    def point_at(self, time: Any, at: int) -> None:
        pane, self.arrival = self._windows.latest, time
        assert pane
        if (wanted := (pane.number, spelling := _spelling(time))) != self._bounds_for:
            self._bounds_for = wanted
            self.low, self.high = _bounds(pane, spelling, self._windows.zone)
        table = self._windows.cells[pane.number]
        self._cells, self.changed, self.newest = table.entries, table.changed, self.low

    def release(self) -> int | None:
        newest, self.newest = self.newest, None
        return None if newest is None or newest is self.low else self.micros(newest)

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


class SessionPath(FastPath):
    """Takes the events that fall in their key's last session. `low` is the watermark."""

    _body = _FOR_SESSIONS

    def __init__(self, windows: Sessions, watermark: Watermark, *, by_arrival: bool) -> None:
        super().__init__(windows, by_arrival=by_arrival)
        self._windows, self._watermark, self.timed = windows, watermark, True
        self.gap = windows.layout.gap

    def point_at(self, time: Any, at: int) -> None:
        self.cells, self.save = self._windows.cells.entries, self._windows.cells.save
        self.arrival, self.low, self.newest = time, self._watermark.mark, at
        self.high = min(self._watermark.plausible, LAST - self.gap)
        if at > self.high:  # noting this time again would hide those that are believed
            self.newest = None

    def release(self) -> int | None:
        newest: int | None = self.newest
        if newest is not None:
            self._windows.last_end = max(self._windows.last_end, newest + self.gap)
        self.newest = None
        return newest


def fast_path_for(windows: Windows, watermark: Watermark, *, by_arrival: bool) -> FastPath | None:
    if not 0 < len(_quick_forms(windows.aggregates)) == len(windows.aggregates.each):
        return None
    if isinstance(windows, Sessions):
        return SessionPath(windows, watermark, by_arrival=by_arrival)
    return PanePath(windows, by_arrival=by_arrival) if isinstance(windows, AlignedWindows) else None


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
