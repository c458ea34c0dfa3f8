"""Numbers, and conversions to them."""

import math
from decimal import Decimal, InvalidOperation, localcontext
from typing import Any

from flowkit.expressions.guards import MAX_DIGITS, spellable
from flowkit.values import quoted, read_fraction, to_text
from flowkit.values.comparisons import WIDE

_FALSE_WORDS = frozenset({"", "false", "f", "no", "n", "off", "0"})


def number(value: Any) -> Any:
    if isinstance(value, (int, float, Decimal)):
        return value
    try:
        return int(value)
    except (ValueError, TypeError):
        return to_float(value) if not isinstance(value, str) else _fraction(value)


def _fraction(text: str) -> float | Decimal:
    """A Decimal where a float would lose digits."""
    try:
        result = read_fraction(text)
    except (ValueError, ArithmeticError):
        raise _not_a_number(text) from None
    return result if type(result) is float and math.isfinite(result) else to_decimal(text)


def to_int(value: Any) -> int:
    try:
        return int(value if type(value) is str else spellable(value))
    except (ValueError, TypeError):
        return int(spellable(to_decimal(value)))


def to_float(value: Any) -> float:
    try:
        result = float(value)
    except (ValueError, TypeError):
        raise _not_a_number(value) from None
    if not math.isfinite(result):
        raise _not_a_number(value)
    return result


def to_decimal(value: Any) -> Decimal:
    try:
        result = Decimal(str(value))
    except InvalidOperation:
        raise _not_a_number(value) from None
    if not result.is_finite():
        raise _not_a_number(value)
    return result


def _not_a_number(value: Any) -> ValueError:
    text = str(value) if isinstance(value, float) else to_text(value)
    return ValueError(f"{quoted(text)} is not a finite number.")


def to_bool(value: Any) -> bool:
    return value.strip().lower() not in _FALSE_WORDS if isinstance(value, str) else bool(value)


def rounded(value: Any, digits: int | None = None) -> Any:
    if digits is not None and abs(digits) > MAX_DIGITS:
        raise ValueError(f"round() takes {MAX_DIGITS:,} digits at most.")
    if type(value) is Decimal:
        with localcontext(WIDE):
            return round(spellable(value), digits)
    return round(value, digits)


def absolute(value: Any) -> Any:
    return value.copy_abs() if type(value) is Decimal else abs(value)


def floor(value: Any) -> Any:
    return math.floor(spellable(value))


def ceil(value: Any) -> Any:
    return math.ceil(spellable(value))


def sqrt(value: float) -> float:
    if value < 0:
        raise ValueError("a negative number has no square root.")
    return math.sqrt(value)


def log(value: float, base: float = math.e) -> float:
    if value <= 0:
        raise ValueError("only a positive number has a logarithm.")
    return math.log10(value) if base == 10 else math.log(value, base)
