"""The column types of MySQL and MariaDB, on the way in and on the way out."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from flowkit import CallError, duration, from_json
from flowkit_units.sql import fitters
from flowkit_units.sql.columns import AsIs, Column, doubles, only
from flowkit_units.sql.fitters import Fitter, require

_CLOCK = re.compile(r"-?[0-9]{1,3}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?")
_GEOMETRIES = re.compile(r"(multi)?(point|linestring|polygon)|geometry|geom(etry)?collection")
_UNESCAPED = {"''": "'", r"\\": "\\", r"\n": "\n", r"\r": "\r", r"\0": "\0"}


class Described(NamedTuple):
    """A row of information_schema.columns. The fields are named after its columns."""

    column_name: str
    data_type: str
    column_type: str
    character_maximum_length: int
    character_octet_length: int
    numeric_precision: int
    numeric_scale: int | None
    datetime_precision: int
    collation_name: str | None
    is_nullable: str
    column_default: str | None
    extra: str
    column_comment: str


def column(found: Described) -> Column:
    # A display width says nothing about what a column holds.
    declared = re.sub(r"(?<=int)\(\d+\)", "", found.column_type, count=1)
    declared = re.sub(r"^\w+|unsigned$", lambda word: word[0].upper(), declared)
    required = found.is_nullable == "NO"
    return Column(
        found.column_name,
        f"{declared} COLLATE {found.collation_name}" if found.collation_name else declared,
        _fitter(found),
        _as_is(found),
        has_default=required or found.column_default not in (None, "NULL") or bool(found.extra),
        replaces_null=required and found.data_type == "timestamp",  # by the current time
        generated=bool(re.search("(VIRTUAL|STORED) GENERATED", found.extra)),
        comment=found.column_comment,
    )


def _as_is(found: Described) -> AsIs:
    if found.data_type.endswith("int"):
        return only(int)
    if found.data_type == "varchar":
        return only(str, longest=found.character_maximum_length)
    if found.data_type.endswith("text"):
        return only(str, longest=found.character_octet_length // 4)
    return doubles if found.column_type == "double" else lambda _: False


def _fitter(found: Described) -> Fitter:
    length, scale = found.character_maximum_length, found.numeric_scale
    match found.data_type:
        case "tinyint" | "smallint" | "mediumint" | "int" | "bigint":
            unsigned = "unsigned" in found.column_type
            return partial(fitters.integer, within=range(2**64) if unsigned else fitters.INT64)
        case "bit":
            return partial(_bits, width=found.numeric_precision)
        case "year" if found.column_type != "year(2)":
            return _year
        case "decimal":
            return partial(_decimal, scale=scale or 0)
        case "float":
            return partial(fitters.single, digits=6, scale=scale)
        case "double":
            return partial(fitters.double, scale=scale)
        case "char":
            return partial(_char, longest=length)
        case "varchar":
            return partial(fitters.text, longest=length)
        case "tinytext" | "text" | "mediumtext" | "longtext":
            wide = re.match("ucs2|utf16|utf32", found.collation_name or "")
            encoding = "utf-32-le" if wide else "utf-8"
            return partial(_long_text, most_bytes=found.character_octet_length, encoding=encoding)
        case "binary":
            return partial(fitters.binary, length=length)
        case "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob":
            return fitters.binary
        case "enum":
            return partial(_enum, members=_members(found.column_type))
        case "set":
            return partial(_set, members=_members(found.column_type))
        case "date":
            return fitters.day
        case "datetime" | "timestamp":
            return partial(fitters.timestamp, digits=found.datetime_precision)
        case "time":
            return partial(_time, digits=found.datetime_precision)
        case "json":
            return fitters.json
        case "uuid" | "inet4" | "inet6":
            return fitters.only_text
        case name if _GEOMETRIES.fullmatch(name) or name == "vector":
            return _only_bytes
    return fitters.refuse


def _bits(value: Any, width: int) -> int:
    require(not (isinstance(value, str) and re.fullmatch("[01]{2,}", value)))  # binary, or decimal?
    return fitters.integer(value, range(2**width))


def _year(value: Any) -> int:
    year = fitters.integer(value)
    require(year not in range(1, 100))  # the server would add a century
    return year


def _decimal(value: Any, scale: int) -> Decimal:
    number = fitters.decimal(value, scale)
    require(number.adjusted() < 65)  # the driver would write out every digit of the exponent
    return number


def _char(value: Any, longest: int) -> str:
    text = fitters.text(value, longest)
    require(not text.endswith(" "))  # the server would strip it
    return text


def _long_text(value: Any, most_bytes: int, encoding: str) -> str:
    """Even in strict mode, the server cuts off white space that does not fit."""
    text = fitters.text(value)
    require(not text[-1:].isspace() or len(text.encode(encoding)) <= most_bytes)
    return text


def _members(column_type: str) -> frozenset[str]:
    return frozenset(
        re.sub(r"''|\\.", lambda found: _UNESCAPED.get(found[0], found[0]), member)
        for member in re.findall(r"'((?:''|[^'])*)'", column_type)
    )


def _enum(value: Any, members: frozenset[str]) -> str:
    """The server would take a number for a position, and ignore letter case."""
    text = fitters.text(value)
    require(text in members)
    return text


def _set(value: Any, members: frozenset[str]) -> str:
    if not isinstance(value, list):
        value = fitters.text(value).split(",") if value != "" else []
    chosen = [_enum(item, members) for item in value]
    require(len(set(chosen)) == len(chosen))
    return ",".join(chosen)


def _time(value: Any, digits: int) -> str:
    if not isinstance(value, timedelta):
        if _CLOCK.fullmatch(value):
            return fitters.within_precision(value, digits)
        value = duration(fitters.within_precision(value, 6))
    return fitters.within_precision(fitters.clock_text(value), digits)


def _only_bytes(value: Any) -> bytes:
    """For a type that the server reads and writes in a binary format of its own."""
    require(isinstance(value, bytes))
    return bytes(value)


def decoders() -> dict[int, Callable[[Any], Any]]:
    """What replaces PyMySQL's readers, by field type, so that each gives an event's value."""
    from pymysql.constants import FIELD_TYPE

    return {
        FIELD_TYPE.DATETIME: _read_datetime,
        FIELD_TYPE.TIMESTAMP: _read_datetime,
        FIELD_TYPE.JSON: from_json,
    }


def _read_datetime(text: str) -> datetime | str:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC)
    except ValueError:  # such as "0000-00-00 00:00:00"
        return text


def read_bits(data: bytes | None, field: Any) -> int | None:
    """A BIT as a number, or a BIT(1) as a boolean. `field` is PyMySQL's description of it."""
    from pymysql.constants import FLAG

    if data is None:
        return None
    readings = {int.from_bytes(data)} if len(data) == (field.length + 7) // 8 else set()
    if field.flags & FLAG.BINARY and not field.db and data.isdigit():
        # MariaDB sends some computed BITs as decimal digits, and describes them like the others.
        readings.add(int(data))
    readings = {number for number in readings if number < 2**field.length}
    if len(readings) != 1:
        advice = "Add 0 to it in the query, to make it a number."
        raise CallError(f'the BIT "{field.name}" has two readings. {advice}', permanent=True)
    return bool(readings.pop()) if field.length == 1 else readings.pop()
