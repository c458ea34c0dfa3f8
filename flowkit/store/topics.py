"""Messages between flows, and each flow's control topic, whose name starts with "@"."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate

from flowkit.store.database import Connection, in_clauses
from flowkit.store.records import Message
from flowkit.store.schema import digest, in_parts, joined

_KEPT_SECONDS = 7 * 24 * 3600
_RECEIPT_SECONDS = 24 * 3600
_CONTROL_PREFIX = "@"


def publish(connection: Connection, messages: Iterable[tuple[str, bytes]]) -> None:
    bodies = defaultdict(list)
    for topic, body in messages:
        bodies[topic].append(body)
    for topic in sorted(bodies):  # all writers lock topics in one order, to avoid deadlock
        _append(connection, topic, bodies[topic])


def _append(connection: Connection, name: str, bodies: list[bytes]) -> None:
    topic = digest(name)
    expires = None if name.startswith(_CONTROL_PREFIX) else _expiry(connection, _KEPT_SECONDS)
    connection.insert_if_absent("flowkit_topics", topic=topic, last_message=0)
    last = last_id(connection, name)
    connection.execute(
        "UPDATE flowkit_topics SET last_message = ? WHERE topic = ?", last + len(bodies), topic
    )
    numbered = ((topic, number, expires, body) for number, body in enumerate(bodies, last + 1))
    connection.insert("flowkit_messages", in_parts(numbered))


def post(connection: Connection, messages: Iterable[tuple[str, bytes]], token: bytes) -> bool:
    """Publish messages, or return False if an earlier attempt with this token already has."""
    is_new = not connection.may_lose_replies or connection.insert_if_absent(
        "flowkit_receipts", token=token, expires=_expiry(connection, _RECEIPT_SECONDS)
    )
    if is_new:
        publish(connection, messages)
    return is_new


def last_id(connection: Connection, topic: str) -> int:
    """The topic's counter stays locked until the commit, so ids become visible in order."""
    sql = "SELECT last_message FROM flowkit_topics WHERE topic = ? {for_update}"
    return int(connection.scalar(sql, digest(topic)))


def _expiry(connection: Connection, seconds: float) -> float:
    return float(connection.scalar("SELECT {now}")) + seconds


def consume(connection: Connection, topic: str, up_to: int) -> None:
    connection.execute(
        "DELETE FROM flowkit_messages WHERE topic = ? AND id <= ?", digest(topic), up_to
    )


def replace(connection: Connection, name: str, body: bytes) -> None:
    _append(connection, name, [body])
    last = connection.scalar(
        "SELECT last_message FROM flowkit_topics WHERE topic = ?", digest(name)
    )
    consume(connection, name, last - 1)


def only(connection: Connection, name: str) -> list[Message]:
    """In one statement, which a `replace` cannot come in the middle of."""
    sql = "SELECT id, data FROM flowkit_messages WHERE topic = ? ORDER BY id, part"
    return [Message(*row) for row in joined(connection.select(sql, digest(name)))]


class Versions:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = {digest(name): name for name in names}
        self._flows = [key for key, name in self._names.items() if name[0] != _CONTROL_PREFIX]

    def read(self, connection: Connection) -> dict[str, object]:
        versions: dict[str, object] = {}
        for select, keys in (
            ("SELECT topic, last_message FROM flowkit_topics WHERE topic", list(self._names)),
            ("SELECT flow, last_commit FROM flowkit_flows WHERE flow", self._flows),
        ):
            for test, some in in_clauses(keys):
                for key, version in connection.select(f"{select} {test}", *some):
                    name = self._names[key]
                    versions[name] = (versions.get(name), version)
        return versions


def prune(connection: Connection) -> None:
    for table in ("flowkit_messages", "flowkit_receipts"):
        connection.execute(f"DELETE FROM {table} WHERE expires < {{now}}")


def read(connection: Connection, name: str, after: int, limit: int, size: float) -> list[Message]:
    topic = digest(name)
    later = "FROM flowkit_messages WHERE topic = ? AND id > ?"
    ids = connection.select(
        f"SELECT id, LENGTH(data) {later} AND part = 0 ORDER BY id LIMIT ?", topic, after, limit
    )
    if not ids:
        return []
    del ids[bisect_left(list(accumulate(length for _, length in ids)), size) + 1 :]
    found = connection.select(
        f"SELECT id, data {later} AND id <= ? ORDER BY id, part", topic, after, ids[-1][0]
    )
    return [Message(*row) for row in joined(found)]


def newest(connection: Connection, name: str) -> Message | None:
    last = connection.scalar("SELECT MAX(id) FROM flowkit_messages WHERE topic = ?", digest(name))
    return next(iter(read(connection, name, last - 1, 1, 0)), None) if last else None


def backlog(connection: Connection, topic: str, after: int) -> int:
    """Ids have no gaps, so the two ends of the index give the count."""
    later, values = "FROM flowkit_messages WHERE topic = ? AND id > ?", (digest(topic), after)
    sql = f"SELECT (SELECT MAX(id) {later}) - (SELECT MIN(id) {later}) + 1"
    return int(connection.scalar(sql, *values, *values) or 0)
