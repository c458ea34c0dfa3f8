"""Reading a Window's `aggregate` setting: the aggregates in it, and what is made of them."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from flowkit import Expression, function_in
from flowkit_units.window.functions import COUNT_ALL, FUNCTIONS, Function

ALL_EVENTS = "collect(event)"

_VARIABLE = re.compile(r"#\{[^{}]*\}")
_COUNT_STAR = re.compile(r"""("[^"]*"|'[^']*')|\bcount\(\s*\*\s*\)""", re.IGNORECASE)
_OTHER_NAMES = {"avg": "mean", "average": "mean", "total": "sum", "unique": "distinct"}


class Aggregate(NamedTuple):
    field: str
    function: Function
    argument: str | None
    """The source of an expression. Only `count()` has none."""


class Formula(NamedTuple):
    aggregates: list[Aggregate]
    source: str | None
    """An expression of their fields, unless the only one is the result."""


def read_formula(field: str, source: str) -> Formula:
    text = _COUNT_STAR.sub(lambda found: found[1] or "count()", source.strip()).encode()
    tree = _parsed(text)
    calls = sorted(_calls(tree), key=lambda call: _span(call, text).start)
    if not calls:
        known = ", ".join(FUNCTIONS)
        raise ValueError(f'"{source}" has no aggregate, such as "sum(bytes)". There are: {known}.')
    if calls == [tree]:
        return Formula([_aggregate(field, calls[0], text)], None)
    parts = [_aggregate(f"{field}.{n}", call, text) for n, call in enumerate(calls, 1)]
    spans = [_span(call, text) for call in calls]
    for part, span in zip(parts[::-1], spans[::-1], strict=True):
        text = b"%sget(%a)%s" % (text[: span.start], part.field, text[span.stop :])
    return Formula(parts, text.decode())


def as_text(source: str) -> str:
    """A Python function needs its window's events, and is called once they are all there."""
    return ALL_EVENTS if function_in(source) else source


def check_formula(field: str, source: str) -> None:
    aggregates, outer = read_formula(field, as_text(source))
    for each in aggregates:
        _fields_read(each.argument or "0")
    if stray := _fields_read(outer or "0") - {each.field for each in aggregates}:
        raise ValueError(f'"{min(stray)}" is outside any aggregate, such as last({min(stray)}).')


def _fields_read(source: str) -> set[str]:
    fields = Expression(_VARIABLE.sub("get('')", source)).fields
    return {"event"} if fields is None else set(fields) - {""}


def _parsed(text: bytes) -> ast.expr:
    """With each variable as a name of the same length, so that positions hold for `text`."""
    source = _VARIABLE.sub(lambda found: "v" * len(found[0].encode()), text.decode())
    try:
        return ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise ValueError(f'cannot read "{text.decode()}". Write it like "sum(bytes)".') from None


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    """The outermost aggregates. `min` and `max` of several values are the usual helpers."""
    name = _name(node) if isinstance(node, ast.Call) else ""
    if isinstance(node, ast.Call) and name in FUNCTIONS and len(node.args) <= 1:
        yield node
    elif name in _OTHER_NAMES:
        raise ValueError(f'there is no aggregate "{name}". Did you mean "{_OTHER_NAMES[name]}"?')
    else:
        for child in ast.iter_child_nodes(node):
            yield from _calls(child)


def _aggregate(field: str, call: ast.Call, text: bytes) -> Aggregate:
    name, whole = _name(call), text[_span(call, text)].decode()
    if call.args and not call.keywords:
        return Aggregate(field, FUNCTIONS[name], whole[whole.index("(") + 1 : -1].strip())
    if name != "count" or call.keywords:
        raise ValueError(f'{name}() needs a value and nothing else, as in "{name}(bytes)".')
    return Aggregate(field, COUNT_ALL, None)


def _name(call: ast.Call) -> str:
    return call.func.id.lower() if isinstance(call.func, ast.Name) else ""


def _span(node: ast.expr, text: bytes) -> slice:
    lines = text.splitlines(keepends=True)
    assert node.end_lineno and node.end_col_offset
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    return slice(start, sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset)
