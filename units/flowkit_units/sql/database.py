"""A database named by a URL, and connections to it that a timeout really stops."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from flowkit import CallError, did_you_mean
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.dialects.mysql import Mysql
from flowkit_units.sql.dialects.postgres import Postgres
from flowkit_units.sql.dialects.sqlite import Sqlite
from flowkit_units.threads import Threads

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

T = TypeVar("T")

DEFAULT_URL = "tables.db"

_DIALECTS: dict[str, type[Dialect]] = {
    "sqlite": Sqlite,
    "postgresql": Postgres,
    "postgres": Postgres,
    "mysql": Mysql,
    "mariadb": Mysql,
}
_SCHEME = re.compile(r"([\w:]+)(?:\+\w+)?://")
_BARE_AT_IN_PASSWORD = re.compile(r"@(?=[^?]*@)")
_PATIENCE_SECONDS = 5


def dialect_of(url: str) -> type[Dialect]:
    """Raises ValueError for a URL that names no known database. A plain path is SQLite's."""
    scheme = found[1].lower() if (found := _SCHEME.match(url.strip())) else "sqlite"
    if scheme not in _DIALECTS:
        hint = did_you_mean(scheme, _DIALECTS) or " Use sqlite, postgresql or mysql."
        raise ValueError(f'"{scheme}://" is not a database that flowkit knows.{hint}')
    if not found and re.search(r":.*@|password=|^\w\w+:/", url):
        raise ValueError('this is not a URL or a file. Write "postgresql://user:password@host/db".')
    if scheme == "sqlite" and re.fullmatch(r"(\S+:///?)?(:memory:)?", url.strip()):
        raise ValueError(f'a database in memory would be lost. Name a file, as in "{DEFAULT_URL}".')
    return _DIALECTS[scheme]


class Database:
    def __init__(self, url: str, folder: Path, *, strict: bool = False) -> None:
        self.dialect = dialect_of(url)
        self._text = url.strip()
        self._folder = folder
        self._setup = self.dialect.session + (self.dialect.strict if strict else ())
        self._threads = Threads()
        self._engine: Engine | None = None
        self._opening = threading.Lock()

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Session"]:
        """A connection. If the block fails or is cancelled, its work is stopped and rolled back."""
        session = Session(self, self._threads)
        try:
            yield session
        except BaseException:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._threads.run(session.abandon), _PATIENCE_SECONDS)
            raise
        session.release()

    async def close(self) -> None:
        if self._engine:
            await self._threads.run(self._engine.dispose)
        self._threads.close()

    def missing_file(self) -> str | None:
        """The path of a SQLite database that does not exist yet."""
        path = self._url().database if self.dialect is Sqlite else None
        return path if path and not Path(path).exists() else None

    def connect(self) -> Dialect:
        from sqlalchemy import create_engine

        is_new = self.missing_file()
        with self._opening:
            self._engine = self._engine or create_engine(
                self.dialect.prepared(self._url()),
                isolation_level="AUTOCOMMIT",  # transactions are begun in so many words
                max_overflow=-1,
                pool_pre_ping=self.dialect is not Sqlite,
                pool_reset_on_return=None,
            )
        link = self.dialect(self._engine.connect())
        if is_new:  # with a write-ahead log, the file can be read while it is being written
            with suppress(link.raw.OperationalError):  # another flow is making it too
                link.execute("PRAGMA page_size = 16384")  # a quarter of the writes
                link.execute("PRAGMA journal_mode = WAL").fetchall()
        if not link.connection.info.get("prepared"):
            for sql in self._setup:
                link.execute(sql)
            link.connection.info["prepared"] = True
        return link

    def _url(self) -> "URL":
        from sqlalchemy import URL, exc, make_url

        if "://" not in self._text:
            return URL.create("sqlite", database=str(self._folder / Path(self._text).expanduser()))
        try:
            text = self._text
            url = make_url(
                text if self.dialect is Sqlite else _BARE_AT_IN_PASSWORD.sub("%40", text)
            )
        except (ValueError, exc.ArgumentError):
            message = 'the url cannot be read. Write "postgresql://user:password@host:port/db".'
            raise CallError(message, permanent=True) from None
        if self.dialect is Sqlite:
            url = url.set(database=str(self._folder / (url.host or "") / (url.database or "")))
            return URL.create("sqlite", database=url.database, query=url.query)
        return url.set(drivername=self.dialect.driver)


class Session:
    """Connects when first used. Its methods run on any thread, one at a time."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self._database = database
        self._threads = threads
        self._link: Dialect | None = None
        self._working = threading.Lock()
        self.abandoned = False

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work(link, *args)` on a thread."""
        return await self._threads.run(self._work, work, *args)

    def check_wanted(self) -> None:
        """Call before committing, so that an attempt which has timed out leaves nothing."""
        if self.abandoned:
            raise CallError("the call was given up")

    def release(self) -> None:
        if self._link:
            self._link.connection.close()

    def abandon(self) -> None:
        self.abandoned = True
        while not self._working.acquire(timeout=0.05):  # an interrupt misses between statements
            with suppress(Exception):
                if self._link:
                    self._link.interrupt()
        try:
            if self._link:
                self._link.discard()
        finally:
            self._working.release()

    def _work(self, work: Callable[..., T], *args: Any) -> T:
        with self._working:
            try:
                self.check_wanted()  # or nobody would be left to close the connection
                self._link = self._link or self._database.connect()
                self.check_wanted()
                return work(self._link, *args)
            except CallError:
                raise
            except Exception as error:
                cause = getattr(error, "orig", None) or error  # SQLAlchemy's quotes the statement
                permanent = bool(self._link and self._link.blames_row(cause))
                raise CallError(self._database.dialect.reason(cause), permanent=permanent) from None
