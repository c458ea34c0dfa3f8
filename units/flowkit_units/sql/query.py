import re
from collections.abc import AsyncGenerator, Callable, Iterator
from itertools import islice

from flowkit import CallError, Event
from flowkit_units.queries import ROWS_PER_PAGE, Query, as_events
from flowkit_units.sql.call import SqlCall
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.parameters import bind, parameter_names

_NEEDS_NO_TRANSACTION = re.compile(
    r"(?i)\s*(vacuum|pragma|(create|drop|re)\w*[\w ]* concurrently)\b"
)


class SqlQuery(SqlCall, Query):
    """Run a SQL statement for each event, with its parameters bound, and emit the rows.

    `end` follows the last row, with the incoming event and the number of `rows`.
    """

    needs_clock = False

    def rehearse(self, event: Event) -> None:
        values = self._values(event)
        self.ctx.preview({"query": self.query, "params": values})
        self.streamed(event, 0)

    async def perform(self, event: Event) -> AsyncGenerator[list[Event]]:
        if (path := self.database.missing_file()) and "create" not in self.query.lower().split():
            raise CallError(f"there is no SQLite file {path}")
        return self._rows(self._values(event), self.carried(event))

    def _values(self, event: Event) -> Event:
        names = parameter_names(self.query, self.database.dialect)
        return {name: self.parameter(name, event) for name in names}

    async def _rows(self, values: Event, carried: Event) -> AsyncGenerator[list[Event]]:
        async with self.database.session() as session:
            pages = await session.run(self._pages, values, carried, session.check_wanted)
            while page := await session.run(lambda _: next(pages, [])):
                yield page

    def _pages(
        self, link: Dialect, values: Event, carried: Event, check_wanted: Callable[[], None]
    ) -> Iterator[list[Event]]:
        in_transaction = not _NEEDS_NO_TRANSACTION.match(self.query)
        if in_transaction:
            link.begin(writing=False)
        names, rows = link.stream(*bind(self.query, link, values))
        while page := as_events(names, islice(rows, ROWS_PER_PAGE), carried):
            yield page
        check_wanted()
        if in_transaction:
            link.execute("COMMIT")
