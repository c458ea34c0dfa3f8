"""How far time has got for a unit that holds events. `flowkit.Watermark` is the unit's side."""

from collections.abc import Callable
from datetime import UTC, datetime

from flowkit.engine.batch import Lane
from flowkit.engine.clock import SECOND
from flowkit.engine.node import Node
from flowkit.engine.progress.fence import Fence, Stage
from flowkit.engine.progress.upstream import Upstream, takes_outside_input
from flowkit.model.state import EARLIEST, LATEST
from flowkit.values import to_datetime, to_micros

_DAY = 86_400 * SECOND
_LAST_ALARM = to_micros(datetime(9999, 1, 1, tzinfo=UTC))
_FEW = 10
"""So many events far ahead of the clock, with none before them, may all be wrong."""
_MOST_FENCES = 64


class FlowWatermark:
    """Follows flow time. It is also one of its unit's alarms."""

    keeps_running = False
    on_trial = 0
    plausible = LATEST

    def __init__(self, node: Node, on_advance: Callable[[], object]) -> None:
        self._node, self._on_advance = node, on_advance
        self._table = node.state.table("@watermark")
        self._mark: int = self._table.get("", [EARLIEST])[0]
        self._due: int | None = None
        self._ended = False
        self.awaits_backlog = False
        """After a resume, until the backlog upstream is through: its events expire nothing."""

    @property
    def mark(self) -> int:
        return LATEST if self._ended else self._mark

    def enter(self) -> int:
        now = max(self._mark, self._node.now())
        if not (self.awaits_backlog and self._node.origin.time is None):
            self._mark = now
        return now

    def note(self, at: int) -> None:
        pass

    def mark_after(self, at: int) -> int:
        return self.mark

    def retract(self, at: int) -> bool:
        return False

    def catch_up(self) -> None:
        pass

    def finish(self, last_end: int) -> None:
        self._mark, self._ended = max(self._mark, last_end), True

    def plan(self, next_end: int | None) -> None:
        self._ended = False
        due = None if next_end is None else self._reached_at(next_end)
        if due is not None and due < (_LAST_ALARM if self._due is None else self._due):
            self._due = due
            self._node.reschedule()

    def _reached_at(self, end: int) -> int | None:
        return end

    # For the engine

    def next_due(self) -> int | None:
        return self._due

    def waits_for_backlog(self) -> bool:
        return True

    def fire(self, until: int) -> None:
        due, self._due = self._due, None
        assert due is not None
        self._node.act(self._advance_with_time, self._node.work.mode.clock.time_if_missed(due))

    def _advance_with_time(self) -> None:
        self._mark = max(self._mark, self._node.now())
        self._on_advance()

    def flush(self) -> None:
        self._store("", [self._mark, []])

    def _store(self, key: str, value: list[object]) -> None:
        if self._table.get(key) != value:
            self._table.save(key, value)


