"""The table of a TableSink without a key, which remembers the ticks that it has."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from flowkit import Context, Event, Redo, RunError
from flowkit_units.appending import AppendGuard, Verdict
from flowkit_units.sql.database import Database
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.layout import Target

T = TypeVar("T")


class AppendedTable:
    def __init__(self, ctx: Context, database: Database, target: Target) -> None:
        self._ctx, self._database, self._target = ctx, database, target
        table = ".".join(filter(None, (target.schema, target.table)))
        self._name = f'the table "{table}" of {database.name}'
        self._guard = AppendGuard(ctx, self._has_rows_now, lambda _: "drop or empty the table")
        self.start, self.drop_cache = self._guard.start, self._guard.drop_cache
        self._noted = 0

    def redo_obstacle(self, redo: Redo) -> str | None:
        return self._guard.redo_obstacle(redo, self._name)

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
