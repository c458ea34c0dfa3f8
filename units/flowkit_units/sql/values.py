"""An event's values on their way into a query, and a driver's on their way out."""

import re
from base64 import b64encode
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

from flowkit_units.queries import PARAMETER
from flowkit_units.sql.dialects.dialect import Dialect, Row

_PLAIN = {NoneType, bool, int, float, str, Decimal, date, timedelta}
_LIST = r"(?i:\b(?P<not>not\s+)?in)\s*(?P<open>\(\s*)?:(?P<list>[^\W\d]\w*)(?(open)\s*\))"


def _tokens(dialect: Dialect | type[Dialect]) -> re.Pattern[str]:
    return re.compile(f"{dialect.quoted}|{_LIST}|{PARAMETER}", re.DOTALL)


def parameter_names(query: str, dialect: type[Dialect]) -> list[str]:
    names = (token["name"] or token["list"] for token in _tokens(dialect).finditer(query))
    return list(filter(None, names))


def bind(query: str, link: Dialect, named: dict[str, Any]) -> tuple[str, list[Any]]:
    """The query with the driver's markers in place of each `:name`, and their values."""
    values: list[Any] = []

    def marker(value: Any) -> str:
        values.append(link.bound(value))
        return link.marker

    def replace(token: re.Match[str]) -> str:
        if token["name"]:
            return marker(named[token["name"]])
        if not token["list"]:
            return token[0]
        items = named[token["list"]]
        markers = [marker(item) for item in (items if isinstance(items, list) else [items])]
        if not markers:
            return link.empty_lists[bool(token["not"])]
        return f"{token['not'] or ''}IN ({', '.join(markers)})"

    escaped = query.replace("%", "%%") if link.marker == "%s" else query
    return _tokens(link).sub(replace, escaped), values


def event_rows(rows: list[Row]) -> list[Row]:
    if set(map(type, chain.from_iterable(rows))) <= _PLAIN:
        return rows
    return [[_event_value(value) for value in row] for row in rows]


def _event_value(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, datetime):
        offset = value.utcoffset()
        return value.replace(tzinfo=timezone(offset) if offset else UTC)
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [_event_value(item) for item in value]
    return value if isinstance(value, dict) else str(value)
