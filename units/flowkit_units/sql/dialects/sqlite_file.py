"""A SQLite file, as a path or a `sqlite:///` URL names it."""

import re
import sqlite3
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, unquote

DEFAULT_FILE = "tables.db"

_URL = re.compile(r"sqlite(?:\+\w+)?:///?([^?]*)\??(.*)", re.IGNORECASE)
_OPTIONS = {"timeout": r"\d+(\.\d+)?", "foreign_keys": "on|off", "check_same_thread": ".*"}


class SqliteFile:
    """Raises ValueError if the text is miswritten. A relative path starts from `folder`."""

    dialect = "sqlite"

    def __init__(self, text: str, folder: Path) -> None:
        url = _URL.fullmatch(text.strip())
        if not url and re.search(r":.*@|password=|^\w\w+:/", text):
            example = "postgresql://user:password@host/db"
            raise ValueError(f'this is not a URL or a file. Write "{example}".')
        path = unquote(url[1]) if url else text.strip()
        if path in ("", ":memory:"):
            advice = f'Name a file, as in "{DEFAULT_FILE}".'
            raise ValueError(f"a database in memory would be lost. {advice}")
        self.path = folder / Path(path).expanduser()
        self._options = dict(parse_qsl(url[2])) if url else {}
        for key, value in self._options.items():
            if key not in _OPTIONS or not re.fullmatch(_OPTIONS[key], value):
                advice = "Write timeout=SECONDS or foreign_keys=off."
                raise ValueError(f'SQLite has no option "{key}={value}". {advice}')

    def requires(self) -> dict[str, str]:
        return {}

    def connect(self) -> sqlite3.Connection:
        is_new = not self.path.exists()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        timeout = float(self._options.get("timeout", 20))
        connection = sqlite3.connect(
            self.path, timeout=timeout, isolation_level=None, check_same_thread=False
        )
        connection.execute(f"PRAGMA foreign_keys = {self._options.get('foreign_keys', 'on')}")
        if is_new:  # with a write-ahead log, the file can be read while it is being written
            with suppress(sqlite3.OperationalError):  # another flow is making it too
                connection.execute("PRAGMA page_size = 16384")  # a quarter of the writes
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
        return connection
