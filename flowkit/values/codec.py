"""Stored state: MessagePack, with a tag for each value that it would otherwise change."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from operator import attrgetter, countOf
from types import NoneType
from typing import Any

import msgspec
from msgspec.msgpack import Ext

from flowkit.values.columns import EventList, Values, columns_of, events_of
from flowkit.values.headers import Headers
from flowkit.values.json_text import MAX_DEPTH
from flowkit.values.naive import ASSUMED_UTC

_DEEPEST = 2 * MAX_DEPTH  # room for the state that surrounds the deepest event
_PLAIN = frozenset({type(None), bool, float, bytes})
_SMALLEST, _LARGEST = -(2**63), 2**63 - 1
_FEWEST_ROWS = 32
"""A list of at least this many events or lists of one shape is stored as columns."""

# The tags are part of the stored format: add to them, and never renumber.
_INT, _DATETIME, _DATE, _TIMEDELTA, _DECIMAL, _TEXT, _HEADERS, _COLUMNS, _DECIMALS = range(1, 10)
_ROWS = 10
_NO_OFFSET = b"-00:00"
"""How RFC 3339 writes a time in UTC whose own offset is unknown."""
_READERS: dict[int, Callable[[bytes], Any]] = {
    _INT: lambda data: int(data, 16),
    _DATETIME: lambda data: (
        datetime.fromisoformat(data.decode()) if data[-6:] != _NO_OFFSET else _assumed(data)
    ),
    _DATE: lambda data: date.fromisoformat(data.decode()),
    _TIMEDELTA: lambda data: timedelta(*map(int, data.split())),
    _DECIMAL: lambda data: Decimal(data.decode()),
    _TEXT: lambda data: data.decode(errors="surrogatepass"),
    _HEADERS: lambda data: Headers(_decode(data)),
    _COLUMNS: lambda data: events_of(columns := _decode(data), zip(*columns.values(), strict=True)),
    _DECIMALS: lambda data: list(map(Decimal, data.decode().split())),
    _ROWS: lambda data: list(map(list, zip(*_decode(data), strict=True))),
}
_encode = msgspec.msgpack.Encoder().encode
_decoder = msgspec.msgpack.Decoder(ext_hook=lambda tag, data: _READERS[tag](bytes(data)))
_decode: Callable[[bytes], Any] = _decoder.decode


class _Unstorable(ValueError):
    """Gathers the path to the value on its way out."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.path: list[str | int] = []

    def explained(self) -> ValueError:
        steps = self.path[::-1][:8]
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
        place = f" (at {where.removeprefix('.')})" if where else ""
        return ValueError(f"cannot store {self}{place}")


def pack(value: Any) -> bytes:
    """Bytes that `unpack` turns back into an equal value. Tuples come back as lists."""
    try:
        return _encode(_tagged(value, _DEEPEST))
    except _Unstorable as error:
        raise error.explained() from None


def pack_struct(
    struct: msgspec.Struct, general: Iterable[str], pack: Callable[[Any], bytes] = pack
) -> bytes:
    """Pack a Struct as a dict. Only the `general` fields may hold more than MessagePack can.

    The others skip the walk that tags values, which takes most of the time.
    """
    packed = {name: msgspec.Raw(pack(x)) for name in general if (x := getattr(struct, name))}
    return _encode(msgspec.structs.replace(struct, **packed) if packed else struct)


def unpack(data: bytes) -> Any:
    """The value that `pack` was given."""
    try:
        return _decode(data)
    except (ValueError, KeyError, ArithmeticError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"the stored value is damaged: {error}") from None


def check_storable(value: Any) -> None:
    """Raise the ValueError that `pack` would."""
    if not (_are_flat_events(value) or _surely_storable(value, _DEEPEST)):
        pack(value)


def check_fits(value: Any) -> None:
    """Raise unless this can be stored a few levels inside other state, as a table's value is."""
    is_long = isinstance(value, list) and len(value) >= _FEWEST_ROWS
    if not ((is_long and _are_flat_events(value)) or _surely_storable(value, _DEEPEST - 4)):
        check_storable(value)  # for a message with the path as the user knows it
        pack([[[[value]]]])


def made_storable(event: dict[Any, Any]) -> dict[str, Any]:
    """The event, with any value that cannot be stored turned into text."""

    def kept(value: Any) -> Any:
        try:
            check_storable({"event": {"field": value}})
        except ValueError:
            import reprlib

            return reprlib.repr(value)
        return value

    return {str(key).encode(errors="replace").decode(): kept(item) for key, item in event.items()}


_SCALARS = _PLAIN | {str, int, datetime, date, timedelta, Decimal}


def _are_flat_events(value: Any) -> bool:
    """For a whole batch, with no step in Python for each event."""
    columns = value.columns if isinstance(value, EventList) else None
    if columns and all(values.types <= _SCALARS for values in columns.values()):
        return _surely_storable(dict.fromkeys(columns), 1)
    if not (isinstance(value, list) and set(map(type, value)) == {dict}):
        return False
    kinds = set(map(type, chain.from_iterable(map(dict.values, value))))
    return kinds <= _SCALARS and _surely_storable(dict.fromkeys(set().union(*value)), 1)


def _surely_storable(value: Any, room: int) -> bool:
    if type(value) is dict or type(value) is Headers:
        for key in value:
            if type(key) is not str or not key.isascii():
                return False
        value = value.values()
    elif type(value) is not list:
        return type(value) in _SCALARS
    if not room:
        return False
    for item in value:  # twice as quick as all()
        if type(item) not in _SCALARS and not _surely_storable(item, room - 1):
            return False
    return True


