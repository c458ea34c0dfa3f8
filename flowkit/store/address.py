"""A database server's URL. The state store and the SQL units all connect through it."""

import re
from typing import Any
from urllib.parse import unquote, unquote_plus

from flowkit.store.drivers import Driver, Login, MysqlDriver, PostgresDriver
from flowkit.values import did_you_mean

_DRIVERS: dict[str, type[Driver]] = {
    "postgresql": PostgresDriver,
    "postgres": PostgresDriver,
    "mysql": MysqlDriver,
    "mariadb": MysqlDriver,
}
_SCHEME = re.compile(r"([\w:]+?)(?:\+\w+)?:(?=/)(.*)", re.DOTALL)
_HOST = r"(?:\[[^\]@]+\]|[^:/?@,\[]*)(?::\d{1,5})?"
_FIRST_OPTION = r"[\w-]+="
# People paste passwords unescaped, so a password runs to the last "@" before the options. If the
# URL cannot be read that way, the password has something in it that looks like an option.
_ADDRESSES = [
    re.compile(
        rf"//(?:(?P<user>[^:/?]*)(?::(?P<password>{password}))?@)?(?P<hosts>{_HOST}(?:,{_HOST})*)"
        rf"(?:/(?P<database>[^?@]*)|(?!.*@))(?:\?(?P<options>{_FIRST_OPTION}.*)?)?"
    )
    for password in (rf"(?:(?!\?{_FIRST_OPTION}).)*", r"(?!\d+\?)[^@/]*")
]


class DatabaseUrl:
    """A `postgresql://` or `mysql://` URL.

    Raises ValueError if the URL is miswritten. No message quotes the password.
    """

    name: str
    """The URL without its password and options, for messages."""
    dialect: str
    """`postgres` or `mysql`."""
    database: str
    """Empty if the URL names none."""

    def __init__(self, url: str) -> None:
        found = _SCHEME.fullmatch(url.strip())
        if not found:
            raise ValueError('this is not a URL. Write "postgresql://user:password@host/database".')
        scheme = found[1].lower()
        if scheme not in _DRIVERS:
            hint = did_you_mean(scheme, _DRIVERS) or " Write postgresql:// or mysql://."
            raise ValueError(f'"{scheme}://" is not a database server that flowkit knows.{hint}')
        address = next(filter(None, (each.fullmatch(found[2]) for each in _ADDRESSES)), None)
        if address is None:
            raise ValueError(
                f"the {scheme} URL cannot be read. Write {scheme}://user:password@host:port/"
                'database, with a number as the port and "%3F" for a "?" in the password.'
            )
        user, password, hosts, database, options = address.groups("")
        self.name = f"{scheme}://{user}{'@' if user else ''}{hosts}/{database}"
        self.database = unquote(database)
        login = Login(unquote(user), unquote(password), hosts, self.database)
        try:
            self._driver = _DRIVERS[scheme](login, _read_options(options))
        except ValueError as error:
            raise ValueError(f"{self.name} {error}") from None
        self.dialect = self._driver.extra

    def requires(self) -> dict[str, str]:
        """The driver's module and the extra that installs it, as `Unit.requires` returns them."""
        return {self._driver.module: self._driver.extra}

    def connect(self, **defaults: Any) -> Any:
        """Open a psycopg or PyMySQL connection, in autocommit mode and with UTF-8 text.

        `defaults` are arguments for the driver, which the URL's own options override.
        """
        return self._driver.connect(defaults)


def _read_options(text: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for option in filter(None, text.split("&")):
        key, equals, value = option.partition("=")
        if not equals:  # not quoted, since it may be the rest of a password
            raise ValueError('has an option with no "=". Write "%26" for a "&" in a value.')
        if key in options:
            raise ValueError(f'has the option "{key}" twice. Write it once.')
        # Other tools write "+" for the spaces in libpq's `options`. In a password it is a plus.
        options[key] = unquote_plus(value) if key == "options" else unquote(value)
    return options
