"""Arithmetic beside a Decimal.

A float from an event meets a Decimal by its shortest spelling. Numbers that the flow spells out,
such as 1 - 0.1, are worked out as Decimals from the start.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from flowkit.expressions.code import Code
from flowkit.expressions.translating import Translating
from flowkit.values.comparisons import WIDE, as_decimal

_WIDE_OPERATIONS = {"+": WIDE.add, "-": WIDE.subtract, "*": WIDE.multiply}


def spelt(translator: Translating, constant: Code) -> Code:
    """The constant with its exact form, if it is a number."""
    if type(value := constant.value) not in (int, float):
        return constant
    exact = translator.scope.bind(Decimal(as_decimal(value)))
    return constant._replace(exact=exact, fractional=type(value) is float)


def composed(spell: Callable[..., str], parts: Sequence[Code]) -> Code:
    """A whole that has an exact form, given the source of each part."""
    return Code(
        spell(*(part.text for part in parts)),
        exact=spell(*(part.exact or part.text for part in parts)),
        fractional=any(part.fractional for part in parts),
    )


def compared(translator: Translating, spell: Callable[..., str], left: Code, right: Code) -> Code:
    """A comparison with a number that the flow spells out."""
    if not (left.fractional or right.fractional):
        return Code(spell(left.text, right.text))
    return _by_type(translator, spell, spell, left, right)


def combined(
    translator: Translating, spell: Callable[..., str], left: Code, symbol: str, right: Code
) -> Code:
    """An arithmetic operation, which `spell` writes in Python's own way."""
    wide = _WIDE_OPERATIONS.get(symbol)
    beside_a_whole_number = any(side.exact and not side.fractional for side in (left, right))
    if (beside_a_whole_number and not wide) or str in (type(left.value), type(right.value)):
        return Code(spell(left.text, right.text))
    exactly = (lambda one, other: translator.call(wide, one, other).text) if wide else spell
    return _by_type(translator, spell, exactly, left, right)


def _by_type(
    translator: Translating,
    usually: Callable[..., str],
    exactly: Callable[..., str],
    left: Code,
    right: Code,
) -> Code:
    """Source for the exact operation if either operand is a Decimal, and else for the usual one."""
    if left.exact and right.exact:
        return Code(usually(left.text, right.text))
    bind, sides = translator.scope.bind, (left, right)
    kind, decimal = bind(type), bind(Decimal)

    def spell(first_uses: list[str], names: list[str]) -> str:
        uses = [use for use, side in zip(first_uses, sides, strict=True) if not side.exact]
        tests = [f"{kind}({use}) is {decimal}" for use in uses]
        # `or` would skip the second operand, which is worked out in its test.
        test = f"not ({tests[0]}) is ({tests[1]}) is False" if tests[1:] else tests[0]
        convert = bind(as_decimal) if len(uses) > 1 else ""
        exact = [s.exact or f"{convert}({name})" for s, name in zip(sides, names, strict=True)]
        return f"{exactly(*exact)} if {test} else {usually(*names)}"

    return translator.naming_each(sides, spell)


def negated(value: Any) -> Any:
    return WIDE.minus(value) if type(value) is Decimal else -value
