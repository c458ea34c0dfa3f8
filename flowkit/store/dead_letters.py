"""A flow's dead letters."""

from collections.abc import Collection, Iterable, Iterator

from flowkit.store.database import Connection, Value, in_clauses
from flowkit.store.records import DeadLetter
from flowkit.store.schema import SEPARATOR, decode, encode, in_parts, joined

_OF_FLOW = "FROM flowkit_dead_letters WHERE flow = ?"
_LARGEST_ID = 2**63 - 1


def add(connection: Connection, flow: bytes, letters: Iterable[DeadLetter], first: int) -> None:
    numbered = (
        (flow, number, at, SEPARATOR.join((encode(unit), encode(port), body)))
        for number, (_, unit, port, at, body) in enumerate(letters, first)
    )
    connection.insert("flowkit_dead_letters", in_parts(numbered))


def rewrite(connection: Connection, flow: bytes, letters: Iterable[DeadLetter]) -> None:
    """Store letters again under their own ids, except those that have been discarded."""
    by_id = {letter.id: letter for letter in letters}
    delete(connection, flow, present := find(connection, flow, by_id, None))
    for number in present:
        add(connection, flow, [by_id[number]], first=number)


def move(connection: Connection, flow: bytes, other: bytes, ids: Collection[int]) -> None:
    for letter in read(connection, flow, ids):
        add(connection, other, [letter], first=letter.id)
    delete(connection, flow, ids)


def count(connection: Connection, flow: bytes) -> int:
    return int(connection.scalar(f"SELECT COUNT(*) {_OF_FLOW} AND part = 0", flow))


def find(
    connection: Connection, flow: bytes, wanted: Collection[int] | None, limit: int | None
) -> list[int]:
    """The ids that exist, oldest first: all of them, or those among the wanted."""
    if wanted is None:
        sql = f"SELECT id {_OF_FLOW} AND part = 0 ORDER BY id LIMIT ?"
        found = connection.select(sql, flow, _LARGEST_ID if limit is None else limit)
        return [number for (number,) in found]
    return [
        number
        for these, values in _batches(flow, wanted)
        for (number,) in connection.select(f"SELECT id {these} AND part = 0 ORDER BY id", *values)
    ][:limit]


def read(connection: Connection, flow: bytes, ids: Iterable[int]) -> list[DeadLetter]:
    letters = []
    for these, values in _batches(flow, ids):
        found = connection.select(f"SELECT id, failed, data {these} ORDER BY id, part", *values)
        for number, at, data in joined(found):
            unit, port, body = data.split(SEPARATOR, 2)
            letters.append(DeadLetter(number, decode(unit), decode(port), at, body))
    return letters


def delete(connection: Connection, flow: bytes, ids: Iterable[int]) -> None:
    for these, values in _batches(flow, ids):
        connection.execute(f"DELETE {these}", *values)


def _batches(flow: bytes, ids: Iterable[int]) -> Iterator[tuple[str, list[Value]]]:
    """The FROM clause and parameters for each batch of ids, in rising order."""
    for test, some in in_clauses(sorted({number for number in ids if 0 < number <= _LARGEST_ID})):
        # The range keeps PostgreSQL from reading all of the flow's letters for each batch.
        yield f"{_OF_FLOW} AND id BETWEEN ? AND ? AND id {test}", [flow, some[0], some[-1], *some]
