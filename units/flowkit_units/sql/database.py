"""A database named by a URL, and connections to it that a timeout really stops."""

import asyncio
import os
import re
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from flowkit import CallError, DatabaseUrl
from flowkit_units.sql.dialects.dialect import Dialect
from flowkit_units.sql.dialects.mysql import Mysql
from flowkit_units.sql.dialects.postgres import Postgres
from flowkit_units.sql.dialects.sqlite import Sqlite
from flowkit_units.sql.dialects.sqlite_file import SqliteFile
from flowkit_units.threads import Threads

T = TypeVar("T")

_SERVER_URL = re.compile(r"\s*(?!sqlite[+:])[\w:+]+://", re.IGNORECASE)
_PATIENCE_SECONDS = 5


def locate(url: str, folder: Path = Path()) -> DatabaseUrl | SqliteFile:
    """Raises ValueError for a URL that is miswritten. A plain path is SQLite's."""
    return DatabaseUrl(url) if _SERVER_URL.match(url) else SqliteFile(url, folder)


def _name_of(location: DatabaseUrl | SqliteFile, folder: Path) -> str:
    if isinstance(location, DatabaseUrl):
        return re.sub(r"//.*@", "//", location.name)
    return str(location.path.resolve()).removeprefix(f"{folder.resolve()}{os.sep}")


class Database:
    """A pool of connections. `strict` makes a server refuse values that it would adjust."""

    def __init__(self, url: str, folder: Path, *, strict: bool = False) -> None:
        self._location = locate(url, folder)
        dialects: dict[str, type[Dialect]] = {
            "sqlite": Sqlite,
            "postgres": Postgres,
            "mysql": Mysql,
        }
        self.dialect = dialects[self._location.dialect]
        self._strict = strict
        self.name = _name_of(self._location, folder)
        """Where it is, without a password."""
        self._threads = Threads()
        self._idle: list[Dialect] = []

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
        if session.link:
            self._idle.append(session.link)

    async def close(self) -> None:
        while self._idle:
            await self._threads.run(self._idle.pop().close)
        self._threads.close()

    def missing_file(self) -> Path | None:
        """The path of a SQLite database that does not exist yet."""
        if isinstance(self._location, SqliteFile) and not self._location.path.exists():
            return self._location.path
        return None

    def connect(self) -> Dialect:
        """An idle connection that still works, or else a new one."""
        with suppress(IndexError):
            while not (link := self._idle.pop()).is_alive():
                link.close()
            return link
        return self.dialect(self._location, self._strict)


class Session:
    """Connects when first used. Its methods run on any thread, one at a time."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self._database = database
        self._threads = threads
        self._working = threading.Lock()
        self._abandoned = False
        self.link: Dialect | None = None

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        """Call `work(link, *args)` on a thread."""
        return await self._threads.run(self._work, work, *args)

    def check_wanted(self) -> None:
        """Call before committing, so that an attempt which has timed out leaves nothing."""
        if self._abandoned:
            raise CallError("the call was given up")

    def abandon(self) -> None:
        self._abandoned = True
        # An interrupt that arrives between two statements does nothing, so it is repeated.
        while not self._working.acquire(timeout=0.05):
            with suppress(Exception):
                if self.link:
                    self.link.interrupt()
        try:
            if self.link:
                self.link.close()
        finally:
            self._working.release()

    def _work(self, work: Callable[..., T], *args: Any) -> T:
        with self._working:
            try:
                self.check_wanted()  # after `abandon`, nothing would close a new connection
                self.link = self.link or self._database.connect()
                self.check_wanted()
                return work(self.link, *args)
            except CallError:
                raise
            except Exception as error:
                permanent = bool(self.link and self.link.blames_row(error))
                raise CallError(self._database.dialect.reason(error), permanent=permanent) from None
