"""The files of a Sink with `replace`: which ticks each holds, and who may replace or add to it.

A version is what one rename put in place, with the rows that were added afterwards. The log has the
ticks of each file's current version, and as its facts which run made that, and when.
"""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from flowkit import Cause, Context, Event, Letter, Redo, Stretch, TimeRange, to_datetime, to_micros
from flowkit_units.appending import Verdict
from flowkit_units.files.writing.file_destination import FileDestination, Output, path_of
from flowkit_units.files.writing.storage import Buffer
from flowkit_units.tick_ranges import covering_options, written_time

DISCARD_IT = 'Delete the letter with "flowkit errors FLOW --discard ID".'


class Version(NamedTuple):
    """Times are in microseconds, by the machine's clock for `launched` and `at`."""

    run: str
    launched: int
    at: int
    tick: int | None = None
    """That of the `close` which ended it, on a fixed path."""


class ReplacedFiles(FileDestination):
    """Each path is replaced once in a run, and later rows are appended."""

    def __init__(self, ctx: Context, output: Output) -> None:
        super().__init__(ctx, output)
        self._log = ctx.output_log()
        self._staged_ticks = ctx.table("ticks", list)
        """The stretches of each staging file."""
        self._has_replayed = False
        self._amended: set[str] = set()
        """The finished files to which a replay has added rows since the last write."""

    def _is_staged(self, path: str) -> bool:
        return path in self._staged

    def _wants_stage(self, key: str) -> bool:
        return key not in self._replaced and key not in self._amended

    # Rows

    def screens_rows(self) -> bool:
        self._has_replayed |= self._log.is_replayed()
        return self._has_replayed or self.ctx.redo is not None

    def admit(self, path: str, events: Sequence[Event], count: int) -> Verdict | str:
        cause = self.ctx.cause() if self._log.is_replayed() else None
        if cause and self.ctx.durable:
            reason = self._replay_obstacle(path, cause)
            if reason and not self.ctx.force:
                return reason
            if not self._is_staged(path) and (reason or self._is_own(path, cause)):
                self._amended.add(path)
        elif path not in self._replaced and path not in self._staged and path in self._buffers:
            self.discard(path)  # a replay has opened the version that these rows are to replace
        is_first_row = self._wants_stage(path) and not self._is_staged(path)
        return (is_first_row and self._replacing_obstacle(path)) or Verdict.WRITE

    def note_rows(self, written: Mapping[str, list[Event]], count: int) -> None:
        if not (self.ctx.durable and (ticks := self._log.position())):
            return
        is_range = ticks.first < ticks.last and not ticks.summarised
        for path in written if is_range else self._not_yet_noted(written, ticks):
            own = self._log.position(written[path]) or ticks
            if path not in self._staged:
                self._log.add(self._name_of(path), own)
            elif self._log.join(stretches := self._ticks_in(path), own):
                self._staged_ticks.put(path, stretches)

    def discard(self, key: str) -> None:
        super().discard(key)
        self._staged_ticks.discard(key)
        self._amended.discard(key)

    def _ticks_in(self, key: str) -> list[Stretch]:
        return list(map(Stretch.restored, self._staged_ticks.get(key, [])))

    # Replays

    def replay_obstacle(self, letter: Letter, fixed: str | None) -> str | None:
        if letter.cause:
            return fixed and self._replay_obstacle(fixed, letter.cause)
        version = self._version(fixed) if fixed else None
        if letter.of_earlier_run or (
            version and fixed in self._replaced and not self._made(version)
        ):
            return f"a later run may have replaced the file that its rows belong in. {DISCARD_IT}"
        return None

    def _replay_obstacle(self, path: str, cause: Cause) -> str | None:
        name, version, began = self._name_of(path), self._version(path), self._log.began(cause)
        of_this_run = began >= self._log.launched
        newer = f"a newer version has replaced the {name} that its rows belong in. {DISCARD_IT}"
        if self._is_staged(path):
            return None if of_this_run else newer
        if not self._is_own(path, cause):
            is_newer = version and version.at > began
            return newer if is_newer or not (of_this_run or version is None) else None
        if not self._exists(path):
            own = Stretch(cause.unit, to_micros(cause.first), to_micros(cause.last), 0, "")
            options = covering_options(self.ctx.redo, [own, *self._log.stretches(name)])
            return (
                f"{name} is gone, so would hold only the replayed rows. Put it back, or make it "
                f"anew: rerun or backfill {options}."
            )
        return None

    def _is_own(self, path: str, cause: Cause) -> bool:
        """Whether the file's current version is the one that would have had a tick's rows."""
        version, began = self._version(path), self._log.began(cause)
        if began >= self._log.launched and (version is None or version.at <= began):
            return path in self._replaced
        if version is None or version.run != self.ctx.flow or began < version.launched:
            return False
        return self._made(version) or began <= version.at

    def _version(self, path: str) -> Version | None:
        facts = self._log.facts(self._name_of(path))
        return Version(**facts) if facts else None

    def _made(self, version: Version) -> bool:
        return version[:2] == (self.ctx.flow, self._log.launched)

    # Reruns and backfills

    def redo_obstacle(self, redo: Redo, fixed: str | None) -> str | None:
        return fixed and self._replacing_obstacle(fixed, is_fixed=True)

    def may_empty(self, path: str) -> bool:
        version = self._version(path)
        if version and version.at > self._log.launched:
            return False
        if not self.ctx.redo:
            return True
        return self._log.is_scheduled() and not self._replacing_obstacle(path, is_fixed=True)

    def _replacing_obstacle(
        self, path: str, *, is_fixed: bool = False, new: list[Stretch] | None = None
    ) -> str | None:
        """`new` has the ticks of the file that would take its place, once that is complete."""
        ctx, log, redo = self.ctx, self._log, self.ctx.redo
        if not (redo and ctx.durable and log.guarded) or ctx.force:
            return None
        name, version = self._name_of(path), self._version(path)
        leave = f"To leave it as it is, add --skip {ctx.name}."
        if self._live_run_writes(path, redo, version, is_fixed):
            return f'"{log.main_run}" is writing {name}. Stop that run, or let it finish. {leave}'
        if not self._exists(path) or (version and self._is_outdated_by(redo, version)):
            return None
        old = log.stretches(name)
        judged = old if is_fixed or new is not None else [x for x in old if not x.windows]
        if lost := next((x for x in judged if not self._is_redone(redo, x, new or [])), None):
            when = " to ".join(dict.fromkeys(map(written_time, (lost.first, lost.last))))
            options = covering_options(redo, old, with_redo=True)
            return (
                f"{name} holds rows of other ticks ({when}), which this {redo.kind} would lose. "
                f"To make all of it anew, rerun or backfill {options}. {leave}"
            )
        return None

    def _live_run_writes(
        self, path: str, redo: Redo, version: Version | None, is_fixed: bool
    ) -> bool:
        main = self._log.main_run
        if self._is_staged_by(main, path):
            return True
        has_ticks_ahead = version and version.run == main and to_micros(redo.end) > _now()
        return bool(is_fixed or has_ticks_ahead) and self._log.is_running(main)

    def _is_outdated_by(self, redo: Redo, version: Version) -> bool:
        """Whether an unbroken run would have replaced a version with one of these ticks'."""
        return False

    def _is_redone(self, redo: Redo, old: Stretch, new: list[Stretch]) -> bool:
        unit = old.source.partition(".")[0]
        if unit.startswith("@") or (redo.kind == "backfill" and not self._log.is_scheduled(unit)):
            return True  # what starts by itself starts again
        if old.windows:
            made = [time for each in new for time in each.windows or ()] or [0]
            spans = (min(made), max(made)), (to_micros(redo.start), to_micros(redo.end))
            if any(start <= old.windows[0] and old.windows[1] <= end for start, end in spans):
                return True
        first, last = to_datetime(old.first), to_datetime(old.last)
        if not (redo.covers(unit, first) and redo.covers(unit, last)):
            return False
        whole = TimeRange(first, last + timedelta(microseconds=1))
        if old.source in redo.others:
            return not redo.leaves_out(old.source, whole, old.key)
        has_all = redo.kind == "backfill" or first == last
        return has_all or self.ctx.completing_range(whole, by_period=False) is None

    # Finishing

    def finish_file(self, path: str) -> None:
        if path not in self._staged or self._may_publish(path, self._ticks_in(path)):
            super().finish_file(path)

    def _may_publish(self, path: str, new: list[Stretch]) -> bool:
        """Asked again at the last moment, since another run may have written meanwhile."""
        if reason := self._replacing_obstacle(path, new=new):
            self.ctx.refuse("close", [], reason)
        return not reason

    def _before_writing(self, key: str, buffer: Buffer) -> None:
        if buffer.finishing and buffer.stage:
            name = self._name_of(path_of(key))
            self._log.forget(name)
            self._log.set_facts(name, self._new_version())
            for stretch in self._ticks_in(key):
                self._log.add(name, stretch)
            self._staged_ticks.discard(key)
        buffer.is_amendment = key in self._amended and not buffer.stage

    def _new_version(self) -> dict[str, Any]:
        return Version(self.ctx.flow, self._log.launched, _now())._asdict()

    def _take_buffers(self) -> dict[str, Buffer]:
        buffers = super()._take_buffers()
        self._amended.clear()
        return buffers


def _now() -> int:
    return time.time_ns() // 1000
