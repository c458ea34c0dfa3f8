"""For each built-in column type: values that it keeps, and values that it must refuse."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple


class Read(NamedTuple):
    """A value that is read back in another spelling."""

    sent: object
    read: object


class Case(NamedTuple):
    declared: str
    kept: list
    refused: list


DAY = date(2026, 3, 1)
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
INDIA = NOON.astimezone(timezone(timedelta(hours=5, minutes=30)))
MICRO = NOON.replace(microsecond=123456)
BLOB = bytes(range(256))
UUID = "123e4567-e89b-12d3-a456-426614174000"
TEXTS = ["", " a\\b 'c' \"d\" %s ?\r\n😀 ", "NULL", Read(7, "7"), Read({"a": [1]}, '{"a":[1]}')]
NOT_NUMBERS = ["n/a", "007", "", " 7", DAY, [1], {"a": 1}, b"1"]
NOT_WHOLE = [1.5, Decimal("1.5"), "1.5", float("nan"), *NOT_NUMBERS]
NOT_TIMES = [
    "now",
    "12:30",
    "2",
    "20260301120000",
    5,
    True,
    [1],
    b"1",
    "2026-03-01T12:00:00.123456789Z",
]
DAYS = [DAY, date.min, date.max, Read("2026-03-01", DAY)]
NOT_DAYS = [NOON, "2026-02-30", "03/04/2026", "today", 20260301, ""]
INSTANTS = [NOON, INDIA, Read("2026-03-01T13:00:00+01:00", NOON)]


def whole(declared, bits, signed=True):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    return Case(declared, [low, high, 2.0, Read("3", 3)], [low - 1, high + 1, *NOT_WHOLE])


def spelled(declared, *kept, refused=()):
    """A type that is text to flowkit."""
    return Case(declared, list(kept), [*refused, b"\0", {"a": "(("}])


def either_range(name, kept, refused):
    """A range type and its multirange."""
    several = [Read(f"{{{each.sent}}}", f"{{{each.read}}}") for each in kept]
    return [
        Case(f"{name}range", [*kept, "empty"], [*refused, "x", 1]),
        Case(f"{name}multirange", [*several, "{}"], [f"{{{each}}}" for each in refused]),
    ]


POSTGRES_SETUP = """
CREATE DOMAIN price AS numeric(5, 2) CHECK (VALUE >= 0);
CREATE DOMAIN fee AS price;
CREATE DOMAIN codes AS varchar(2)[];
CREATE TYPE mood AS ENUM ('sad', '2');
CREATE TYPE pair AS (n numeric(3, 1), word text);
CREATE EXTENSION hstore;
CREATE EXTENSION citext;
CREATE TABLE known ();
"""
POSTGRES = [
    Case("boolean", [True, False, Read("true", True), 1], [2, "yes", "", 0.5]),
    *[whole(f"int{size}", size * 8) for size in (2, 4, 8)],
    Case("serial", [5], [1.5, None]),
    Case("real", [0.1, 0.12345679, 16777216, float("inf")], [0.123456789, 16777217, 1e39, 1e-50]),
    Case("float8", [0.1 + 0.2, 5e-324, 2**53, float("-inf")], [2**53 + 1, *NOT_NUMBERS]),
    Case("numeric", [Decimal("1e-40"), 10**50 + 1, Read(0.1, Decimal("0.1"))], NOT_NUMBERS),
    Case("numeric(5, 2)", [Decimal("999.990")], [1.555, 1000, Decimal("1e-9")]),
    Case("numeric(5)", [5], [5.5]),
    Case("numeric(5, -2)", [1200, 0], [1250, 5]),
    Case("money", [Decimal("-1234567.89"), 5], [1.239, "$1.239", "1,5", 10**18, float("nan")]),
    Case("text", TEXTS, ["a\0", "\ud800", b"a"]),
    Case("varchar(3)", ["😀😀 "], ["abcd", "abc ", 1234]),
    Case("char(3)", ["a", "abc", Read("a  ", "a")], ["a ", "abcd", "abc "]),
    Case('"char"', ["a"], ["ab", "a ", "é"]),
    Case("name", ["n" * 63], ["n" * 64, "é" * 32]),
    Case("bytea", [BLOB, b"", Read("\\x41é", "\\x41é".encode())], ["\ud800"]),
    Case("bit(1)", [True, False], [2, "10"]),
    Case("bit(4)", ["0101", Read(5, "0101")], [16, 101, "101", "x5", -1]),
    Case("varbit(4)", ["", "001"], ["00001"]),
    *[
        Case(name, [{"a": [1, None, 2**70]}, [], "text", "[1]", 0.1, True], [float("nan"), b"a"])
        for name in ("json", "jsonb")
    ],
    Case("date", [*DAYS, "infinity", "0044-03-15 BC", "10000-01-01"], [*NOT_DAYS, "44-3-15 BC"]),
    *[
        Case(name, [*INSTANTS, MICRO, "infinity", "-infinity"], NOT_TIMES)
        for name in ("timestamp", "timestamptz")
    ],
    Case("timestamptz(3)", [NOON, "10000-01-01 00:00:00+00"], [MICRO]),
    Case(
        "time",
        ["09:30:00.123456", "24:00:00", Read("9:30 pm", "21:30:00")],
        ["09:30:00.1234567", "09:30:00+02:00", NOON, "now", "23:59:60", 930, timedelta(hours=25)],
    ),
    Case("time(0)", [Read(timedelta(hours=9), "09:00:00")], ["10:00:00.75"]),
    Case("timetz", ["09:30:00+05:30", Read("09:30Z", "09:30:00+00")], ["09:30:00", INDIA]),
    Case(
        "interval",
        [
            *(timedelta(0), -timedelta(1, 1, 1), timedelta.max, "1 year 2 mons -3 days"),
            *(Read("P1M", "1 mon"), Read("1 day -1 hour", timedelta(hours=23))),
            Read("2000000000 hours", timedelta(hours=2_000_000_000)),
        ],
        [90, "90", "{1}", "1M", "0.0000001 seconds", "soon"],
    ),
    Case("interval(0)", [timedelta(seconds=5)], [timedelta(seconds=0.5), "PT0.5S"]),
    Case("interval day", [timedelta(2), Read("1 month", "1 mon")], [timedelta(hours=5)]),
    Case("interval year", ["2 years"], ["13 months", timedelta(days=400)]),
    spelled("uuid", UUID, Read(UUID.upper(), UUID), refused=["x", 5]),
    spelled("inet", "10.0.0.1", "10.0.0.1/8", "::1", refused=["10.0.0.256"]),
    spelled("cidr", "10.0.0.0/8", refused=["10.1", "10.0.0.1/8"]),
    spelled("macaddr", Read("08-00-2B-01-02-03", "08:00:2b:01:02:03"), refused=["2026-03-01"]),
    spelled("macaddr8", "08:00:2b:01:02:03:04:05"),
    spelled("xml", "<a b='c'> é </a>", refused=["<a>"]),
    spelled("jsonpath", Read("$.a", '$."a"'), refused=["$$$"]),
    spelled("tsvector", Read("a b", "'a' 'b'"), refused=["a a", "a:99999", "'"]),
    spelled("tsquery", "'a' & 'b'", refused=["a &"]),
    spelled("point", Read("(1.50, 2)", "(1.5,2)"), refused=["(0.12345678901234567890,1)"]),
    spelled("line", "{1,2,3}"),
    spelled("lseg", "[(0,0),(1,1)]"),
    spelled("box", "(1,1),(0,0)"),
    spelled("path", "[(0,0),(1,1)]"),
    spelled("polygon", "((0,0),(1,1),(1,0))"),
    spelled("circle", "<(0,0),1>", refused=["<(0,0),-1>"]),
    Case("oid", [0, 2**32 - 1], [-1, 2**32, 1.5]),
    *[spelled(name, "5", refused=["x", "-1"]) for name in ("xid", "xid8", "cid")],
    spelled("tid", "(1,2)"),
    spelled("pg_lsn", "16/B374D848"),
    *[spelled(name, "10:20:10,14") for name in ("pg_snapshot", "txid_snapshot")],
    spelled("aclitem", "tester=r/tester", refused=["nobody=r/tester"]),
    Case("refcursor", ["a"], [b"a"]),
    *[spelled(name, "1 2", refused=["1.5"]) for name in ("int2vector", "oidvector")],
    *[
        spelled(f"reg{name}", value, refused=["absent", "-1"])
        for name, value in {
            "class": "known",
            "collation": '"C"',
            "config": "simple",
            "dictionary": "simple",
            "namespace": "public",
            "oper": "||/",
            "operator": "+(integer,integer)",
            "proc": "now",
            "procedure": "now()",
            "role": "tester",
            "type": "integer",
        }.items()
    ],
    *either_range("int4", [Read("[1, 5]", "[1,6)"), Read("(,5)", "(,5)")], ["[1.5,2]", "[2,1]"]),
    *either_range("int8", [Read("[1,5)", "[1,5)")], ["[1,x)"]),
    *either_range("num", [Read("[0.1,1e-0]", "[0.1,1]")], ["[a,b]"]),
    *either_range(
        "date",
        [Read("[2026-03-01,infinity)", "[2026-03-01,infinity)")],
        ["[2026-03-01 12:00,)", "[today,)"],
    ),
    *either_range(
        "ts", [Read("[2026-03-01T13:00+01:00,)", '["2026-03-01 12:00:00",)')], ["[now,)"]
    ),
    *either_range(
        "tstz",
        [Read("[2026-03-01T12:00Z,infinity)", '["2026-03-01 12:00:00+00",infinity)')],
        ["[2026-03-01T12:00:00.1234567Z,)"],
    ),
    Case(
        "int[]",
        [[], [1, None], [[1], [2]], Read("{1, 2}", [1, 2])],
        [[1.5], [1, [2]], [[1], [2, 3]], [[]], ["x"], [{"a": 1}], "[1]", 1],
    ),
    Case("text[]", [["a,b", '"\\', "NULL", "", None], Read([{"x": 1}], ['{"x":1}'])], [[b"a"]]),
    Case("numeric(5, 2)[]", [[Decimal("1.55")]], [[1.555], "{1.555}"]),
    Case("varchar(2)[]", [["ab"]], [["ab "], '{"ab "}']),
    Case("money[]", [[Decimal("1234.50")]], [[1.239]]),
    Case("bytea[]", [[BLOB]], [b"a"]),
    Case("boolean[]", [[True, False]], [[2]]),
    Case("jsonb[]", [[{"a": 1}, [1, 2], "x"]], [{"a": 1}]),
    Case("timestamp(0)[]", [[INDIA, "infinity"]], [[MICRO]]),
    Case("interval(0)[]", [[timedelta(1), "1 mon"]], [[timedelta(seconds=0.5)]]),
    Case("uuid[]", [[UUID]], [["x"]]),
    Case("box[]", [["(1,1),(0,0)", "(2,2),(0,0)"]], [["(1,0.12345678901234567890),(0,0)"]]),
    Case("fee", [Decimal("1.25")], [1.255, -1]),
    Case("price[]", [Read([1.25], "{1.25}")], [[1.255]]),
    Case("codes", [["ab"]], [["abc"], ["ab "]]),
    Case("mood", ["sad", Read(2, "2")], ["SAD", 1]),
    Case("mood[]", [Read(["sad"], "{sad}")], [["x"]]),
    spelled("pair", "(1.5,a)", refused=["(1.55,a)", "(1)"]),
    spelled("hstore", Read("a=>1", '"a"=>"1"'), refused=["a=>1, a=>2"]),
    Case("citext", ["Ab "], [b"a"]),
]

POINT = bytes.fromhex("00000000 01 01000000 000000000000f03f 0000000000000040")


def _shape(kind, body):
    return bytes(4) + b"\1" + kind.to_bytes(4, "little") + body


_ONE, _XY = (1).to_bytes(4, "little"), POINT[9:]
LINE = _shape(2, (2).to_bytes(4, "little") + _XY + bytes(16))
POLYGON = _shape(3, _ONE + (4).to_bytes(4, "little") + _XY + bytes(16) + bytes(8) + _XY[8:] + _XY)
SHAPES = {"POINT": POINT, "LINESTRING": LINE, "POLYGON": POLYGON}
SHAPES |= {
    f"MULTI{name}": _shape(4 + n, _ONE + data[4:]) for n, (name, data) in enumerate(SHAPES.items())
}
SHAPES |= {"GEOMETRY": POINT, "GEOMETRYCOLLECTION": _shape(7, _ONE + POINT[4:])}

_SIZES = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32, "BIGINT": 64}
MYSQL = [
    *[whole(name, bits) for name, bits in _SIZES.items()],
    *[whole(f"{name} UNSIGNED", bits, signed=False) for name, bits in _SIZES.items()],
    Case("BIGINT ZEROFILL", [2**64 - 1, 5], [-1]),
    Case("BOOLEAN", [True, False], ["yes", 0.5]),
    Case("BIT(1)", [True, False], [2, "yes"]),
    Case("BIT(8)", [5, 255, Read("5", 5)], [256, -1, "101", 1.5, "a"]),
    Case("BIT(64)", [2**64 - 1], [2**64]),
    Case("YEAR", [1901, 2155, 0], [26, "26", 1900, 2026.5, DAY]),
    Case("DECIMAL(5, 2)", [Decimal("-999.99")], [1.555, 1000, Decimal("1e999999"), *NOT_NUMBERS]),
    Case("DECIMAL(65, 30)", [Decimal(f"{'9' * 35}.{'9' * 30}")], [Decimal("1e-31"), 10**35]),
    Case("DECIMAL(5) UNSIGNED", [5], [5.5, -1, Decimal("NaN")]),
    Case("FLOAT", [0.1, 123456], [0.12345679, 1234567, 1e39, 1e-50, float("inf")]),
    Case("FLOAT(5, 2)", [1.25], [1.255, 1000]),
    Case("DOUBLE", [0.1 + 0.2, 2**53, 1e308], [2**53 + 1, float("nan"), *NOT_NUMBERS]),
    Case("DOUBLE(5, 2)", [1.25], [1.255]),
    Case("CHAR(3)", ["a", "😀😀😀"], ["a ", "abcd"]),
    Case("VARCHAR(3)", ["a ", "a\0"], ["abc ", b"a"]),
    Case("VARCHAR(3) CHARSET latin1", ["é€"], ["😀", "Ж"]),
    Case("VARCHAR(3) CHARSET utf8mb3", ["Ж"], ["😀"]),
    Case("TINYTEXT", ["a" * 255, "é" * 127 + " "], ["é" * 128, "é" * 127 + "  ", "a" * 255 + "\n"]),
    *[Case(name, TEXTS, ["\ud800", b"a"]) for name in ("TEXT", "MEDIUMTEXT", "LONGTEXT")],
    Case("BINARY(2)", [b"\0\0", Read("é", "é".encode())], [b"a", b"abc"]),
    Case("VARBINARY(2)", [b"", b"\xff "], [b"ab "]),
    Case("TINYBLOB", [BLOB[1:]], [BLOB]),
    *[Case(name, [BLOB, b""], ["\ud800"]) for name in ("BLOB", "MEDIUMBLOB", "LONGBLOB")],
    Case(r"ENUM('1', '3', 'a', 'b''\\,')", ["a", Read(3, "3"), "b'\\,"], [2, "2", "A", "a ", ""]),
    Case("SET('1', 'a', 'b')", ["", "a,b", Read(["b", 1], "1,b")], [2, "A", "a,a", "c", "a,"]),
    Case("JSON", [Read({"a": [1]}, '{"a":[1]}'), "[1]"], ["text"]),
    Case("DATE", DAYS, [*NOT_DAYS, "0000-00-00"]),
    Case("DATETIME", INSTANTS, [MICRO, *NOT_TIMES, "0000-00-00 00:00:00"]),
    Case("DATETIME(6)", [MICRO], NOT_TIMES),
    Case("TIMESTAMP(3) NULL", INSTANTS, [MICRO, "1969-01-01T00:00:00Z"]),
    Case("TIMESTAMP NOT NULL DEFAULT now()", [NOON], [None]),
    Case(
        "TIME",
        [
            timedelta(hours=-838),
            Read("9:30", timedelta(hours=9.5)),
            Read("PT1H", timedelta(0, 3600)),
        ],
        ["10:00:00.75", timedelta(seconds=0.5), timedelta(hours=839), 100, "100", NOON, "9:30+02"],
    ),
    Case("TIME(6)", [-timedelta(microseconds=1)], ["00:00:00.0000001"]),
    spelled("UUID", UUID, refused=["x", 5]),
    spelled("INET4", "10.0.0.1", refused=["::1"]),
    spelled("INET6", "::1", refused=["x"]),
    *[Case(name, [data], ["POINT(1 2)", b"x", 1]) for name, data in SHAPES.items()],
]

_ANYTHING = [1, 0.1, 2**63 - 1, "text", BLOB, Read(INDIA, INDIA.isoformat()), Read([1], "[1]")]
SQLITE = [
    *[Case(name, [*_ANYTHING, "007", "7"], [float("nan"), "\ud800"]) for name in ("", "BLOB")],
    *[
        Case(name, [*_ANYTHING, Read("7", 7)], ["007", " 7", "1.", 2**70 + 1, float("nan")])
        for name in (
            *("INT", "INTEGER", "UNSIGNED BIG INT", "FLOATING POINT", "NUMERIC", "DECIMAL(5, 2)"),
            *("BOOLEAN", "DATE", "DATETIME", "JSON", "UUID", "STRING", "ANY"),
        )
    ],
    *[
        Case(name, [0.1, 2**53, "text", BLOB], [2**53 + 1, "007", float("nan")])
        for name in ("REAL", "FLOAT", "DOUBLE PRECISION")
    ],
    *[
        Case(name, [*TEXTS, "007", BLOB, Read(0.1 + 0.2, "0.30000000000000004")], ["\ud800"])
        for name in ("TEXT", "VARCHAR(2)", "NATIVE CHARACTER(2)", "CLOB")
    ],
]
SQLITE_STRICT = [
    Case("ANY", [*_ANYTHING, "007", "7"], [float("nan")]),
    *[Case(name, [1, Read("7", 7)], [1.5, "text", "007", b"1"]) for name in ("INT", "INTEGER")],
    Case("REAL", [0.1, 1], [2**53 + 1, "text"]),
    Case("TEXT", TEXTS, [BLOB]),
    Case("BLOB", [BLOB], [1, "text"]),
]
