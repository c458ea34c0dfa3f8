"""The table of a TableSink without a key, which remembers the ticks that it has."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from flowkit import Context, Event, Redo, Refused, RunError, Stretch
from flowkit_units.appending import AppendGuard, Verdict
from flowkit_units.sql.database import Database
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.layout import Target
from flowkit_units.tick_ranges import overlaps, written_time

T = TypeVar("T")


class AppendedTable:
    def __init__(self, ctx: Context, database: Database, target: Target) -> None:
        self._ctx, self._database, self._target = ctx, database, target
        table = ".".join(filter(None, (target.schema, target.table)))
        self._name = f'the table "{table}" of {database.name}'
        self._guard = AppendGuard(ctx, self._has_rows_now, lambda _: "drop or empty the table")
        self.drop_cache = self._guard.drop_cache
        self._noted = 0

    def start(self, *, is_new_run: bool) -> None:
        self._guard.start(is_new_run=is_new_run)
        if is_new_run or not (self._ctx.redo and self._guard.applies) or self._ctx.force:
            return
        own = [each for each in self._guard.log.queued() if each.run == self._ctx.flow]
        if any(map(self._was_written_since, own)) and self._has_rows_now(self._name):
            raise Refused(
                f"{self._ctx.name}: another run has since written ticks to {self._name} that this "
                f"one still holds, so it would have them twice. {self._guard.ways_out(self._name)}"
            )

    def redo_obstacle(self, redo: Redo) -> str | None:
        return self._guard.redo_obstacle(redo, self._name) or self._stopped_run_obstacle(redo)

    def _stopped_run_obstacle(self, redo: Redo) -> str | None:
        """A run notes its ticks after writing them, so a killed one may have written more."""
        log = self._guard.log
        held = [
            each
            for each in (log.queued() if self._guard.applies else ())
            if each.run != self._ctx.flow and not log.is_running(each.run)
            if not self._was_written_since(each)
        ]
        clash = next((each for each in held if overlaps(redo, each)), None)
        if not (clash and self._has_rows_now(self._name)):
            return None
        return (
            f"{self._name} may have the tick of {written_time(clash.last)}, which is still under "
            f'way in "{clash.run}": let that run go on. {self._guard.ways_out(self._name, held)}'
        )

    def _was_written_since(self, held: Stretch) -> bool:
        return any(
            each.series > held.series and each.first <= held.last and held.first <= each.last
            for each in self._guard.log.stretches(self._name)
            if each.source == held.source and each.run != held.run
        )

    def screen(self, events: list[Event]) -> list[Event]:
        """Rows that the table already has are skipped, and still leave by `done`."""
        verdict = self._guard.verdict(self._name, events, len(events))
        if verdict is Verdict.SKIP:
            self._ctx.emit_batch("done", events)
        elif isinstance(verdict, str):
            self._ctx.refuse("in", events, verdict)
        return events if verdict is Verdict.WRITE else []

    def note(self, count: int) -> None:
        self._noted += count
        if count and (ticks := self._guard.log.position()):
            self._guard.log.count_rows(count)
            self._guard.log.add(self._name, ticks)

    async def write(self, write: Callable[..., Awaitable[T | None]]) -> T | None:
        """Call a `TableWriter.write`, after forgetting the ticks of a table that has no rows."""
        noted = self._noted
        if (result := await write(lambda link: not self._has_rows(link))) is not None:
            return result
        # A concurrent call may have found the same, and have written since.
        if noted == self._noted and self._guard.log.forget(self._name):
            await self._ctx.checkpointed()  # or after a kill the new rows would hide the removal
        return await write()

    def _has_rows_now(self, _: str) -> bool:
        """This blocks the engine, so is asked only in a rerun, a backfill or a replay."""
        if self._database.missing_file():
            return False
        try:
            with closing(self._database.connect()) as link:
                return self._has_rows(link)
        except Exception as error:
            reason = self._database.dialect.reason(error)
            raise RunError(f"{self._ctx.name} cannot read {self._name}: {reason}") from None

    def _has_rows(self, link: Dialect) -> bool:
        if not link.read_layout(self._target).columns:
            return False
        query = f"SELECT 1 FROM {link.table(self._target)} LIMIT 1"
        try:
            return bool(link.execute(query).fetchall())
        except Exception:  # the account may only insert
            return True
