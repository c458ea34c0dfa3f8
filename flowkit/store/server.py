"""What PostgreSQL and MySQL have in common."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from flowkit.store.address import DatabaseUrl
from flowkit.store.database import Connection, Database, SqlFragments, Value

CONNECT_SECONDS = 5
CHECK_THE_SERVER = (
    "Check that the server is running and that the URL's host, port, user, password and database "
    "are right, then run again."
)
FREE_SPACE = "Free some disk space on the server, then run again: the last checkpoint is intact."
GRANT_RIGHTS = "Let this user create, read and change the tables named flowkit_*, then run again."

_STATEMENT_CHARACTERS = 512 * 1024


class ServerConnection(Connection):
    """Sends each statement as one piece of text.

    That is several times quicker than the drivers' binding, and PostgreSQL times out a client
    that freezes in mid-statement only if it is sent this way. The values are numbers, or bytes
    written in hex, so there is nothing to escape.
    """

    bytes_prefix: str

    def __init__(self, driver: Any, fragments: SqlFragments, stall_seconds: int) -> None:
        super().__init__(driver, fragments)
        self._stall_seconds = stall_seconds

    def insert(self, table: str, rows: Iterable[Sequence[Value]]) -> None:
        batch: list[str] = []
        size = 0
        for row in rows:
            batch.append(",".join(self._literals(row)))
            size += len(batch[-1])
            if size >= _STATEMENT_CHARACTERS:
                self._insert_batch(table, batch)
                batch, size = [], 0
        if batch:
            self._insert_batch(table, batch)

    def _insert_batch(self, table: str, batch: list[str]) -> None:
        self._send(f"INSERT INTO {table} VALUES ({'),('.join(batch)})", ())

    def _send(self, sql: str, values: Sequence[Value]) -> Any:
        cursor = self.driver.cursor()
        cursor.execute(sql.replace("?", "{}").format(*self._literals(values)) if values else sql)
        return cursor

    def _literals(self, values: Sequence[Value]) -> list[str]:
        prefix = self.bytes_prefix
        return [
            f"{prefix}{value.hex()}'" if isinstance(value, bytes) else _number(value)
            for value in values
        ]


def _number(value: float | None) -> str:
    if value is None:
        return "NULL"
    return f"{value:d}" if isinstance(value, int) else f"{value:.17e}"


class Server(Database):
    """A database server. The first connection is not retried, since the URL may be wrong."""

    on_server = True

    def __init__(self, url: DatabaseUrl, patience: float, lease_seconds: float) -> None:
        super().__init__(url.name, patience)
        self._url = url
        # The server ends a transaction that stalls for this long, which frees a frozen process's
        # row locks at about the time that its lease expires.
        self._stall_seconds = math.ceil(lease_seconds)
        try:
            self._idle.append(self._connect())
        except self.driver_error as error:
            raise self.failure(error) from error
