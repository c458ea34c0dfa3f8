"""PostgreSQL, through psycopg."""

from typing import Any

import psycopg

from flowkit.store import server
from flowkit.store.database import Connection, SqlFragments

_FRAGMENTS = SqlFragments(
    key="BYTEA",
    blob="BYTEA",
    now="date_part('epoch', statement_timestamp())",
    find_format="SELECT to_regclass('flowkit_format')",
    # Two CREATE TABLE IF NOT EXISTS at once collide. The number spells "flowkit".
    creation_lock="FROM pg_advisory_xact_lock(28829673625184628)",
)

# Connection lost, deadlock, shutdown, stalled transaction, demoted primary, too many clients.
_TRANSIENT_STATES = ("08", "40", "57P", "25P03", "25006", "53300")
_ADVICE = {"53100": server.FREE_SPACE, "42501": server.GRANT_RIGHTS}


class _PostgresConnection(server.ServerConnection):
    bytes_prefix = r"E'\\x"

    def begin(self) -> None:
        self.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL idle_in_transaction_session_timeout = '{self._stall_seconds}s';"
            # Until a table that just grew is analysed, the planner would read all of it to
            # delete a few hundred keys.
            "SET LOCAL enable_seqscan = off; SET LOCAL jit = off"
        )


class Postgres(server.Server):
    driver_error = psycopg.Error

    def _connect(self) -> Connection:
        driver = self._url.connect(connect_timeout=server.CONNECT_SECONDS, tcp_user_timeout=25_000)
        return _PostgresConnection(driver, _FRAGMENTS, self._stall_seconds)

    def _is_transient(self, error: Any) -> bool:
        if error.sqlstate is None:
            return isinstance(error, psycopg.OperationalError)
        return bool(error.sqlstate.startswith(_TRANSIENT_STATES))

    def _cause(self, error: Any) -> str:
        return str(error).partition("\n")[0]  # later lines quote the statement

    def _advice(self, error: Any) -> str:
        return _ADVICE.get(error.sqlstate, server.CHECK_THE_SERVER)
