"""Writes a batch in one transaction, leaving out the rows that the database refuses."""

import re
from collections.abc import Callable
from contextlib import nullcontext

from flowkit import Event
from flowkit_units.sql.dialects.dialect import Dialect, Insert, Row
from flowkit_units.sql.table_layout import Layout, Target, adapt
from flowkit_units.sql.table_rows import Batch, Run

_GONE = re.compile(r"no such|no column named|does(n't| not) exist|Unknown column")


class TableWriter:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._layout = Layout()

    def write(
        self, link: Dialect, events: list[Event], check_wanted: Callable[[], None]
    ) -> dict[int, Exception]:
        """Returns why any events were left out, by their place."""
        remembered, self._layout = self._layout, Layout()  # a failure leaves nothing remembered
        batch = Batch(events, self._target.key)
        layout, runs = remembered, None
        if remembered.suits(batch.fields):
            runs = batch.runs(remembered, {})
        if runs is None or batch.rejected:  # someone may have altered the table to let them in
            batch = Batch(events, self._target.key)
            layout, refusals = adapt(link, self._target, batch.fields)
            runs = batch.runs(layout, refusals)
        try:
            with link.transaction():
                rejected = _Statements(link, self._target, layout).write(runs)
                check_wanted()
        except link.raw.Error as error:
            if layout is not remembered or not _GONE.search(str(error)):
                raise
            link.execute("ROLLBACK")
            return self.write(link, events, check_wanted)
        self._layout = layout
        return batch.rejected | rejected


class _Statements:
    def __init__(self, link: Dialect, target: Target, layout: Layout) -> None:
        self._link = link
        self._table = target.quoted(link)
        self._key = [column for name in target.key if (column := layout.find(name))]
        self._can_upsert = link.can_upsert(self._key, layout.unique)
        self._can_roll_back = layout.can_roll_back

    def write(self, runs: list[Run]) -> dict[int, Exception]:
        """Write them all, or else each half in turn, down to the rows at fault."""
        alone = len(runs) == 1 and len(runs[0].rows) == 1
        if not runs:
            return {}
        if alone or self._can_roll_back:
            try:
                with self._link.savepoint() if self._can_roll_back else nullcontext():
                    for run in runs:
                        self._write_run(run, alone)
                return {}
            except Exception as error:
                if not self._link.blames_row(error):
                    raise
                if alone:
                    return {runs[0].places[0]: ValueError(self._link.reason(error))}
        first, second = _halves(runs)
        return self.write(first) | self.write(second)

    def _write_run(self, run: Run, alone: bool) -> None:
        quote = self._link.quote
        head = f"INSERT INTO {self._table} ({', '.join(map(quote, run.columns))}) VALUES"
        key = [column.name for column in self._key]
        if not key:
            self._link.insert(Insert(head, ""), run.rows)
        elif self._can_upsert and not alone:
            others = [quote(name) for name in run.columns if name not in key]
            tail = self._link.on_conflict(list(map(quote, key)), others)
            self._link.insert(Insert(head, tail), run.rows)
        else:
            # This also updates a row whose required columns the event lacks, as an upsert cannot.
            for row in run.rows:
                if not self._update(run.columns, row):
                    self._link.insert(Insert(head, ""), [row])

    def _update(self, columns: tuple[str, ...], row: Row) -> bool:
        link = self._link
        changes = ", ".join(f"{link.quote(name)} = {link.marker}" for name in columns)
        tests = [(test, column.name) for column in self._key for test in link.key_tests(column)]
        sql = f"UPDATE {self._table} SET {changes} WHERE {' AND '.join(test for test, _ in tests)}"
        key = [row[columns.index(name)] for _, name in tests]
        return bool(link.execute(sql, [*row, *key]).rowcount)


def _halves(runs: list[Run]) -> tuple[list[Run], list[Run]]:
    if len(runs) > 1:
        return runs[: len(runs) // 2], runs[len(runs) // 2 :]
    columns, places, rows = runs[0]
    middle = len(rows) // 2
    return (
        [Run(columns, places[:middle], rows[:middle])],
        [Run(columns, places[middle:], rows[middle:])],
    )
