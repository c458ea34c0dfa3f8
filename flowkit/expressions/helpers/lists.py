"""Lists, and choices among values."""

from collections.abc import Callable
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import reduce
from operator import itemgetter
from typing import Any

from flowkit.expressions.guards import MAX_STEPS
from flowkit.values import to_json
from flowkit.values.comparisons import WIDE, as_decimal, is_only_text, order_key

_TYPE_NAMES: dict[str, Any] = {
    "null": type(None),
    "bool": bool,
    "number": (int, float, Decimal),
    "text": str,
    "list": (list, tuple),
    "dict": dict,
    "time": datetime,
    "date": date,
    "duration": timedelta,
}


def least(first: Any, *others: Any, home: tzinfo) -> Any:
    return _extreme(min, (first, *others) if others else first, home)


def greatest(first: Any, *others: Any, home: tzinfo) -> Any:
    return _extreme(max, (first, *others) if others else first, home)


def _extreme(choose: Callable[..., Any], items: Any, home: tzinfo) -> Any:
    for item in items:
        if type(item) is not int and type(item) is not float:
            return choose(items, key=_order_of(items, home))
    return choose(items)


def _order_of(items: Any, home: tzinfo) -> Any:
    """No key, which is far quicker, if Python orders these values rightly."""
    kinds = set(map(type, items))
    plain = kinds <= {int, float} or kinds == {datetime} or kinds == {Decimal}
    return None if plain or (kinds == {str} and all(map(is_only_text, items))) else order_key(home)


def total(items: list[Any]) -> Any:
    if Decimal in map(type, items):
        return reduce(WIDE.add, map(as_decimal, items))
    return sum(items, timedelta() if items and isinstance(items[0], timedelta) else 0)


def mean(items: list[Any]) -> Any:
    if not items:
        raise ValueError("an empty list has no mean.")
    return total(items) / len(items)


def in_order(
    items: list[Any], by: str | None = None, reverse: bool = False, *, home: tzinfo
) -> list[Any]:
    if by is None:
        return sorted(items, key=_order_of(items, home), reverse=reverse)
    order = _order_of([item[by] for item in items], home)
    key = itemgetter(by) if order is None else lambda item: order(item[by])
    return sorted(items, key=key, reverse=reverse)


def backwards(items: list[Any]) -> list[Any]:
    return list(reversed(items))


def unique(items: list[Any]) -> list[Any]:
    # Keyed by text, whose hash is salted: numbers can be chosen so that all of theirs collide.
    firsts: dict[bytes, Any] = {}
    for item in items:
        firsts.setdefault(to_json(item), item)
    return list(firsts.values())


def to_list(items: Any) -> list[Any]:
    return list(items)


def counting(first: int, stop: int | None = None, step: int = 1) -> list[int]:
    numbers = range(0, first, step) if stop is None else range(first, stop, step)
    if numbers[MAX_STEPS:]:
        raise ValueError(f"range() gives {MAX_STEPS:,} numbers at most.")
    return list(numbers)


def zipped(*lists: list[Any]) -> list[list[Any]]:
    return [list(row) for row in zip(*lists, strict=True)]


def numbered(items: list[Any], start: int = 0) -> list[list[Any]]:
    return [list(pair) for pair in enumerate(items, start)]


def coalesce(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def type_of(value: Any) -> str:
    names = (name for name, kinds in _TYPE_NAMES.items() if isinstance(value, kinds))
    return next(names, type(value).__name__)
