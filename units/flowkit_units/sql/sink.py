from collections.abc import Iterable, Mapping
from functools import partial

from flowkit import Appends, Duration, Event, FieldName, GuardsRecovery, Redo, ScreensBatches
from flowkit_units.lists import listed
from flowkit_units.sql.appended_table import AppendedTable
from flowkit_units.sql.call import SqlCall
from flowkit_units.sql.layout import Target
from flowkit_units.sql.table_writer import TableWriter


class TableSink(SqlCall, Appends, GuardsRecovery, ScreensBatches):
    """Write each event as a row of a table in SQLite, PostgreSQL or MySQL.

    The table is created if need be, and gains a column for each new field. An event that the
    table cannot hold unchanged leaves by `error`, and the others are written.
    """

    table: str
    """The table's name. `my.app` is one name: give a schema in `schema`."""
    schema: str | None = None
    """The schema that holds the table, if not the connection's own."""
    key: list[FieldName] | FieldName = []
    """The fields that identify a row. An event whose key is already there updates that row."""
    timeout: Duration | None = "30s"
    """How long writing one batch may take."""

    outputs = ("done",)
    batch_size = 4096
    strict = True
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.table:
            yield "table", "the name is empty."
        if "{{" in self.table:
            yield "table", "cannot depend on the event. Use a Switch, and a TableSink for each."
        if self.key and self.concurrency > 1:
            yield "concurrency", 'with a "key", an older event could overwrite a newer. Write 1.'

    def appends_to(self) -> str | None:
        return None if self.key else f'the table "{self.table}"'

    def open(self) -> None:
        super().open()
        key = list(dict.fromkeys(listed(self.key or [])))
        target = Target(self.table, self.schema, key)
        self._writer = TableWriter(target)
        appends = self.ctx.durable and not key
        self._appended = AppendedTable(self.ctx, self.database, target) if appends else None

    def begin(self) -> None:
        if self._appended:
            self._appended.start(is_new_run=True)

    def resume(self) -> None:
        if self._appended:
            self._appended.start(is_new_run=False)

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

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        async with self.database.session() as session:
            write = partial(session.run, self._writer.write, events, session.check_wanted)
            rejected = await (self._appended.write(write) if self._appended else write())
        return rejected or {}
