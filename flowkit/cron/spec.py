"""What a user wrote as a schedule becomes entries, or a list of all that is wrong with it."""

from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, TypeVar

from msgspec.structs import replace

from flowkit.cron.dialects import CRONITER, Dialect, dialect_named
from flowkit.cron.entries import At, Cron, Entry, Every
from flowkit.cron.expression import Expression, parse
from flowkit.cron.intervals import date_fields, read_interval, time_fields
from flowkit.values import (
    Event,
    FlowError,
    Problem,
    check_storable,
    did_you_mean,
    duration,
    fixed,
    stated_instant,
    zone,
)

T = TypeVar("T")

_KINDS = ("cron", "interval", "every", "at")
_INTERVAL_KEYS = ("day", "time")
_KEYS = (*_KINDS, *_INTERVAL_KEYS, "timezone", "dialect", "hash_id", "fields")
_FORMS = 'cron text, or an object with one of "cron", "interval", "every" or "at"'


def read_spec(
    spec: object, timezone: str | tzinfo | None, dialect: str | None
) -> tuple[tzinfo, list[Entry]]:
    """A schedule's zone and entries. Equal `fields` become one object. Raises FlowError."""
    reader = _Reader(timezone, dialect)
    if isinstance(spec, list | tuple):
        if not spec:
            reader.refuse("", f"the list of schedules is empty. Add {_FORMS}.")
        for index, item in enumerate(spec):
            reader.add(f"[{index}]", item)
    else:
        reader.add("", spec)
    if reader.problems:
        raise FlowError(reader.problems)
    lone = timezone is None and isinstance(spec, Mapping)
    return reader.entries[0].zone if lone else reader.zone, reader.entries


class _Reader:
    """Reads on past each problem, so that all are reported together."""

    def __init__(self, timezone: str | tzinfo | None, dialect: str | None) -> None:
        self.problems: list[Problem] = []
        self.entries: list[Entry] = []
        self.seen: dict[Hashable, str] = {}
        self.shared_fields: dict[Hashable, Event] = {}
        self.zone_is_given = timezone is not None
        self.zone = self.attempt("timezone", _zone, timezone) or UTC
        self.dialect = None if dialect is None else self.attempt("dialect", dialect_named, dialect)

    def refuse(self, where: str, message: str) -> None:
        self.problems.append(Problem(where, message))

    def attempt(self, where: str, read: Callable[..., T], *arguments: object) -> T | None:
        try:
            return read(*arguments)
        except FlowError as error:
            self.problems += [Problem(where, problem.message) for problem in error.problems]
        except ValueError as error:
            self.refuse(where, str(error))
        return None

    def add(self, where: str, item: object) -> None:
        known = len(self.problems)
        entry: Entry | None = None
        if isinstance(item, str):
            expression = self.attempt(where, _cron, item, self.dialect)
            entry = Cron(expression, zone=self.zone) if expression else None
        elif isinstance(item, Mapping):
            entry = self.read_object(where, item)
        else:
            self.refuse(where, f"{item!r:.60} is not a schedule. Write {_FORMS}.")
        if entry is not None and len(self.problems) == known:
            self.keep(where, entry)

    def keep(self, where: str, entry: Entry) -> None:
        fields = hashable(entry.fields)
        first = self.seen.setdefault((entry.identity, str(entry.zone), fields), where)
        if first != where:
            self.refuse(where, f"is a duplicate of entry {first}. Remove one of them.")
        shared = self.shared_fields.setdefault(fields, entry.fields)
        self.entries.append(replace(entry, fields=shared))

    def read_object(self, where: str, item: Mapping[Any, object]) -> Entry | None:
        def read(key: str, reader: Callable[..., T], *arguments: object) -> T | None:
            return self.attempt(where and f"{where}.{key}", reader, item.get(key), *arguments)

        given = {key for key, value in item.items() if value is not None}
        kind = self.kind_of(where, item, given)
        own_zone = (read("timezone", _zone) if "timezone" in given else None) or self.zone
        dialect = read("dialect", dialect_named) if "dialect" in given else self.dialect
        fields = (read("fields", _fields) if "fields" in given else None) or {}
        hash_id = read("hash_id", _hash_id, kind, dialect) if "hash_id" in given else None
        if kind == "cron" and (expression := read("cron", _cron, dialect, hash_id)):
            return Cron(expression, hash_id=hash_id, zone=own_zone, fields=fields)
        if kind == "every" and (step := read("every", _step)):
            return Every(step, zone=own_zone, fields=fields)
        stated = own_zone if self.zone_is_given or "timezone" in given else None
        if kind == "at" and (moment := read("at", _moment, own_zone, stated)):
            return At(moment, zone=own_zone, fields=fields)
        if kind == "interval":
            interval = read("interval", read_interval)
            dates = interval and read("day", date_fields, interval)
            if (times := read("time", time_fields)) and dates:
                expression = parse(f"{times} {dates}")
                return Cron(expression, from_interval=True, zone=own_zone, fields=fields)
        return None

    def kind_of(self, where: str, item: Mapping[Any, object], given: set[Any]) -> str | None:
        """Which of the four forms an object has. Reports keys that do not belong in it."""
        kinds = [kind for kind in _KINDS if kind in given]
        for key in item:
            place = where and f"{where}.{key}"
            if key not in _KEYS:
                hint = did_you_mean(str(key), _KEYS) or f" An entry takes: {', '.join(_KEYS)}."
                self.refuse(place, f'unknown key "{key}".{hint}')
            elif key in _INTERVAL_KEYS and key in given and kinds and "interval" not in kinds:
                self.refuse(place, f'"{key}" goes with "interval", not with "{kinds[0]}".')
        if len(kinds) == 1:
            return kinds[0]
        if kinds:
            both = " and ".join(f'"{kind}"' for kind in kinds)
            self.refuse(where, f"one entry has {both}. Write a list, with an entry for each.")
        elif all(key in _KEYS for key in item):  # else a misspelt key is the likely cause
            self.refuse(where, f"the entry does not say when to fire. Write {_FORMS}.")
        return None


def _zone(name: object) -> tzinfo:
    return zone(name if isinstance(name, tzinfo | None) else str(name))


def _cron(text: object, dialect: Dialect | None, hash_id: str | None = None) -> Expression:
    if not isinstance(text, str):
        raise ValueError(
            f'cron takes one expression as text, such as "0 9 * * *", not {text!r:.60}.'
        )
    return parse(text, dialect, hash_id)


def _hash_id(value: object, kind: str | None, dialect: Dialect | None) -> str:
    if kind != "cron" or dialect is not CRONITER:
        raise ValueError('"hash_id" goes with the dialect "croniter", where it settles each "H".')
    return str(value)


def _step(value: str | timedelta) -> timedelta:
    step = duration(value)
    if not step:
        raise ValueError(f'every "{value}" is no time at all. Write a duration such as "1s".')
    return step


def _moment(value: object, own_zone: tzinfo, stated: tzinfo | None) -> datetime:
    try:
        return fixed(stated_instant(value, stated).astimezone(own_zone))
    except OverflowError:
        raise ValueError(f'"{value}" lies outside the years 1 to 9999 in {own_zone}.') from None


def _fields(value: object) -> Event:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise ValueError(f'fields takes an object, such as {{"shift": "late"}}, not {value!r:.60}.')
    fields = dict(value)
    check_storable(fields)
    return fields


def hashable(value: object) -> Hashable:
    """Equal for equal values, whatever the order of their keys; but 1 is not true."""
    if isinstance(value, dict):
        return frozenset((key, hashable(inner)) for key, inner in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(hashable, value))
    return repr(value)
