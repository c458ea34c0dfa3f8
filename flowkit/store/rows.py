"""A flow's record, its rows and its index.

A row's id is the flow's digest followed by its unit, table and key, so that neighbouring keys
share pages. The digest alone is the id of the record. The index is an ordered map from bytes to
bytes, for state that is read a part at a time. Its ids are the digest, `END` and the key.
"""

import hashlib
from collections.abc import Iterable, Iterator

from flowkit.store.database import Connection, in_clauses
from flowkit.store.records import Checkpoint, Row
from flowkit.store.schema import END, SEPARATOR, decode, digest, encode, in_parts, joined

# A longer name is cut to this length and followed by its hash. The full name is then stored in
# front of the value.
_LONGEST_NAME = 200
_BETWEEN = "SELECT id, data FROM flowkit_rows WHERE id >= ? AND id < ? ORDER BY id, part"
_DELETE_BETWEEN = "DELETE FROM flowkit_rows WHERE id >= ? AND id < ?"


def write(connection: Connection, flow: bytes, checkpoint: Checkpoint) -> None:
    changes = _changes(flow, checkpoint)
    ids = sorted(changes)
    ranges = [(flow, flow + END)] if checkpoint.clear else []
    for bounds in ranges + _index_ranges(flow, checkpoint.cleared):
        connection.execute(_DELETE_BETWEEN, *bounds)
    for test, some in in_clauses(ids):
        connection.execute(f"DELETE FROM flowkit_rows WHERE id {test}", *some)
    kept = ((row_id, data) for row_id in ids if (data := changes[row_id]) is not None)
    connection.insert("flowkit_rows", in_parts(kept))


def copy(connection: Connection, flow: bytes, other: bytes, prefixes: list[bytes]) -> None:
    """Give another flow the record, the rows, and the index entries with these prefixes."""
    for bounds in [(flow, flow + END), *_index_ranges(flow, prefixes)]:
        found = joined(connection.select(_BETWEEN, *bounds))
        renamed = ((other + row_id[len(flow) :], data) for row_id, data in found)
        connection.insert("flowkit_rows", in_parts(renamed))


def delete_all(connection: Connection, flow: bytes) -> None:
    connection.execute(_DELETE_BETWEEN, flow, after(flow))


def _index_ranges(flow: bytes, prefixes: list[bytes]) -> list[tuple[bytes, bytes]]:
    return [(flow + END + each, after(flow + END + each)) for each in prefixes]


def _changes(flow: bytes, checkpoint: Checkpoint) -> dict[bytes, bytes | None]:
    changes: dict[bytes, bytes | None] = {flow: checkpoint.record}
    index = flow + END
    changes.update({index + key: value for key, value in checkpoint.index.items()})
    for other, entries in checkpoint.other_indexes.items():
        index = digest(other) + END
        changes.update({index + key: value for key, value in entries.items()})
    for unit, table, key, value in checkpoint.rows:
        name = SEPARATOR.join((encode(unit), encode(table), encode(key)))
        if len(name) <= _LONGEST_NAME:
            changes[flow + name] = value
        else:
            row_id = flow + name[:_LONGEST_NAME] + hashlib.sha256(name).digest()
            changes[row_id] = None if value is None else name + END + value
    return changes


def add_to_index(
    connection: Connection, flow: bytes, entries: Iterable[tuple[bytes, bytes]]
) -> None:
    """Add entries whose keys are new."""
    connection.insert("flowkit_rows", in_parts((flow + END + key, data) for key, data in entries))


def record(connection: Connection, flow: bytes) -> bytes | None:
    parts = connection.select("SELECT data FROM flowkit_rows WHERE id = ? ORDER BY part", flow)
    return b"".join(data for (data,) in parts) if parts else None


def read(connection: Connection, flow: bytes, unit: str | None) -> Iterator[Row]:
    """Fetch the rows now, in one snapshot, and decode them as they are asked for."""
    prefix = b"" if unit is None else (encode(unit) + SEPARATOR)[:_LONGEST_NAME]
    end = after(prefix) if prefix else END
    found = connection.select(_BETWEEN, flow + (prefix or b"\0"), flow + end)
    rows = (_decoded(row_id[len(flow) :], data) for row_id, data in joined(found))
    return rows if unit is None else (row for row in rows if row[0] == unit)


def _decoded(name: bytes, data: bytes) -> Row:
    if len(name) > _LONGEST_NAME:
        name, _, data = data.partition(END)
    unit, table, key = name.split(SEPARATOR)
    return decode(unit), decode(table), decode(key), data


def key_at(
    connection: Connection, flow: bytes, start: bytes, stop: bytes, place: int, backwards: bool
) -> bytes | None:
    index = flow + END
    found = connection.scalar(
        "SELECT id FROM flowkit_rows WHERE id >= ? AND id < ? AND part = 0 "
        f"ORDER BY id {'DESC' * backwards} LIMIT 1 OFFSET ?",
        *(index + start, index + stop, place),
    )
    return None if found is None else bytes(found[len(index) :])


def scan(
    connection: Connection, flow: bytes, start: bytes, stop: bytes, limit: int, backwards: bool
) -> list[tuple[bytes, bytes]]:
    if limit and (edge := key_at(connection, flow, start, stop, limit - backwards, backwards)):
        start, stop = (edge, stop) if backwards else (start, edge)
    index = flow + END
    low, high = index + start, index + stop
    found = joined(connection.select(_BETWEEN, low, high))
    entries = [(row_id[len(index) :], data) for row_id, data in found]
    return entries[::-1] if backwards else entries


def after(prefix: bytes) -> bytes:
    """The least key that is above all that start with a prefix."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + bytes([stem[-1] + 1])