class EventWatermark(FlowWatermark):
    """Follows event time: that of the slowest lane that may still bring events, less `lateness`.

    A lane that has been quiet for `idle`, with no event on its way, is not waited for. Once all
    are quiet, event time goes on from the newest event at the pace of flow time.

    That gives a candidate for the mark. If a unit upstream holds events that others can overtake,
    a candidate takes effect only once the events that were held at the time have arrived.

    An event that leaps over a day ahead of both the clock and all before it moves nothing, unless
    those were so far ahead of the clock already that it is no guide. If they were only the first
    few, and an ordinary event follows, they are taken to have been wrong and the mark goes back.
    """

    def __init__(
        self,
        node: Node,
        on_advance: Callable[[], object],
        upstream: Upstream,
        warn: Callable[[str], None],
        field: str,
        lateness: int,
        idle: int | None,
        end_of: Callable[[int], int],
    ) -> None:
        super().__init__(node, on_advance)
        self._upstream, self._warn = upstream, warn
        self.field, self._lateness, self.idle, self._end_of = field, lateness, idle, end_of
        _, newest, *on_trial = self._table.get("", [EARLIEST, []])
        self.on_trial = sum(on_trial)
        self._newest: dict[Lane, int] = {tuple(lane): at for lane, at in newest}
        self._candidate = self._mark
        self._stages: list[Stage] = []
        self._fences: list[tuple[int, Fence]] = []
        """The candidates that wait for held events, lowest first."""
        self._now = EARLIEST
        """The flow time of the last batch or alarm."""
        self._listening_since: int | None = None
        self._heard: dict[Lane, int] = {}
        """The flow time of each lane's last event."""
        self._lanes: set[Lane] = set()
        self._ceiling = EARLIEST
        self._unheard = self._has_warned = False

    def start(self) -> None:
        """Once every unit is open and the sources are set going."""
        self._stages = self._upstream.holding_stages()
        count, candidate, fences = self._table.get("fences", [0, self._mark, []])
        self._candidate = max(self._mark, candidate)
        if count == len(self._stages):  # otherwise the flow was edited, and they start again
            self._fences = [(at, Fence(self._stages, *place)) for at, *place in fences]
        self._now, since, heard, due = self._table.get("quiet", [EARLIEST, None, [], None])
        clock, upstream = self._node.work.mode.clock, self._upstream.nodes
        listens = self._node.fed_from_outside or any(map(takes_outside_input, upstream))
        if since is None or (listens and not self._node.work.mode.due):
            # Time spent down is no sign of a quiet source, except under --due, where it is usual.
            self._now = clock.flow_time() if self._newest else EARLIEST
        else:
            self._listening_since, self._heard = since, {tuple(lane): at for lane, at in heard}
            self._due = due

    @property
    def mark(self) -> int:
        return self._mark

    def enter(self) -> int:
        self._lanes = self._upstream.vouched_for(self._node.origin.lane)
        others = [lane for lane in self._upstream.open_lanes() if lane not in self._lanes]
        self._ceiling = self._slowest(others)
        self._now, self._unheard = self._node.now(), True
        self.plausible = LATEST
        if self._newest:
            self._believe(max(self._newest.values()))
        return self._now

    def note(self, at: int) -> None:
        if at > self.plausible:
            self._doubt(at)
            return
        newest = self._newest
        if self.on_trial or not newest:
            suspect = at > self._now + _DAY and self.on_trial < _FEW
            self.on_trial = self.on_trial + 1 if suspect else 0
        if at + _DAY > self.plausible or not newest:
            self._believe(at)
        if self._unheard:
            self._listen_since(self._now)
            self._heard |= dict.fromkeys(self._lanes, self._now)
            self._unheard = False
        for lane in self._lanes:
            if at > newest.get(lane, EARLIEST):
                newest[lane] = at
        # Not the lane's newest, since a Switch may have sent later events of this batch ahead.
        self._propose((at if at < self._ceiling else self._ceiling) - self._lateness)

    def mark_after(self, at: int) -> int:
        if at > self.plausible or self._stages:
            return self._mark
        return max(self._mark, min(at, self._ceiling) - self._lateness)

    def retract(self, at: int) -> bool:
        newest = max(self._newest.values())
        if at > min(self._now + _DAY, newest - self._lateness - _DAY):
            return False
        self._doubt(newest)
        self._mark = self._candidate = EARLIEST
        self._newest, self._fences, self.on_trial = {}, [], 0
        self.enter()
        return True

    def catch_up(self) -> None:
        if lanes := self._upstream.open_lanes():
            self._propose(self._slowest(lanes) - self._lateness)

    def finish(self, last_end: int) -> None:
        self._mark = max(self._mark, last_end)
        self._propose(last_end)

    def _propose(self, candidate: int) -> None:
        if candidate > self._candidate:
            self._candidate = candidate
            if not self._stages:
                self._mark = candidate

    def _slowest(self, lanes: list[Lane]) -> int:
        return min((self._newest.get(lane, EARLIEST) for lane in lanes), default=LATEST)

    # Times far ahead of the clock

    def _believe(self, newest: int) -> None:
        now = self._now
        self.plausible = LATEST if newest > now + _DAY else max(now, newest) + _DAY

    def _doubt(self, at: int) -> None:
        if not self._has_warned:
            self._has_warned, date = True, to_datetime(min(at, _LAST_ALARM)).date()
            ahead = f"An event is dated {date}, far ahead of the clock."
            self._warn(f"{ahead} It is kept, but makes nothing late.")

    # Quiet lanes

    def waits_for_backlog(self) -> bool:
        return False  # a lane with a backlog is not quiet

    def _advance_with_time(self) -> None:
        now = self._now = self._node.now()
        self.catch_up()
        if self.idle is not None and self._newest:
            since, lanes = self._listen_since(now), self._upstream.open_lanes()
            recent = [lane for lane in lanes if self._heard.get(lane, since) + self.idle > now]
            if active := recent + self._upstream.busy_lanes(self._node.origin.time):
                self._propose(self._slowest(active) - self._lateness)
            else:
                # Stopping at the last end spares a source that delivers each period afterwards.
                last_end = self._end_of(max(self._newest.values()))
                self._propose(min(now - self._lag(self.idle), last_end))
        self._on_advance()

    def _reached_at(self, end: int) -> int | None:
        if self.idle is None or not self._newest or self._mark < end <= self._candidate:
            return None
        now, idle = self._now, self.idle
        heard = [self._listen_since(now), *self._heard.values()]
        quiet = [at + idle for at in heard if at + idle > now]
        due = min(quiet) if quiet else end + self._lag(idle)
        if due > now:
            return due
        # It is overdue, so something upstream is busy. Look again each second, but do not step
        # through a long downtime in which nothing can have changed.
        behind = self._node.work.mode.clock.flow_time() - now
        return now + SECOND * (max(1, behind // SECOND) if self._upstream.has_live_backlog else 1)

    def _listen_since(self, now: int) -> int:
        if self._listening_since is None:
            self._listening_since = now
        return self._listening_since

    def _lag(self, idle: int) -> int:
        """How far the mark follows behind flow time while every lane is quiet."""
        heard = max(self._listen_since(self._now), *self._heard.values(), EARLIEST)
        return heard - max(self._newest.values()) + idle + self._lateness

    # For the engine

    def pass_fences(self, time: int | None) -> bool:
        """Between turns: move the mark past held events that have arrived, and say if it moved."""
        fences, before = self._fences, self._mark
        if self._candidate <= before:
            return False
        if not fences or fences[-1][0] < self._candidate:
            if len(fences) >= _MOST_FENCES:
                del fences[1::2]
            fences.append((self._candidate, Fence(self._stages)))
            self._node.touch()
        places = [(fence.stage, fence.last) for _, fence in fences]
        passed = [at for at, fence in fences if fence.passed()]
        if places != [(fence.stage, fence.last) for _, fence in fences]:
            self._node.touch()
        self._mark = max([before, *passed])
        self._fences = [each for each in fences if each[0] > self._mark]
        if passed:
            self._node.act(self._on_advance, time)
        return bool(passed)

    def is_ahead(self, source: Node) -> bool:
        """Whether a source has got further in event time than another that has events to give."""
        own = [at for lane, at in self._newest.items() if source.name in lane]
        others = [lane for lane in self._upstream.busy_lanes() if source.name not in lane]
        return bool(own) and self._slowest(others) < max(own)

    def flush(self) -> None:
        self._store("", [self._mark, _listed(self._newest), self.on_trial])
        self._store("quiet", [self._now, self._listening_since, _listed(self._heard), self._due])
        if self._stages:
            fences = [[at, fence.stage, fence.last] for at, fence in self._fences]
            self._store("fences", [len(self._stages), self._candidate, fences])


def _listed(times: dict[Lane, int]) -> list[list[object]]:
    return [[list(lane), at] for lane, at in times.items()]