def _tagged(value: Any, room: int) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() or _is_unicode(value) else _tagged_scalar(value)
    if kind in _PLAIN or (kind is int and _SMALLEST <= value <= _LARGEST):
        return value
    if kind is datetime:
        text = value.isoformat().encode()
        return Ext(_DATETIME, text[:-6] + _NO_OFFSET if value.tzinfo is ASSUMED_UTC else text)
    if not isinstance(value, (dict, list, tuple)):
        return _tagged_scalar(value)
    if not room:
        raise _Unstorable(f"a value nested more than {_DEEPEST} levels deep")
    if not isinstance(value, dict):
        if isinstance(value, Values):
            return _packed_column(value, room - 1)
        quick = len(value) >= _FEWEST_ROWS and _in_bulk(value, room - 1)
        return quick or _tagged_list(value, room - 1)
    tagged = _tagged_dict(value, room - 1)
    return Ext(_HEADERS, _encode(tagged)) if kind is Headers else tagged


def _tagged_dict(value: dict[Any, Any], room: int) -> dict[str, Any]:
    tagged = {}
    for key, item in value.items():
        kind, name = type(item), key if type(key) is str and key.isascii() else _plain_key(key)
        plain = item.isascii() if kind is str else kind in _PLAIN
        if plain or (kind is int and _SMALLEST <= item <= _LARGEST):
            tagged[name] = item  # without a call, which would double the time
            continue
        try:
            tagged[name] = _tagged(item, room)
        except _Unstorable as error:
            error.path.append(key)
            raise
    return tagged


def _plain_key(key: object) -> str:
    if not (isinstance(key, str) and _is_unicode(key)):
        raise _Unstorable(f"the {type(key).__name__} key {key!a}: keys must be Unicode text")
    return str.__str__(key)


def _tagged_list(value: Sequence[Any], room: int) -> list[Any]:
    tagged: list[Any] = []
    try:
        for item in value:
            kind = type(item)
            plain = kind in _PLAIN or (kind is str and item.isascii())
            tagged.append(item if plain else _tagged(item, room))
    except _Unstorable as error:
        error.path.append(len(tagged))
        raise
    return tagged


def _in_bulk(items: Sequence[Any], room: int) -> Any:
    """Four times as quick as item by item. None leaves any fault for that way to name."""
    with suppress(_Unstorable, OverflowError, UnicodeError):
        if tagged := _as_columns(items, room) or _as_a_whole(Values(items), room):
            return msgspec.Raw(_encode(tagged))
    return None


def _as_columns(events: Sequence[Any], room: int) -> Ext | None:
    if room and len(events) >= _FEWEST_ROWS and (columns := columns_of(events)):
        with suppress(_Unstorable):
            return Ext(_COLUMNS, _encode(_tagged_dict(columns, room)))
    return None


def _packed_column(values: Values, room: int) -> Any:
    try:
        return msgspec.Raw(_encode(_tagged_column(values, room)))
    except (OverflowError, UnicodeError):  # a long integer, or half of a surrogate pair
        return _tagged_list(values, room)


def _tagged_column(values: Values, room: int) -> Any:
    return _as_a_whole(values, room) or _as_columns(values, room) or _tagged_list(values, room)


def _as_a_whole(values: Values, room: int) -> Any:
    types = values.types
    if types <= _PLAIN | {str, int}:
        return values
    if types == {Decimal}:
        return Ext(_DECIMALS, " ".join(map(str, values)).encode())
    # MessagePack's own timestamp has no offset, and is read back in UTC.
    if types <= {datetime, NoneType}:
        zones = set(map(id, map(attrgetter("tzinfo"), filter(None, values))))
        if zones == {id(UTC)}:  # ASSUMED_UTC is equal to it
            return values
    if room and types <= {list, tuple} and _are_rows(values):
        columns = map(Values, zip(*values, strict=True))
        with suppress(_Unstorable):
            return Ext(_ROWS, _encode([_packed_column(each, room - 1) for each in columns]))
    return None


def _are_rows(lists: Sequence[Sequence[Any]]) -> bool:
    """Whether they are equally long, and shorter than their columns."""
    return 0 < len(lists[0]) < len(lists) == countOf(map(len, lists), len(lists[0]))


def _tagged_scalar(value: Any) -> Any:
    if isinstance(value, date):
        return Ext(_DATETIME if isinstance(value, datetime) else _DATE, value.isoformat().encode())
    if isinstance(value, timedelta):
        plain = timedelta.__pos__(value)  # a subclass may give its parts another meaning
        return Ext(_TIMEDELTA, b"%d %d %d" % (plain.days, plain.seconds, plain.microseconds))
    if isinstance(value, Decimal):
        return Ext(_DECIMAL, str(value).encode())
    if isinstance(value, int):
        return Ext(_INT, b"%x" % value)
    if isinstance(value, str):
        return Ext(_TEXT, value.encode(errors="surrogatepass"))
    if isinstance(value, float):
        return float(value)
    raise _Unstorable(f"a value of type {type(value).__name__}")


def _assumed(data: bytes) -> datetime:
    return datetime.fromisoformat(data.decode()).replace(tzinfo=ASSUMED_UTC)


def _is_unicode(text: str) -> bool:
    """False for text with half a surrogate pair, as an undecodable file name has."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
