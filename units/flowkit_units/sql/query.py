import re
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from itertools import islice

from flowkit import CallError, Columns, Event
from flowkit_units.cursors import Incremental
from flowkit_units.lists import listed
from flowkit_units.queries import ROWS_PER_PAGE, Query, as_columns, as_events
from flowkit_units.sql.call import SqlCall
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.parameters import bind, parameter_names

Page = list[Event] | Columns

_NEEDS_NO_TRANSACTION = re.compile(
    r"(?i)\s*(vacuum|pragma|(create|drop|re)\w*[\w ]* concurrently)\b"
)
_ALLOWS_NULL_CURSOR = re.compile(
    r"(?i):cursor\b(::[\w ]+?|\s+as [\w ]+\))?\s+is\s+null|(coalesce|ifnull)\s*\(\s*:cursor\b"
)
_LIMIT = re.compile(r"(?i)\b(?:limit|fetch\s+first)\s+(\d+)(?:\s+rows\s+only)?[\s;]*$")


class SqlQuery(SqlCall, Query, Incremental):
    """Run a SQL statement for each event, with its parameters bound, and emit the rows.

    `end` follows the last row, with the incoming event and the number of `rows`.
    """

    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.cursor or "cursor" in str(self.params.values()):
            return
        if not re.search(r":cursor\b", self.query):
            yield "query", f'has no :cursor. Add "WHERE {self.cursor} >= :cursor".'
        elif self.cursor_start is None and not _ALLOWS_NULL_CURSOR.search(self.query):
            advice = 'Give a value below all others, such as 0 or "1970-01-01".'
            yield "cursor_start", f"is needed, since no row is >= null. {advice}"

    def warnings(self) -> Iterable[tuple[str, str]]:
        yield from super().warnings()
        if self.cursor and re.search(r"(?<![<-])>\s*:cursor\b", self.query):
            advice = "Write >=, and flowkit drops the rows that it has seen."
            yield "query", f"> misses a later row with the same value as :cursor. {advice}"
        if self.cursor and _LIMIT.search(self.query) and "order" not in self.query.lower().split():
            yield "query", f"the cursor can pass rows that LIMIT left out. ORDER BY {self.cursor}."

    def row_in(self, event: Event) -> Event:
        if not (carried := listed(self.carry)):
            return event
        return {name: value for name, value in event.items() if name not in carried}

    def saw_nothing_new(self, repeats: int) -> None:
        if (limit := _LIMIT.search(self.query)) and repeats == int(limit[1]):
            stuck = f'the {repeats:,} rows that LIMIT allows all have the same "{self.cursor}"'
            raise CallError(f"{stuck}, so the cursor cannot move. Raise the limit", permanent=True)

    def rehearse(self, event: Event) -> None:
        values = self._values(event)
        self.ctx.preview({"query": self.query, "params": values})
        self.streamed(event, 0)

    async def perform(self, event: Event) -> AsyncGenerator[Page]:
        if (path := self.database.missing_file()) and "create" not in self.query.lower().split():
            raise CallError(f"there is no SQLite file {path}")
        return self._rows(self._values(event), self.carried(event))

    def _values(self, event: Event) -> Event:
        names = parameter_names(self.query, self.database.dialect)
        scope = event | self.given_cursor(event)
        return {name: self.parameter(name, scope) for name in names}

    async def _rows(self, values: Event, carried: Event) -> AsyncGenerator[Page]:
        async with self.database.session() as session:
            pages = await session.run(self._pages, values, carried, session.check_wanted)
            while page := await session.run(lambda _: next(pages, [])):
                yield page

    def _pages(
        self, link: Dialect, values: Event, carried: Event, check_wanted: Callable[[], None]
    ) -> Iterator[Page]:
        in_transaction = not _NEEDS_NO_TRANSACTION.match(self.query)
        if in_transaction:
            link.begin(writing=False)
        names, rows = link.stream(*bind(self.query, link, values))
        # A cursor has to look at each event. Otherwise none is made before it leaves the spool.
        as_page = as_columns if names and not self.cursor else as_events
        while page := as_page(names, list(islice(rows, ROWS_PER_PAGE)), carried):
            yield page
        check_wanted()
        if in_transaction:
            link.execute("COMMIT")
