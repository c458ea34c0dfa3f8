"""Keys: which events belong together. Values are the same key exactly when they are equal.

`1`, `1.0` and `Decimal("1.00")` agree, as do equal instants at different offsets and dicts in any
order. `1`, `"1"` and `true` differ.
"""

from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from flowkit import Event, FieldNames, to_micros, to_text
from flowkit_units.lists import listed

_MICROSECOND = timedelta(microseconds=1)
_MOST_DIGITS = 5000
"""A longer Decimal is not converted to an int, since that takes quadratic time."""
_LONGEST_TEXT = 64


def key_function(key: FieldNames | None) -> Callable[[Event], str]:
    """A function that gives an event's key as text. A missing field is a KeyError.

    With no fields, every event has the same key.
    """
    fields = listed(key)
    if len(fields) == 1:
        field = fields[0]
        return lambda event: digest(event[field])
    return lambda event: digest([event[field] for field in fields])


def short_key_function(key: FieldNames | None) -> Callable[[Event], Hashable]:
    """Like `key_function` and quicker, for a table, whose keys need not be text."""
    fields = listed(key)
    if len(fields) == 1:
        field = fields[0]

        def key_of(event: Event) -> Hashable:
            value = event[field]
            usual = type(value) is int or (type(value) is str and len(value) <= _LONGEST_TEXT)
            return value if usual else short_key(value)

        return key_of
    return lambda event: tuple([short_key(event[field]) for field in fields])


def digest(value: Any) -> str:
    """Short text that stands for a value.

    Even short values are hashed, because a key may match a secret.
    """
    return _hashed(value).hex()


def short_key(value: Any) -> Hashable:
    """The value itself if it is short text or a whole number, and otherwise its hash."""
    if type(value) is not str and type(value) is not int:
        if isinstance(value, dict | list | tuple):
            return _hashed(value)
        value = identity(value)
    return _hashed(value) if type(value) is str and len(value) > _LONGEST_TEXT else value


def identity(value: Any) -> Hashable:
    """What stands for a value in a dict in memory. Text and whole numbers stand for themselves."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, str | bytes):
        return str.__str__(to_text(value))
    whole = _whole(value)
    return (_spelling(value),) if whole is None else whole


def joint_identity(values: Sequence[Any]) -> Hashable:
    return identity(values[0]) if len(values) == 1 else tuple(map(identity, values))


def restored(key: Any) -> Hashable:
    """An identity or a short key as it was before it was stored, which makes lists of tuples."""
    hashable: Hashable = tuple(map(restored, key)) if type(key) is list else key
    return hashable


def _hashed(value: Any) -> bytes:
    return blake2b(_spelling(value).encode(), digest_size=16).digest()


def _spelling(value: Any) -> str:
    if isinstance(value, bytes):
        return repr(to_text(value))
    if isinstance(value, str):
        return repr(value if type(value) is str else str.__str__(value))
    if (whole := value if type(value) is int else _whole(value)) is not None:
        return hex(whole)
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelling, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(sorted(map(_spelling, value.items())))}}}"
    if isinstance(value, float | Decimal):
        return _fraction(Decimal(str(value)))
    if isinstance(value, datetime):
        return f"@{to_micros(value)}" if value.tzinfo else f"@{value.isoformat()}"
    if isinstance(value, date):
        return f"@{value.isoformat()}"
    if isinstance(value, timedelta):
        return f"~{value // _MICROSECOND}"
    raise TypeError(f"a value of type {type(value).__name__} cannot be a key")


def _whole(value: Any) -> int | None:
    if isinstance(value, float):
        return int(value) if value.is_integer() else None
    if isinstance(value, Decimal):
        modest = value.is_finite() and (not value or value.adjusted() < _MOST_DIGITS)
        return int(value) if modest and value == value.to_integral_value() else None
    return int(value) if isinstance(value, int) and not isinstance(value, bool) else None


def _fraction(number: Decimal) -> str:
    if not number.is_finite():
        return str(number)
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' if number < 0 else ''}{digits}e{number.adjusted()}"
