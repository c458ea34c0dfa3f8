"""The functions of a Window's `aggregate`.

An event's value is lifted to a state, and states are merged. So the same code adds an event, joins
two sessions, and puts a sliding window together from its parts. None is the state of no value.
"""

import math
import re
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from operator import ge, itemgetter, lt
from typing import Any, NamedTuple

from flowkit import check_fits, exact_sum, order_key, to_json
from flowkit_units.keys import digest

_NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")
_FINITE = "(type({value}) is int or type({value}) is float and {value} - {value} == 0.0)"
_SIMPLE = "(type({value}) is str or type({value}) is int or type({value}) is float)"
_COUNTS = "({value} is not None and {value} is not False)"


class Quick(NamedTuple):
    """A function as Python source, for the values that need no care."""

    guard: str
    first: str
    """The state after one value."""
    next: str
    """The state after another."""
    timed: bool = False
    """Whether it reads the event's exact time, as `_micros`."""

    def of(self, state: str, value: str) -> "Quick":
        guard, first, following = (part.format(state=state, value=value) for part in self[:3])
        return Quick(guard, first, following, self.timed)


class Function(NamedTuple):
    lift: Callable[[Any, int], Any]
    """From a value and its event's time. Raises if the value will not do."""
    merge: Callable[[Any, Any], Any]
    result: Callable[[Any], Any] | None = None
    """From the state, unless that is the result."""
    empty: Any = None
    """The result if every value was null."""
    quick: Quick | None = None
    gathers: bool = False
    """If true, the state holds every value, and `merge` adds to it in place and cannot fail."""


def _shown(value: Any) -> str:
    try:
        return to_json(value).decode()[:60]
    except ValueError:
        return repr(value)[:60]


def _amount(value: Any, at: int) -> Any:
    if type(value) is int or value is None or isinstance(value, timedelta):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite():
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    hint = " If it spells one, write number(…) around it." if isinstance(value, str) else ""
    raise ValueError(f"{_shown(value)} is not a number.{hint}")


def _add(total: Any, amount: Any) -> Any:
    if isinstance(total, timedelta) != isinstance(amount, timedelta):
        raise ValueError("durations and numbers cannot be added together.")
    if isinstance(total, Decimal) or isinstance(amount, Decimal):
        return exact_sum(total, amount)
    return total + amount


def _comparable(value: Any, at: int) -> Any:
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        raise ValueError(
            f'{_shown(value)} is text, in which "9" comes after "10". Write number(…) around it.'
        )
    return value if isinstance(value, str | date | bool) else _amount(value, at)


def _extreme(choose: Callable[..., Any], sign: str) -> Function:
    def merge(best: Any, value: Any) -> Any:
        try:
            if type(best) is type(value) and type(best) is not str:
                return choose(best, value)
            return choose(best, value, key=order_key())
        except TypeError:
            raise ValueError(f"{_shown(value)} cannot be compared with {_shown(best)}.") from None

    better = f"({{value}} if {{value}} {sign} {{state}} else {{state}})"
    return Function(_comparable, merge, quick=Quick(_FINITE, "{value}", better))


def _timed(value: Any, at: int) -> list[Any]:
    if type(value) is not int and type(value) is not str:
        check_fits([[[[[value]]]]])  # as deep as it may come to lie
    return [at, value]


def _outermost(replaces: Callable[[int, int], bool], sign: str) -> Function:
    state = "[_micros, {value}]"
    chosen = f"({state} if _micros {sign} {{state}}[0] else {{state}})"
    return Function(
        _timed,
        lambda old, new: new if replaces(new[0], old[0]) else old,
        itemgetter(1),
        quick=Quick(_SIMPLE, state, chosen, timed=True),
    )


def _extend(values: list[Any], more: list[Any]) -> list[Any]:
    values += more
    return values


def _unite(values: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    for key, timed in more.items():
        if key not in values or timed[0] < values[key][0]:
            values[key] = timed
    return values


def _by_time(timed: Any) -> list[Any]:
    return [value for _, value in sorted(timed, key=itemgetter(0))]


COUNT_ALL = Function(lambda value, at: 1, _add, quick=Quick("True", "1", "{state} + 1"))
FUNCTIONS = {
    "count": Function(
        lambda value, at: int(value is not None and value is not False),
        _add,
        quick=Quick("True", f"int{_COUNTS}", "{state} + " + _COUNTS),
    ),
    "sum": Function(_amount, _add, empty=0, quick=Quick(_FINITE, "{value}", "{state} + {value}")),
    "min": _extreme(min, "<"),
    "max": _extreme(max, ">"),
    "mean": Function(
        lambda value, at: None if value is None else [_amount(value, at), 1],
        lambda one, other: [_add(one[0], other[0]), one[1] + other[1]],
        lambda state: state[0] / state[1],
        quick=Quick(_FINITE, "[{value}, 1]", "[{state}[0] + {value}, {state}[1] + 1]"),
    ),
    "first": _outermost(lt, "<"),
    "last": _outermost(ge, ">="),
    "collect": Function(lambda value, at: [_timed(value, at)], _extend, _by_time, gathers=True),
    "distinct": Function(
        lambda value, at: {digest(value): _timed(value, at)},
        _unite,
        lambda state: _by_time(state.values()),
        gathers=True,
    ),
}
