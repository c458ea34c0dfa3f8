"""PostgreSQL's types, on the way out.

A value that Python has no equal for, such as 'infinity' or an interval of months, is read as the
server's own text, which a TableSink can write back. So is a type that an event cannot hold.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any

from psycopg import Connection, postgres
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.string import TextLoader

from flowkit import from_json
from flowkit_units.sql.dialects.postgres_types import Money

# psycopg reads these as an event's values already.
_PLAIN = {"bool", "int2", "int4", "int8", "oid", "float4", "float8", "numeric", "bytea"}
_INTERVAL = re.compile(r"(?:([-+]?\d+) days? ?)?(?:([-+]?)(\d+):(\d+):(\d+)(?:\.(\d+))?)?")


def register(connection: Connection[Any], money: Money) -> None:
    loaders = _loaders(money)
    for known in postgres.types:
        if known.name not in _PLAIN:
            connection.adapters.register_loader(known.oid, loaders.get(known.name, TextLoader))


@cache
def _loaders(money: Money) -> dict[str, type[Loader]]:
    readers: dict[str, Callable[[str], Any]] = {
        "date": date.fromisoformat,
        "timestamp": lambda text: datetime.fromisoformat(f"{text}Z"),
        "timestamptz": datetime.fromisoformat,
        "interval": _interval,
        "money": partial(_amount, scale=money.scale),
        "bpchar": lambda text: text.rstrip(" "),
        "bit": lambda text: text == "1" if len(text) == 1 else text,
    }
    loaders = {name: _loader(read, or_text=True) for name, read in readers.items()}
    return loaders | dict.fromkeys(("json", "jsonb"), _loader(from_json, or_text=False))


def _loader(read: Callable[[str], Any], or_text: bool) -> type[Loader]:
    class Reader(Loader):
        def load(self, data: Buffer) -> Any:
            text = str(data, "utf-8")
            try:
                return read(text)
            except (ValueError, OverflowError):
                if or_text:
                    return text
                raise

    return Reader


def _interval(text: str) -> timedelta:
    found = _INTERVAL.fullmatch(text)
    if not found:
        raise ValueError("months and years have no fixed length")
    days, sign, hours, minutes, seconds, fraction = found.groups("0")
    whole = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
    clock = timedelta(seconds=whole, microseconds=int(fraction.ljust(6, "0")))
    return timedelta(days=int(days)) + (-clock if sign == "-" else clock)


def _amount(text: str, scale: int) -> Decimal:
    sign = "-" if re.search(r"[-(]", text) else ""
    return Decimal(f"{sign}{re.sub('[^0-9]', '', text)}E-{scale}")
