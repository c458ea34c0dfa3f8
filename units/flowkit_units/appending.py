"""Keeps a rerun, a backfill or a replay from appending ticks that a file or a table already has."""

import logging
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate, islice
from typing import Generic, TypeVar

from flowkit import Context, Event, Gap, Key, Redo, RedoneTick, Refused, Stretch, to_micros
from flowkit_units.tick_ranges import covering_options, overlaps, written_time

T = TypeVar("T")

_OUTPUTS_CACHED = 1000
_MOST_REASONS = 20
_STAGED = "\0"
"""Joins an output's name and the id of a stage, whose ticks are logged apart for now."""


class Verdict(Enum):
    WRITE = auto()
    SKIP = auto()


class AppendGuard:
    """`has_rows` says whether an output is still there, and `removal` how a user removes it."""

    def __init__(
        self, ctx: Context, has_rows: Callable[[str], bool], removal: Callable[[str], str]
    ) -> None:
        self._ctx, self.log = ctx, ctx.output_log()
        self._has_rows, self._removal = has_rows, removal
        self._known: dict[str, _Contents] = {}
        self._gaps: _Intervals[Gap] | None = None
        self._staged: dict[str, list[Stretch]] | None = None
        self._has_told = False
        self._skipped = ctx.table("skipped", bool)
        """The outputs for which this rerun or backfill has skipped ticks."""
        self.applies = ctx.durable and self.log.guarded and not (ctx.redo and self.log.fresh)

    def start(self, *, is_new_run: bool) -> None:
        redo, log = self._ctx.redo, self.log
        if is_new_run and log.fresh and not redo:
            log.forget()
        elif is_new_run:  # the run of this name that was abandoned has lost what it had staged
            for name, held in log.outputs().items():
                if _STAGED in name and held[0].run == self._ctx.flow:
                    log.forget(name)
        for output in () if self._ctx.force or self._ctx.due else self._skipped:
            if not (self._has_rows(output) or output in self._all_staged()):
                raise Refused(
                    f"{self._ctx.name}: {output} has been removed since this run skipped ticks "
                    "that it had. Start over with --fresh, and --skip the other outputs that have "
                    "those ticks."
                )
        if self.applies and redo and redo.kind == "backfill":
            # Then the ticks that share a cause are all skipped, or all written.
            edges: dict[str, set[int]] = {}
            ticks = [x for held in log.outputs().values() for x in held if not x.summarised]
            spans: list[Stretch | Gap] = [*ticks, *log.gaps()] if ticks else []
            for each in spans:
                if overlaps(redo, each):
                    edges.setdefault(each.source, set()).update((each.first, each.last + 1))
            for source, times in edges.items():
                log.split_ranges(source, times)

    def drop_cache(self) -> None:
        """At each checkpoint, so that a long run sees what other runs have done meanwhile."""
        if not self._ctx.redo or len(self._known) > _OUTPUTS_CACHED:
            self._known, self._gaps, self._staged = {}, None, None

    # Rows that are committed, and appear in their output later

    def note_staged(self, output: str, stage: str, ticks: Stretch) -> None:
        """Other runs take these ticks as written, even if the output is missing or removed."""
        self.log.add(f"{output}{_STAGED}{stage}", ticks)

    def note_published(self, output: str, stage: str) -> None:
        for ticks in self.log.stretches(name := f"{output}{_STAGED}{stage}"):
            self.log.add(output, ticks)
        self.log.forget(name)

    def _all_staged(self) -> dict[str, list[Stretch]]:
        if self._staged is None:
            self._staged = {}
            for name, held in self.log.outputs().items():
                if _STAGED in name:
                    self._staged.setdefault(name.partition(_STAGED)[0], []).extend(held)
        return self._staged

    # Before a rerun or backfill

    def redo_obstacle(self, redo: Redo, output: str | None) -> str | None:
        """`output` is None if only the rows will tell which outputs they are for."""
        if not self.applies:
            return None
        if rival := self.log.rival():
            return f'"{rival}" is writing some of the same ticks now. Wait until it has ended.'
        gaps = [gap for gap in self._all_gaps().items if overlaps(redo, gap)]
        for gap in gaps if redo.kind == "backfill" else ():
            if gap.state == "open" and gap.run == self.log.main_run:
                return (
                    f'the tick of {written_time(gap.first)} is still under way in "{gap.run}", '
                    "which would write it too. Let that run go on first, or leave the tick out."
                )
        for name, held in self._all_staged().items():
            others = {x.run for x in held if x.run != self._ctx.flow and overlaps(redo, x)}
            if run := next((run for run in others if not self.log.is_running(run)), None):
                return (
                    f'"{run}" was stopped with some of these ticks staged for {name}. '
                    "Resume that run first, which writes them."
                )
        if output is not None:
            return self._obstacle_in(output, redo, gaps, redo.ticks)
        # Which files a tick that went well is for is left for its rows to show.
        outputs = dict.fromkeys(x.partition(_STAGED)[0] for x in self.log.outputs()) if gaps else ()
        reasons = filter(None, (self._obstacle_in(each, redo, gaps, ()) for each in outputs))
        return "\n  ".join(islice(reasons, _MOST_REASONS)) or None

    def _obstacle_in(
        self, output: str, redo: Redo, gaps: list[Gap], ticks: Sequence[RedoneTick]
    ) -> str | None:
        """Found now, a refusal leaves no run behind that has written half of the other outputs."""
        start, end = to_micros(redo.start), to_micros(redo.end)
        times = [(tick.unit, to_micros(tick.time), tick.key) for tick in ticks]
        for source, time, key in times or [(x.source, max(x.first, start), x.key) for x in gaps]:
            new = Stretch(source, time, time, self.log.launched, self._ctx.flow, key=key)
            if isinstance(verdict := self._judge_ticks(output, new, replayed=False), str):
                return verdict
        # A rerun of failed ticks alone may make only windows that the output lacks.
        for old in self._contents(output).summaries if self._ended_well or not redo.ticks else ():
            first, last = old.windows or (start, start)
            if first < end and start <= last and overlaps(redo, old) and (gap := self._gap_in(old)):
                return self._in_part(output, gap.first, gap)
        return None

    def _gap_in(self, old: Stretch) -> Gap | None:
        """A failed tick that may have been meant for these windows."""
        own = (x for x in self._failed_gaps if (x.source, x.run) == (old.source, old.run))
        return next((gap for gap in own if gap.last >= old.first), None)

    # When rows arrive

    @property
    def is_watching(self) -> bool:
        """Whether the rows that are being handled might be skipped or refused."""
        return self.applies and bool(self._ctx.redo or self.log.is_replayed())

    def verdict(self, output: str, events: Sequence[Event], count: int) -> Verdict | str:
        """What to do with rows of the cause that is being handled. Text is a reason to refuse."""
        if not (self.is_watching and self._contents(output).all):
            return Verdict.WRITE
        ctx, replayed = self._ctx, self.log.is_replayed()
        if (new := self.log.position(events if replayed else ())) is None:
            return Verdict.WRITE
        judge = self._judge_summary if new.summarised else self._judge_ticks
        verdict = judge(output, new, replayed=replayed)
        if verdict is Verdict.SKIP:
            ctx.count("already_written", count)
            self._tell_of_skipping(output)
            if not replayed and output not in self._skipped:
                self._skipped.save(output, True)
        return Verdict.WRITE if isinstance(verdict, str) and ctx.force else verdict

    def _tell_of_skipping(self, output: str) -> None:
        if not self._has_told:
            self._has_told = True
            self._ctx.log(
                f"The ticks that {output} already has are skipped. To write them anew, "
                f"{self._removal(output)}.",
                logging.WARNING,
            )

    def _judge_ticks(self, output: str, new: Stretch, *, replayed: bool) -> Verdict | str:
        found = self._contents(output).ticks.overlapping(new.first, new.last)
        missing: Gap | None = None
        in_part = False
        for old in self._of_others(found, new):
            gaps = self._all_gaps().overlapping(new.first, new.last)
            ticks = old.source, old.series, new.key
            own = [gap for gap in gaps if (gap.source, gap.series, gap.key) == ticks]
            # A range has no count for each tick, and only keys tell ticks of an instant apart.
            alone = new.first == new.last
            had_rows = (
                self.log.had_rows(old.source, new.first, old.series, new.key) if alone else None
            )
            if not (_spans(old, new) and all(_spans(gap, new) for gap in own)):
                in_part = True
            elif not own and had_rows is not False:
                return self._for_whole(output, new, replayed)
            elif own and (had_rows or any(gap.has_rows for gap in own)) and not replayed:
                missing, in_part = own[0], True
        return self._in_part(output, new.first, missing) if in_part else Verdict.WRITE

    def _judge_summary(self, output: str, new: Stretch, *, replayed: bool) -> Verdict | str:
        """A window's row follows from whichever tick closed it, so the window is what counts."""
        redo, contents = self._ctx.redo, self._contents(output)
        found = contents.unaligned if new.windows else contents.summaries
        if new.windows:
            found = [*found, *contents.windows.overlapping(*new.windows)]
        in_part = False
        for old in self._of_others(found, new):
            if not (overlaps(redo, old) if redo else old.first <= new.last <= old.last):
                continue  # other ticks made those rows
            if gap := self._gap_in(old):
                return self._in_part(output, gap.first, gap)
            if (old.windows and new.windows) or _spans(old, new):
                return self._for_whole(output, new, replayed)
            in_part = True
        if in_part:
            return (
                f"{output} has results of some of these ticks, and they cannot be told from those "
                f"of the others. {self.ways_out(output)}"
            )
        return Verdict.WRITE

    def _of_others(self, stretches: Iterable[Stretch], new: Stretch) -> Iterator[Stretch]:
        """The flow's own run appends what earlier runs did, so only later ones count for it."""
        launched = self.log.launched
        for old in stretches:
            same_run = old.run == new.run and min(old.series, new.series) >= launched
            counts = self._ctx.redo or old.series > new.series
            if old.source == new.source and old.series != new.series and counts and not same_run:
                yield old

    def _for_whole(self, output: str, new: Stretch, replayed: bool) -> Verdict | str:
        """A rerun of a tick that went well is meant to change its rows, so is not just skipped."""
        redo = self._ctx.redo
        if replayed or not redo or redo.kind == "backfill":
            return Verdict.SKIP
        ended_well = (new.source, new.last, new.key) in self._ended_well
        if not ended_well or (new.summarised and len(self._ended_well) < len(redo.ticks)):
            return Verdict.SKIP
        return (
            f"{output} already has the tick of {written_time(new.last)}, which ended well, and "
            f"would have it twice. {self.ways_out(output)}"
        )

    def _in_part(self, output: str, time: int, gap: Gap | None) -> str:
        reason = f"{output} has only a part of the tick of {written_time(time)}, and would have "
        reason += "that part twice."
        if gap and gap.state == "open":
            reason += f' It is still under way in "{gap.run}": let that run go on.'
        elif gap and self.log.replay_may_mend(gap):
            reason += ' Add the rest with "flowkit errors FLOW --replay".'
        return f"{reason} {self.ways_out(output)}"

    def ways_out(self, output: str, more: Iterable[Stretch] = ()) -> str:
        """`more` are ticks that the output may have besides those on record."""
        held = [*self._contents(output).all, *more]
        failed = self._failed_gaps if any(each.summarised for each in held) else []
        options = covering_options(self._ctx.redo, [*held, *failed], with_redo=True)
        return (
            f"To write it anew, {self._removal(output)}, and then rerun or backfill {options}. "
            f"To leave it as it is, add --skip {self._ctx.name}."
        )

    # What is stored

    def _contents(self, output: str) -> "_Contents":
        if output not in self._known:
            staged, stretches = self._all_staged().get(output, []), self.log.stretches(output)
            written = stretches if stretches and self._has_rows(output) else []
            self._known[output] = _Contents(written + staged)
        return self._known[output]

    def _all_gaps(self) -> "_Intervals[Gap]":
        if self._gaps is None:
            self._gaps = _Intervals((gap.first, gap.last, gap) for gap in self.log.gaps())
        return self._gaps

    @cached_property
    def _failed_gaps(self) -> list[Gap]:
        """Those among the ticks of this rerun or backfill, which an earlier run left."""
        redo, launched = self._ctx.redo, self.log.launched
        earlier = (x for x in self._all_gaps().items if x.series < launched and x.state == "failed")
        return [gap for gap in earlier if redo and overlaps(redo, gap)]

    @cached_property
    def _ended_well(self) -> set[tuple[str, int, Key | None]]:
        ticks = self._ctx.redo.ticks if self._ctx.redo else ()
        well = (tick for tick in ticks if tick.state in ("ok", "handled"))
        return {(tick.unit, to_micros(tick.time), tick.key) for tick in well}


def _spans(old: Stretch | Gap, new: Stretch) -> bool:
    return old.first <= new.first and new.last <= old.last


class _Contents:
    """The stretches of one output."""

    def __init__(self, stretches: list[Stretch]) -> None:
        self.all = stretches
        self.ticks = _Intervals((x.first, x.last, x) for x in stretches if not x.summarised)
        self.summaries = [each for each in stretches if each.summarised]
        self.windows = _Intervals((*x.windows, x) for x in stretches if x.windows)
        self.unaligned = [each for each in self.summaries if not each.windows]


class _Intervals(Generic[T]):
    """Items, each with a first and a last time."""

    def __init__(self, items: Iterable[tuple[int, int, T]]) -> None:
        self._sorted = sorted(items, key=lambda each: each[0])
        self.items = [item for _, _, item in self._sorted]
        self._reach = list(accumulate((last for _, last, _ in self._sorted), max))

    def overlapping(self, first: int, last: int) -> list[T]:
        low = bisect_right(self._reach, first - 1)
        high = bisect_right(self._sorted, last, key=lambda each: each[0])
        return [item for _, end, item in self._sorted[low:high] if end >= first]
