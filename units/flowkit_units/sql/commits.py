"""The table `flowkit_commits`, which says whether a batch has been written.

A batch's row is inserted in the transaction that writes the batch. It is deleted once a checkpoint
has the batch's outcome, so the table has a few rows for each running TableSink.
"""

import json
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from flowkit import CallError, Context, StoredBatch
from flowkit_units.sql.columns import Misfit
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.layout import Target
from flowkit_units.sql.table_changes import TABLES_LOCK

_COLUMNS = "writer VARCHAR(32), batch BIGINT, unit TEXT, rejected {}, PRIMARY KEY (writer, batch)"
_SECONDS_BETWEEN_DELETES = 1
_MOST_BATCHES_BETWEEN_DELETES = 8


class Unrecorded(CallError):
    """A batch's row could not be inserted, as when the table was dropped or a grant revoked."""


class Commits:
    """The methods that take a `link` block, and run on any thread."""

    def __init__(self, ctx: Context, schema: str | None) -> None:
        self._ctx, self._target = ctx, Target("flowkit_commits", schema, [])
        self._preparing = threading.Lock()
        self._allowed: bool | None = None
        """Whether the account may keep the table. None until that has been tried."""
        self.settled: Mapping[str, int] = {}
        """For each writer, the number below which its rows may be deleted."""
        self._deleted: Mapping[str, int] = {}
        self._deleted_at = 0.0
        self._recorded_since = 0

    def prepare(self, link: Dialect) -> bool:
        """Create the table if need be, and say whether the account may keep it."""
        with self._preparing:
            if self._allowed is None:
                self._allowed = self._try_out(link)
            return self._allowed

    def _try_out(self, link: Dialect) -> bool:
        table, columns = link.table(self._target), _COLUMNS.format(link.long_text)
        create = f"CREATE TABLE IF NOT EXISTS {table} ({columns}){link.transactional}"
        is_new = not link.read_layout(self._target).columns
        with link.transaction(TABLES_LOCK if is_new else None):
            try:
                if is_new:
                    link.alter(create)
                link.alter(f"INSERT INTO {table} SELECT * FROM {table} WHERE 0 = 1")
                link.alter(f"DELETE FROM {table} WHERE 0 = 1")
                return True
            except link.raw.Error as error:
                if not link.is_forbidden(error):
                    raise
                reason = link.reason(error)
        self._ctx.log(
            "Rows may be written twice after a kill, since this account may not keep the table "
            f"flowkit_commits ({reason}). To have them exactly once, run this as an administrator, "
            f"and restart the flow: {create}; GRANT SELECT, INSERT, DELETE ON {table} "
            f"TO {link.account()};",
            logging.WARNING,
        )
        return False

    def record(self, link: Dialect, batch: StoredBatch, rejected: Mapping[int, Exception]) -> None:
        """Call this inside the batch's transaction."""
        try:
            if self._allowed is not False:
                self._insert(link, batch, rejected)
        except link.raw.Error as error:
            self._allowed = None
            raise Unrecorded(link.reason(error)) from None
        self._recorded_since += 1

    def look_up(self, link: Dialect, batch: StoredBatch) -> dict[int, Exception] | None:
        """The rejections of a batch that has been written, or else None."""
        try:
            return self._look_up(link, batch) if self.prepare(link) else None
        except link.raw.Error:
            self._allowed = None
            raise

    def _look_up(self, link: Dialect, batch: StoredBatch) -> dict[int, Exception] | None:
        # A killed process's transaction may still be committing. A SELECT would miss its row,
        # whereas an INSERT of the same key waits for its end.
        link.begin(writing=True)
        with suppress(link.raw.IntegrityError):
            self._insert(link, batch, {})
        link.execute("ROLLBACK")
        sql = f"SELECT rejected FROM {link.table(self._target)} WHERE {_key_test(link, '=')}"
        found = link.execute(sql, [batch.writer, batch.number]).fetchall()
        return _decoded(found[0][0]) if found else None

    def _insert(self, link: Dialect, batch: StoredBatch, rejected: Mapping[int, Exception]) -> None:
        unit = json.dumps([self._ctx.flow, self._ctx.name])
        values = [batch.writer, batch.number, unit, _encoded(rejected)]
        markers = ", ".join(link.marker.format(n + 1) for n in range(len(values)))
        names = "writer, batch, unit, rejected"
        link.execute(f"INSERT INTO {link.table(self._target)} ({names}) VALUES ({markers})", values)

    # Deleting rows

    def has_deleted(self, writer: str, below: int) -> bool:
        return self._allowed is False or self._deleted.get(writer) == below

    @property
    def has_settled_rows(self) -> bool:
        """Whether this process has used the table, and could delete from it."""
        return bool(self._allowed and self.settled.items() - self._deleted.items())

    @property
    def needs_upkeep(self) -> bool:
        waited = time.monotonic() - self._deleted_at > _SECONDS_BETWEEN_DELETES
        many = self._recorded_since >= _MOST_BATCHES_BETWEEN_DELETES
        return self._allowed is None or (self.has_settled_rows and (waited or many))

    def keep_up(self, link: Dialect) -> None:
        if self.prepare(link):
            self.delete_settled(link)

    def delete_settled(self, link: Dialect) -> None:
        """Call this outside any transaction: on MySQL it locks more rows than it deletes."""
        settled, self._deleted_at, self._recorded_since = self.settled, time.monotonic(), 0
        sql = f"DELETE FROM {link.table(self._target)} WHERE {_key_test(link, '<')}"
        with suppress(link.raw.Error):  # the rows do no harm until the next try
            for key in settled.items() - self._deleted.items():
                link.execute(sql, key)
            self._deleted = settled


def _key_test(link: Dialect, sign: str) -> str:
    return f"writer = {link.marker.format(1)} AND batch {sign} {link.marker.format(2)}"


def _encoded(rejected: Mapping[int, Exception]) -> str:
    """JSON in ASCII, which every character set holds. Equal errors share an entry."""
    places = defaultdict(list)
    for place, error in rejected.items():
        places[isinstance(error, Misfit), str(error)].append(place)
    return json.dumps(list(places.items()))


def _decoded(text: str) -> dict[int, Exception]:
    return {
        place: Misfit(message) if is_misfit else ValueError(message)
        for (is_misfit, message), places in json.loads(text)
        for place in places
    }
