"""The tables, their format version, and how names and values are laid out in them.

Every name is stored as bytes, so no collation or index limit has a say in what is equal.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from flowkit.store.database import Connection, Database
from flowkit.store.records import StoreError

FORMAT_VERSION = 2

# UTF-8 never contains these two bytes, and END sorts after any text.
SEPARATOR = b"\xfe"
END = b"\xff"

# MySQL refuses a statement above max_allowed_packet, so a long value takes several rows.
_PART_BYTES = 512 * 1024

_TABLES = {
    "flowkit_flows": """flow {key} PRIMARY KEY, name {blob} NOT NULL, last_commit {key},
        last_letter BIGINT NOT NULL""",
    "flowkit_leases": """flow {key} PRIMARY KEY, epoch BIGINT NOT NULL, holder {key},
        expires DOUBLE PRECISION NOT NULL""",
    "flowkit_rows": """id {key} NOT NULL, part INTEGER NOT NULL, data {blob} NOT NULL,
        PRIMARY KEY (id, part)""",
    "flowkit_dead_letters": """flow {key} NOT NULL, id BIGINT NOT NULL,
        failed DOUBLE PRECISION NOT NULL, part INTEGER NOT NULL, data {blob} NOT NULL,
        PRIMARY KEY (flow, id, part)""",
    "flowkit_topics": "topic {key} PRIMARY KEY, last_message BIGINT NOT NULL",
    # UNIQUE is the one way to declare an index that all three databases read alike.
    "flowkit_messages": """topic {key} NOT NULL, id BIGINT NOT NULL, expires DOUBLE PRECISION,
        part INTEGER NOT NULL, data {blob} NOT NULL,
        PRIMARY KEY (topic, id, part), UNIQUE (expires, topic, id, part)""",
    "flowkit_receipts": """token {key} PRIMARY KEY, expires DOUBLE PRECISION NOT NULL,
        UNIQUE (expires, token)""",
    "flowkit_format": "version INTEGER PRIMARY KEY",
}


def is_set_up(database: Database) -> bool:
    """Whether the tables are there. Refuses those of a newer flowkit, and writes nothing."""
    version = database.run(_version)
    if version is not None and version > FORMAT_VERSION:
        raise StoreError(
            f"The state in {database.name} has format version {version}, and this flowkit reads "
            f"version {FORMAT_VERSION}. It was left as it is. Upgrade flowkit, or keep the state "
            "elsewhere with --state."
        )
    return version is not None


def _version(connection: Connection) -> Any:
    if connection.scalar("{find_format}") is None:
        return None
    return connection.scalar("SELECT MAX(version) FROM flowkit_format")


def create_tables(connection: Connection) -> None:
    connection.select("SELECT 1 {creation_lock}")
    for table, columns in _TABLES.items():
        connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}) {{table_options}}")
    # MySQL commits each CREATE TABLE by itself, so the version goes last, to mean that all exist.
    mark_version(connection)


def mark_version(connection: Connection) -> None:
    """Have earlier releases refuse the store. Versions 1 and 2 have the same tables."""
    connection.insert_if_absent("flowkit_format", version=FORMAT_VERSION)


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def digest(name: str) -> bytes:
    """The 16-byte id of a flow or a topic."""
    return hashlib.sha256(encode(name)).digest()[:16]


def in_parts(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Replace the last column, the data, by a part's number and that part."""
    for *columns, data in rows:
        if len(data) <= _PART_BYTES:
            yield *columns, 0, data
        else:
            for part, start in enumerate(range(0, len(data), _PART_BYTES)):
                yield *columns, part, data[start : start + _PART_BYTES]


def joined(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """Undo `in_parts` for rows selected in order, with the id first and the data last."""
    for _, group in groupby(rows, itemgetter(0)):
        first, *rest = group
        yield (*first[:-1], b"".join(row[-1] for row in (first, *rest))) if rest else first
