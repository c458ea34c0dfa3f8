"""Translates comparisons.

The generated code tests its operands' types. It uses Python's own operator where that is right, as
it nearly always is, and otherwise calls the rules in `flowkit.values.comparisons`.
"""

import ast
import operator
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any

from flowkit.expressions import decimals
from flowkit.expressions.code import Code
from flowkit.expressions.translating import Translating
from flowkit.values import to_text, zone
from flowkit.values.comparisons import equal, is_only_text, orderable

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NATIVELY_ORDERED = frozenset({int, float, Decimal, datetime, date, timedelta})
_NATIVELY_EQUAL = _NATIVELY_ORDERED | {str, bool, type(None)}
_BINARY_NUMBERS = frozenset({int, float})
_MISSING: Any = object()


def comparison(translator: Translating, node: ast.Compare) -> Code:
    searches = isinstance(node.ops[-1], ast.In | ast.NotIn)
    operands = [translator.code(each) for each in (node.left, *node.comparators[:-1])]
    last = node.comparators[-1]
    operands.append(choices(translator, last) if searches else translator.code(last))
    symbols = [_SYMBOLS[type(each)] for each in node.ops]
    return _chain(translator, symbols, operands)._replace(numeric=True)


def choices(translator: Translating, node: ast.expr) -> Code:
    """A literal that is only searched becomes a tuple, which Python builds once."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        items = [translator.item(each) for each in node.elts]
        code = Code(f"({''.join(f'{item.text}, ' for item in items)})")
        known = all(item.known for item in items)
        return code._replace(value=tuple(item.value for item in items)) if known else code
    code = translator.code(node)
    return translator.constant(tuple(code.value)) if isinstance(code.value, list) else code


def _chain(translator: Translating, symbols: list[str], operands: list[Code]) -> Code:
    """`a < b < c` goes pair by pair, since each pair may differ in type."""
    left, right, *rest = operands
    if not rest:
        return _pair(translator, left, symbols[0], right)
    constant = right.known or right.exact
    name = right.text if constant else translator.new_name()

    def both(first_use: str) -> str:
        first = _pair(translator, left, symbols[0], right._replace(text=f"({first_use})"))
        others = _chain(translator, symbols[1:], [right._replace(text=name), *rest])
        return f"{first.text} and {others.text}"

    return Code(f"({both(name)})") if constant else translator.naming(name, right, both)


def _pair(translator: Translating, left: Code, symbol: str, right: Code) -> Code:
    if symbol in ("is", "is not"):
        if not isinstance(right.value, bool | None):
            raise ValueError('"is" goes only with null, true and false. Compare with "==".')
        return Code(f"({left.text} {symbol} {right.text})")
    if symbol in ("!=", "not in"):
        return Code(
            f"(not {_pair(translator, left, '==' if symbol == '!=' else 'in', right).text})"
        )
    if symbol == "in":
        return _search(translator, left, right)
    native = f"({{}} {symbol} {{}})".format
    if any(needs_no_care(side.value) for side in (left, right)):
        return Code(native(left.text, right.text))
    if symbol in _ORDERS and (left.exact or right.exact):  # Python refuses text beside a number
        return decimals.compared(translator, native, left, right)
    home = zone(None)
    careful = (
        partial(equal, home=home) if symbol == "==" else partial(_order, _ORDERS[symbol], home)
    )
    return _guarded(translator, left, right, native, careful, symbol)


def _guarded(
    translator: Translating,
    left: Code,
    right: Code,
    native: Callable[[str, str], str],
    careful: Callable[[Any, Any], Any],
    symbol: str,
) -> Code:
    bind = translator.scope.bind
    kind, slow = bind(type), bind(careful)
    kinds = _NATIVELY_EQUAL if symbol == "==" else _NATIVELY_ORDERED

    def spell(first_uses: list[str], names: list[str]) -> str:
        one, other = (f"{kind}({use})" for use in first_uses)
        if left.exact or right.exact:
            test = f"{one if right.exact else other} in {bind(_BINARY_NUMBERS)}"
        else:
            numbers = (f"{kind}({name}) in {bind(_BINARY_NUMBERS)}" for name in names)
            test = f"{one} is {other} in {bind(kinds)} or {' and '.join(numbers)}"
        fast = f"{native(*names)} if {test} else "
        exact = [side.exact or name for side, name in zip((left, right), names, strict=True)]
        return f"{fast}{slow}({', '.join(exact)})"

    if left.exact and right.exact:
        return Code(native(left.text, right.text))
    return translator.naming_each([left, right], spell)


def _search(translator: Translating, item: Code, within: Code) -> Code:
    bind = translator.scope.bind
    known = within.value if isinstance(within.value, tuple) else None
    if needs_no_care(item.value) or (known and all(map(needs_no_care, known))):
        return Code(f"({item.text} in {within.text})")
    careful = bind(partial(_contains, zone(None)))
    kinds = set(map(type, known or ())) - {type(None)}
    if kinds <= _BINARY_NUMBERS:
        kinds = set(_BINARY_NUMBERS)
    elif len(kinds) > 1 or not kinds <= _NATIVELY_EQUAL:
        known = None
    if known is None:
        return Code(f"{careful}({item.text}, {within.text})")
    name, usual = translator.new_name(), bind(frozenset({*kinds, type(None)}))
    return translator.naming(
        name,
        item,
        lambda first: (
            f"{name} in {within.text} if {bind(type)}({first}) in {usual} "
            f"else {careful}({name}, {within.text})"
        ),
    )


def needs_no_care(constant: Any) -> bool:
    """Whether Python compares any value with this one rightly, or refuses."""
    return constant is None or (isinstance(constant, str) and is_only_text(constant))


# What the generated code calls


def _order(holds: Callable[[Any, Any], Any], home: tzinfo, one: Any, other: Any) -> Any:
    one, other = orderable(one, other, home)
    return holds(one, other)


def _contains(home: tzinfo, item: Any, within: Any) -> bool:
    if isinstance(within, dict):
        return look_up(within, item, _MISSING, home=home) is not _MISSING
    if not isinstance(within, list | tuple):
        return item in within
    return item in within or _find(item, within, home) is not _MISSING


def look_up(table: Any, key: Any, default: Any = None, /, *, home: tzinfo) -> Any:
    """`table.get(key)`, with keys compared as `==` compares them."""
    found = table.get(key, _MISSING)
    if found is _MISSING and type(key) is not type(next(iter(table), key)):
        found = table.get(_find(key, table, home), _MISSING)
    return default if found is _MISSING else found


def count(within: Any, item: Any, /, *bounds: int, home: tzinfo) -> int:
    """`within.count(item)`, with a list's items compared as `==` compares them."""
    if isinstance(within, list | tuple) and not bounds:
        return sum(equal(item, each, home) for each in within)
    return int(within.count(item, *bounds))


def _find(item: Any, choices: Collection[Any], home: tzinfo) -> Any:
    """The choice that equals the item, given that Python finds none."""
    if type(item) in _NATIVELY_EQUAL and set(map(type, choices)) <= {type(item), type(None)}:
        return _MISSING
    for choice in choices:
        try:
            if equal(item, choice, home):
                return choice
        except TypeError:
            if not _has_both_spellings(choice, choices):
                raise
    return _MISSING


def _has_both_spellings(choice: Any, choices: Collection[Any]) -> bool:
    """As in `[500, "500"]`, whose author has allowed for text and for numbers."""
    return any(type(x) is not type(choice) and to_text(x) == to_text(choice) for x in choices)
