"""Finds each `:name` in a query, and puts the driver's markers in its place."""

import re
from functools import cache
from typing import Any

from flowkit_units.queries import PARAMETER
from flowkit_units.sql.dialects.dialect import Dialect

_LIST = r"(?i:\b(?P<not>not\s+)?in)\s*(?P<open>\(\s*)?:(?P<list>[^\W\d]\w*)(?(open)\s*\))"
# A statement may have only so many markers: 65,535 on PostgreSQL, and by default 32,766 on SQLite.
# The values of a longer list than this are therefore quoted by the driver and written in.
_LONGEST_BOUND_LIST = 1000


@cache
def _tokens(quoted: str) -> re.Pattern[str]:
    return re.compile(f"{quoted}|{_LIST}|{PARAMETER}", re.DOTALL)


def parameter_names(query: str, dialect: type[Dialect]) -> list[str]:
    names = (token["name"] or token["list"] for token in _tokens(dialect.quoted).finditer(query))
    return list(filter(None, names))


def bind(query: str, link: Dialect, named: dict[str, Any]) -> tuple[str, list[Any]]:
    """The query with the driver's markers in place of each `:name`, and their values."""
    values: list[Any] = []

    def marker(value: Any) -> str:
        return link.add_value(values, link.bound(value))

    def literal(value: Any) -> str:
        text = link.literal(link.bound(value))
        return marker(value) if text is None else link.escaped(text)

    def replace(token: re.Match[str]) -> str:
        if token["name"]:
            return marker(named[token["name"]])
        if not token["list"]:
            return token[0]
        items = named[token["list"]]
        items = items if isinstance(items, list) else [items]
        if not items:
            return link.empty_lists[bool(token["not"])]
        spell = marker if len(items) <= _LONGEST_BOUND_LIST else literal
        return f"{token['not'] or ''}IN ({', '.join(map(spell, items))})"

    return _tokens(link.quoted).sub(replace, link.escaped(link.rewritten(query, named))), values
