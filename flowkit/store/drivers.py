"""Turns a URL's parts into a psycopg or PyMySQL connection.

Left to themselves, both drivers accept a certificate authority and then connect to a server that it
did not sign. Here, naming an authority always means that the server is verified against it.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from ssl import SSLContext


@dataclass(frozen=True)
class Login:
    user: str
    password: str = field(repr=False)
    hosts: str
    """As written: "host:port", or several of them with commas between."""
    database: str


class Driver(ABC):
    """Checks a URL's options without importing the driver, so that `flowkit check` finds mistakes.

    The message of a ValueError continues a sentence that starts with the URL.
    """

    module: ClassVar[str]
    extra: ClassVar[str]

    @abstractmethod
    def __init__(self, login: Login, options: dict[str, str]) -> None: ...

    @abstractmethod
    def connect(self, defaults: dict[str, Any]) -> Any: ...


def _switch(key: str, value: str) -> bool:
    if value.lower() not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise ValueError(f'has an option "{key}" that is neither on nor off. Write true or false.')
    return value.lower() in ("true", "1", "yes", "on")


def _seconds(key: str, value: str) -> int:
    if not value.isdecimal() or not int(value):
        raise ValueError(f'has an option "{key}" that is not a number. Write whole seconds.')
    return int(value)


def _file(key: str, value: str) -> str:
    if not value:  # as an unset shell variable leaves it, which must not turn verification off
        raise ValueError(f'has an empty option "{key}". Write a path.')
    return str(Path(value).expanduser())


def _text(_: str, value: str) -> str:
    return value


def _contradiction() -> ValueError:
    return ValueError("has TLS options that contradict each other. Write only those that you mean.")


class PostgresDriver(Driver):
    module = "psycopg"
    extra = "postgres"

    def __init__(self, login: Login, options: dict[str, str]) -> None:
        given = {"user": login.user, "password": login.password, "dbname": login.database}
        self._hosts = login.hosts
        self._settings = {key: value for key, value in given.items() if value} | options
        if "ssl" in options:  # JDBC's spelling
            wanted = _switch("ssl", self._settings.pop("ssl"))
            self._settings.setdefault("sslmode", "require" if wanted else "disable")
        mode = self._settings.get("sslmode")
        if "sslrootcert" in options:
            # libpq's `prefer` answers a wrong certificate by going on in plain text, and its
            # `require` verifies nothing if the authority's file is missing.
            self._settings["sslrootcert"] = _file("sslrootcert", options["sslrootcert"])
            if mode == "disable":
                raise _contradiction()
            if mode in ("allow", "prefer", "require"):
                self._settings["sslmode"] = "verify-ca"
            elif not mode:
                self._settings["sslmode"] = "verify-full"
        elif "sslcert" in options and not mode and "PGSSLMODE" not in os.environ:
            self._settings["sslmode"] = "require"

    def connect(self, defaults: dict[str, Any]) -> Any:
        import psycopg
        from psycopg.conninfo import make_conninfo

        settings: dict[str, Any] = {
            "application_name": "flowkit",
            "connect_timeout": 10,
            # Notice a server that vanished without closing the connection.
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "keepalives_count": 3,
        }
        settings |= defaults | self._settings | {"client_encoding": "utf8"}
        conninfo = make_conninfo(f"postgresql://{self._hosts}", **settings)
        # A prepared statement stays on the server's connection, which a pooler gives to others.
        return psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)


_MYSQL_OPTIONS: dict[str, Callable[[str, str], Any]] = {
    **dict.fromkeys(("user", "password", "unix_socket", "bind_address", "program_name"), _text),
    **dict.fromkeys(("charset", "collation", "sql_mode", "init_command"), _text),
    **dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), _seconds),
    **dict.fromkeys(("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key"), _file),
    **dict.fromkeys(("ssl_mode", "ssl_key_password", "ssl_cipher"), _text),
    **dict.fromkeys(("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity"), _switch),
    "local_infile": _switch,
}
_MYSQL_ALIASES = {"sslmode": "ssl_mode", "ssl_check_hostname": "ssl_verify_identity"}
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")


class MysqlDriver(Driver):
    module = "pymysql"
    extra = "mysql"

    def __init__(self, login: Login, options: dict[str, str]) -> None:
        try:
            host = urlsplit(f"//{login.hosts}")
            self._settings: dict[str, Any] = {"host": host.hostname, "port": host.port}
        except ValueError:
            raise ValueError("is not one host and port. Write host:3306, or the host.") from None
        self._settings |= {"user": login.user, "password": login.password}
        self._settings["database"] = login.database or None
        self._tls: dict[str, Any] = {}
        for written, value in options.items():
            key = _MYSQL_ALIASES.get(written, written.replace("-", "_"))
            if key not in _MYSQL_OPTIONS:
                known = ", ".join(sorted(_MYSQL_OPTIONS))
                raise ValueError(f'has an unknown option "{written}". Write one of: {known}.')
            group = self._tls if key.startswith("ssl_") else self._settings
            group[key] = _MYSQL_OPTIONS[key](written, value)
        self._mode = _ssl_mode(self._tls)

    def connect(self, defaults: dict[str, Any]) -> Any:
        import pymysql

        settings = defaults | self._settings
        settings["password"] = settings["password"].encode()  # PyMySQL would send it as Latin-1
        settings["charset"] = "utf8mb4"  # the server turns what a smaller one lacks into "?"
        if self._mode == "disabled":
            settings["ssl_disabled"] = True
        elif self._mode != "preferred":  # which is PyMySQL's default
            settings["ssl"] = self._context()
        return pymysql.connect(**settings, autocommit=True)

    def _context(self) -> "SSLContext":
        import ssl

        option = self._tls.get
        for key in ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key"):
            if key in self._tls and not Path(self._tls[key]).exists():
                raise FileNotFoundError(f"there is no file {self._tls[key]}, which {key} names")
        context = ssl.create_default_context(cafile=option("ssl_ca"), capath=option("ssl_capath"))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which MySQL's own certificates fail
        context.check_hostname = self._mode == "verify_identity"
        if self._mode == "required":
            context.verify_mode = ssl.CERT_NONE
        if certificate := option("ssl_cert"):
            # With no password at all, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, option("ssl_key"), option("ssl_key_password", ""))
        if cipher := option("ssl_cipher"):
            context.set_ciphers(cipher)
        return context


def _ssl_mode(tls: dict[str, Any]) -> str:
    """The one of `_SSL_MODES` that the TLS options add up to."""
    modes = set(_SSL_MODES)
    if "ssl_mode" in tls:
        modes &= {tls["ssl_mode"].lower().replace("-", "_")}
        if not modes:
            raise ValueError(f"has an unknown ssl_mode. Write one of: {', '.join(_SSL_MODES)}.")
    has_authority = "ssl_ca" in tls or "ssl_capath" in tls
    verifies = tls.get("ssl_verify_cert", has_authority or None)
    if verifies and modes <= {"preferred", "required"}:
        modes = {"verify_ca"}  # as `sslmode=require` with an authority is on PostgreSQL
    # Each option that is given keeps the modes in which it is true, or those in which it is false.
    for is_on, true_in in [
        (tls.get("ssl_disabled"), {"disabled"}),
        (verifies, {"verify_ca", "verify_identity"}),
        (tls.get("ssl_verify_identity"), {"verify_identity"}),
    ]:
        if is_on is not None:
            modes = modes & true_in if is_on else modes - true_in
    if not modes:
        raise _contradiction()
    if verifies:
        preference = ["verify_identity", "verify_ca"]
    elif tls.keys() - {"ssl_verify_cert", "ssl_verify_identity"}:
        preference = ["required", *_SSL_MODES]
    else:
        preference = ["preferred", *_SSL_MODES]
    return next(mode for mode in preference if mode in modes)
