import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

from flowkit import (
    Appends,
    CallError,
    Duration,
    Event,
    FieldNames,
    GuardsRecovery,
    Redo,
    ScreensBatches,
    StoredBatch,
    WritesOnce,
)
from flowkit_units.lists import listed
from flowkit_units.sql.appended_table import AppendedTable
from flowkit_units.sql.call import SqlCall
from flowkit_units.sql.commits import Commits, Unrecorded
from flowkit_units.sql.database import Session
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.layout import Target
from flowkit_units.sql.table_writer import BeforeCommit, Rejections, TableWriter

_SECONDS_FOR_LAST_DELETE = 5


class TableSink(SqlCall, Appends, GuardsRecovery, ScreensBatches, WritesOnce):
    """Write each event as a row of a table in SQLite, PostgreSQL or MySQL.

    The table is created if need be, and gains a column for each new field. An event that the
    table cannot hold unchanged leaves by `error`, and the others are written. Each event is written
    exactly once, also after a kill.
    """

    table: str
    """The table's name. `my.app` is one name: give a schema in `schema`."""
    schema: str | None = None
    """The schema that holds the table, if not the connection's own."""
    key: FieldNames = []
    """The fields that identify a row. An event whose key is already there updates that row."""
    timeout: Duration | None = "30s"
    """How long writing one batch may take."""

    outputs = ("done",)
    strict = True
    needs_clock = False

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        """A key with no index costs statements for each row, which must all fit the `timeout`."""
        return 4096 if self.key else 16384

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.table:
            yield "table", "the name is empty."
        if "{{" in self.table:
            yield "table", "cannot depend on the event. Use a Switch, and a TableSink for each."
        if self.key and self.concurrency > 1:
            yield "concurrency", 'with a "key", an older event could overwrite a newer. Write 1.'
        order = self.order_by()
        if self.key and order is not True and not (order and set(order) <= set(listed(self.key))):
            yield "ordered", 'could let an older event overwrite a newer. Name fields of "key".'

    def appends_to(self) -> str | None:
        return None if self.key else f'the table "{self.table}"'

    def open(self) -> None:
        super().open()
        key = list(dict.fromkeys(listed(self.key or [])))
        target = Target(self.table, self.schema, key)
        self._writer = TableWriter(target)
        appends = self.ctx.durable and not key
        self._appended = AppendedTable(self.ctx, self.database, target) if appends else None
        self._commits = Commits(self.ctx, self.schema)
        self._preparing: asyncio.Task[None] | None = None

    def begin(self) -> None:
        if self._appended:
            self._appended.start(is_new_run=True)
        self._prepare_soon()

    def resume(self) -> None:
        if self._appended:
            self._appended.start(is_new_run=False)
        if not self.ctx.due:  # most such launches have nothing to write, and need not connect
            self._prepare_soon()

    def _prepare_soon(self) -> None:
        """So that an account hears at launch, and not at its first row, what it lacks."""
        if self.ctx.durable and not (self.ctx.dry_run or self.database.missing_file()):
            work = self._try(self._commits.prepare, self.seconds_per_attempt())
            self._preparing = asyncio.create_task(work)

    async def _try(self, work: Callable[[Dialect], object], seconds: float | None) -> None:
        """For work whose failure the next write will either mend or report."""
        with suppress(CallError, TimeoutError):
            async with asyncio.timeout(seconds), self.database.session() as session:
                await session.run(work)

    async def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
            await asyncio.wait([self._preparing])
        if self._commits.has_settled_rows:
            await self._try(self._commits.delete_settled, _SECONDS_FOR_LAST_DELETE)
        await super().close()

    def flush(self) -> None:
        if self._appended:
            self._appended.drop_cache()

    def redo_obstacle(self, redo: Redo) -> str | None:
        return self._appended.redo_obstacle(redo) if self._appended else None

    def screen(self, events: list[Event]) -> list[Event]:
        return self._appended.screen(events) if self._appended else events

    def succeeded(self, events: list[Event]) -> None:
        if self._appended:
            self._appended.note(len(events))

    def rehearse(self, event: Event) -> None:
        self.ctx.preview({"table": self.table, "event": event})
        self.ctx.emit("done", event)

    async def ready(self) -> None:
        if self._preparing:
            await asyncio.wait([self._preparing])

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        async with self.database.session() as session:
            return await self._write(session, events, lambda link, rejected: None, lambda: None)

    async def perform_stored(self, batch: StoredBatch) -> Mapping[int, Exception]:
        try:
            return await self._write_and_record(batch)
        except Unrecorded:  # this time the table of commits is made again, or done without
            return await self._write_and_record(batch)

    async def _write_and_record(self, batch: StoredBatch) -> Rejections:
        def record(link: Dialect, rejected: Rejections) -> None:
            self._commits.record(link, batch, rejected)
            while not batch.may_commit():
                session.check_wanted()
                time.sleep(0.05)

        async with self.database.session() as session:
            if self._commits.needs_upkeep:
                await session.run(self._commits.keep_up)
            return await self._write(session, batch.events, record, batch.sent)

    async def _write(
        self,
        session: Session,
        events: list[Event],
        before_commit: BeforeCommit,
        on_sent: Callable[[], None],
    ) -> Rejections:
        write = partial(
            session.run, self._writer.write, events, session.check_wanted, before_commit, on_sent
        )
        return await (self._appended.write(write) if self._appended else write()) or {}

    async def look_up(self, batch: StoredBatch) -> Mapping[int, Exception] | None:
        async with self.database.session() as session:
            return await session.run(self._commits.look_up, batch)

    def settled(self, below: Mapping[str, int]) -> None:
        self._commits.settled = below

    def has_deleted(self, writer: str, below: int) -> bool:
        return self._commits.has_deleted(writer, below)
