from collections.abc import Iterable, Mapping

from flowkit import Appends, Duration, Event, FieldName
from flowkit_units.lists import listed
from flowkit_units.sql.call import SqlCall
from flowkit_units.sql.layout import Target
from flowkit_units.sql.table_writer import TableWriter


class TableSink(SqlCall, Appends):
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
        self._writer = TableWriter(Target(self.table, self.schema, key))

    def rehearse(self, event: Event) -> None:
        self.ctx.preview({"table": self.table, "event": event})
        self.ctx.emit("done", event)

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        async with self.database.session() as session:
            return await session.run(self._writer.write, events, session.check_wanted)
