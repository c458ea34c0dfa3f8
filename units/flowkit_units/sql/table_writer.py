"""Writes a batch in one transaction, leaving out the rows that the database refuses."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from flowkit import CallError, Event
from flowkit_units.sql.dialects.dialect import Dialect, Load, TransactionLost
from flowkit_units.sql.layout import Layout, Target
from flowkit_units.sql.table_changes import adapt, suits
from flowkit_units.sql.table_rows import Batch, Run

Rejections = dict[int, Exception]
BeforeCommit = Callable[[Dialect, Rejections], None]


class TableWriter:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._layout = Layout()

    def write(
        self,
        link: Dialect,
        events: list[Event],
        check_wanted: Callable[[], None],
        before_commit: BeforeCommit,
        on_sent: Callable[[], None],
        must_wait: Callable[[Dialect], bool] = lambda _: False,
    ) -> Rejections | None:
        """Returns why any events were left out, by their place, and first tells `before_commit`.

        `must_wait` is asked whenever the table has to be looked at anew, as before the first write.
        If it says so, nothing is done, and None is returned.
        """
        for name in filter(None, (self._target.schema, self._target.table)):
            if fault := link.name_fault(name):
                raise CallError(f'the name "{name}" {fault}', permanent=True)
        link.on_sent = on_sent
        batch = Batch(events, self._target.key)
        layout, refusals = self._layout, dict[str, str]()
        if layout.fingerprint != link.fingerprint(self._target) or not suits(layout, batch.fields):
            if must_wait(link):
                return None
            layout, refusals = adapt(link, self._target, batch.fields)
        runs = batch.runs(layout, refusals)
        try:
            transaction = _Transaction(link, self._target, layout, batch.rejected)
            transaction.commit(runs, check_wanted, partial(before_commit, link, batch.rejected))
        except Exception:
            self._layout = Layout()  # an index may have changed, which no fingerprint shows
            raise
        self._layout = layout
        return batch.rejected


class _Transaction:
    def __init__(self, link: Dialect, target: Target, layout: Layout, rejected: Rejections) -> None:
        """The rows that the database refuses are added to `rejected`."""
        self._link = link
        self._target = target
        self._layout = layout
        self._key = [column for name in target.key if (column := layout.find(name))]
        self._can_upsert = {column.name for column in self._key} in layout.upsert_keys
        self._singly = not layout.can_roll_back
        """Whether each row needs a statement of its own."""
        self._rejected = rejected

    def commit(
        self, runs: list[Run], check_wanted: Callable[[], None], before_commit: Callable[[], None]
    ) -> None:
        # Without an upsert, two flows could both miss a key and both insert it.
        needs_lock = self._key and not self._can_upsert
        lock = f"flowkit rows of {self._target.table}" if needs_lock else None
        while True:
            try:
                with self._link.transaction(lock):
                    self._write(runs)
                    before_commit()
                    check_wanted()
                return
            except TransactionLost as error:
                # In SQLite, a constraint or a trigger may answer a row by rolling everything back.
                # Start again, a row at a time, so that the row at fault is known and left out.
                if not error.by_row:
                    raise
                check_wanted()
                self._singly = True

    def _write(self, runs: list[Run]) -> None:
        """Write them all, or else each half in turn, down to the rows at fault."""
        alone = len(runs) == 1 and len(runs[0].places) == 1
        if not runs or (alone and runs[0].places[0] in self._rejected):
            return
        if alone or not self._singly:
            try:
                with self._link.savepoint() if self._layout.can_roll_back else nullcontext():
                    for run in runs:
                        self._write_run(run, alone)
                return
            except Exception as error:
                lost = error if isinstance(error, TransactionLost) else None
                by_row = lost.by_row if lost else self._link.blames_row(error)
                if by_row and alone:
                    self._rejected[runs[0].places[0]] = ValueError(self._link.reason(error))
                if lost or not by_row:
                    raise
        if not alone:
            for half in _halves(runs):
                self._write(half)

    def _write_run(self, run: Run, alone: bool) -> None:
        columns = [self._layout.columns[name] for name in run.columns]
        load = Load(self._target, columns, self._key, run.values, self._layout)
        if not self._key or (self._can_upsert and not alone):
            self._link.insert(load)
        else:
            # This also updates a row whose required columns the event lacks, as an upsert cannot.
            for row in run.rows():
                if not self._update(dict(zip(run.columns, row, strict=True))):
                    self._link.insert(load._replace(key=[], values=[[each] for each in row]))
        self._link.check(load)

    def _update(self, row: dict[str, Any]) -> bool:
        """Update the row that has this key, and say whether there is one."""
        link, table = self._link, self._link.table(self._target)
        values: list[Any] = []
        marker = partial(link.add_value, values)
        # The key is not among the changes: an identity column cannot be set, even to itself.
        key = [(column, row.pop(column.name)) for column in self._key]
        changes = ", ".join(f"{link.quote(name)} = {marker(value)}" for name, value in row.items())
        where = " AND ".join(link.key_test(column, partial(marker, value)) for column, value in key)
        if not changes:
            return bool(link.execute(f"SELECT 1 FROM {table} WHERE {where}", values).fetchall())
        return bool(link.execute(f"UPDATE {table} SET {changes} WHERE {where}", values).rowcount)


def _halves(runs: list[Run]) -> tuple[list[Run], list[Run]]:
    if len(runs) > 1:
        return runs[: len(runs) // 2], runs[len(runs) // 2 :]
    columns, places, values = runs[0]
    middle = len(places) // 2
    return (
        [Run(columns, places[:middle], [each[:middle] for each in values])],
        [Run(columns, places[middle:], [each[middle:] for each in values])],
    )
