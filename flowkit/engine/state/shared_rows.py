"""The table of a unit that `SharesTable`, as other processes read and change it.

Only the process with the lease writes rows. Any other stores a *change*, in two places at once:

- as a message of the unit's topic, from which the run takes changes in order;
- as an entry of the index under its key, which readers merge into the row.

The checkpoint that stores the changed row deletes both. A reader looks at the changes first and at
the row second, so it misses none. It may merge one that the row already has, which does no harm.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter

from flowkit.engine.state.stored_table import entry_of, scan_entries
from flowkit.engine.state.timers import timers_prefix
from flowkit.expressions import Variables
from flowkit.model.protocols import SharesTable
from flowkit.model.state import Key
from flowkit.store import Store
from flowkit.values import Event

SHARED = "@shared"
"""The table's name."""
_CHANGES = b"c"
_END_OF_KEY = b"\xfe"
_ID_BYTES = 8


class SharedRows:
    def __init__(
        self, store: Store, flow: str, name: str, unit: SharesTable, variables: Variables
    ) -> None:
        self._store, self._flow, self._index = store, flow, store.index(flow)
        self.unit, self._variables = unit, variables
        self.topic = f"@@rows:{name}:{flow}"
        self._rows = timers_prefix(name, SHARED)
        self._changes = _CHANGES + timers_prefix(name)

    def get(self, key: Key) -> Event | None:
        prefix = self._prefix_of(key)
        changes = self._index.scan(prefix, prefix + b"\xff")
        row = self._index.get(self._rows + entry_of(key))
        return self._merged(row, [data for _, data in changes])[1]

    def items(self, after: Key | None = None) -> Iterator[tuple[Key, Event]]:
        """In the order of their keys."""
        start = b"" if after is None else entry_of(after) + b"\0"
        changes: dict[bytes, list[bytes]] = defaultdict(list)
        for entry, data in scan_entries(self._index, self._changes):
            changes[entry[: -len(_END_OF_KEY) - _ID_BYTES]].append(data)
        changed = ((entry, None) for entry in sorted(changes) if entry >= start)
        rows = scan_entries(self._index, self._rows, start)
        for entry, found in groupby(heapq.merge(rows, changed, key=itemgetter(0)), itemgetter(0)):
            key, row = self._merged(next(found)[1], changes.get(entry, ()))
            if row is not None:
                yield key, row

    def post(self, changes: Iterable[tuple[Key, Event]]) -> None:
        """Store changes, in one transaction."""
        pack = self._variables.pack
        filed = [(self._prefix_of(key), pack([key, change])) for key, change in changes]
        self._store.post_indexed(self._flow, self.topic, filed)

    def entry_of_change(self, key: Key, message: int) -> bytes:
        return self._prefix_of(key) + message.to_bytes(_ID_BYTES)

    def _prefix_of(self, key: Key) -> bytes:
        return self._changes + entry_of(key) + _END_OF_KEY

    def _merged(self, stored: bytes | None, changes: Iterable[bytes]) -> tuple[Key, Event | None]:
        key, row = self._variables.unpack(stored) if stored else ("", None)
        for data in changes:
            key, change = self._variables.unpack(data)
            with suppress(ValueError):  # it no longer suits the unit, whose run will refuse it too
                row = self.unit.merged(key, row, change)
        return key, row
