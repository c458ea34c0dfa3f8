"""MySQL and MariaDB, through PyMySQL."""

from typing import Any

import pymysql

from flowkit.store import server
from flowkit.store.database import Connection, SqlFragments

_FRAGMENTS = SqlFragments(
    key="VARBINARY(255)",
    blob="LONGBLOB",
    now="UNIX_TIMESTAMP(NOW(6))",
    find_format="SHOW TABLES LIKE 'flowkit_format'",
    table_options="ENGINE = InnoDB",
    unless_present="ON DUPLICATE KEY UPDATE {column} = {column}",
)

_ANSWER_SECONDS = 120

_TRANSIENT_CODES = {
    *(1040, 1047, 1053, 1317, 1927),  # too many clients, starting up, shutting down
    *(1205, 1213),  # lock wait, deadlock
    *(1290, 1836),  # demoted primary
    *(1158, 1159, 1160, 1161, 2003, 2006, 2013, 4031),  # connection lost
}
_ADVICE = {1021: server.FREE_SPACE, 1114: server.FREE_SPACE, 1142: server.GRANT_RIGHTS}


class _MysqlConnection(server.ServerConnection):
    bytes_prefix = "X'"

    # wait_timeout is the one limit on a stalled transaction that both MySQL and MariaDB have.
    def begin(self) -> None:
        self.execute("SET wait_timeout = ?", self._stall_seconds)
        self.execute("BEGIN")

    def commit(self) -> None:
        super().commit()
        self.execute("SET wait_timeout = DEFAULT")


class Mysql(server.Server):
    driver_error = pymysql.Error

    def _connect(self) -> Connection:
        try:
            driver = self._url.connect(
                connect_timeout=server.CONNECT_SECONDS,
                read_timeout=server.CONNECT_SECONDS,  # until the server's handshake arrives
                write_timeout=_ANSWER_SECONDS,
            )
        except (OSError, ValueError, RuntimeError) as error:  # a certificate or a plugin
            raise self.failure(error) from error
        vars(driver)["_read_timeout"] = _ANSWER_SECONDS  # PyMySQL has no public way to change it
        connection = _MysqlConnection(driver, _FRAGMENTS, self._stall_seconds)
        connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute(
            # UTC, because in a zone with daylight saving NOW() is ambiguous for an hour a year.
            "SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES', net_read_timeout = ?",
            self._stall_seconds,
        )
        return connection

    def _is_transient(self, error: Any) -> bool:
        return isinstance(error, pymysql.InterfaceError) or _code(error) in _TRANSIENT_CODES

    def _cause(self, error: Any) -> str:
        return str(error.args[-1] or "the connection was lost")

    def _advice(self, error: Any) -> str:
        return _ADVICE.get(_code(error), server.CHECK_THE_SERVER)


def _code(error: Exception) -> Any:
    return error.args[0]
