import csv
import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowkit_units.files.reading.cells import Cells
from flowkit_units.files.writing import encoders
from flowkit_units.files.writing.encoder_choice import encoder_for
from tests.units.files.helpers import read, write

CLEAN = [{"name": "Lee, Jo", "qty": "3"}, {"name": "Åsa", "qty": "12"}]


@pytest.mark.parametrize(
    "content",
    [
        'name,qty\n"Lee, Jo",3\nÅsa,12',
        '\ufeff"name","qty"\r\n"Lee, Jo","3"\r\n"Åsa","12"\r\n',
        'name,qty\r"Lee, Jo",3\rÅsa,12\r',
        "name;qty\nLee, Jo;3\nÅsa;12\n",
        "name\tqty\nLee, Jo\t3\nÅsa\t12\n",
        "sep=:\nname:qty\nLee, Jo:3\nÅsa:12\n",
        'name, qty\n"Lee, Jo", 3\nÅsa, 12\n',
        '\n,\nname,qty\n\n"Lee, Jo",3\n,\n  \nÅsa,12\n,\n',
        'name,qty,,\n"Lee, Jo",3,,\nÅsa,12,,\n',
        ',name,qty\n,"Lee, Jo",3\n,Åsa,12\n',
        'Stock\nname,qty\n"Lee, Jo",3\nÅsa,12\n',
        "Stock, March;\nAll sites;\n;\nname;qty\nLee, Jo;3\nÅsa;12\n",
        'name,qty\n"Lee, Jo",3\nname,qty\nÅsa,12\n',
    ],
)
def test_it_reads_as_spreadsheets_save_it(tmp_path, content):
    assert read(tmp_path / "a.csv", content)[:2] == (CLEAN, [])


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_lines_that_end_in_carriage_returns_alone_are_not_one_long_line(tmp_path, name):
    lines = ["line", *map(str, range(30_000)), "x" * 2000, "last"]
    rows, [error], _ = read(tmp_path / name, "\r".join(lines), {"line_bytes": 1000})
    assert [row["line"] for row in rows] == [*lines[name == "a.csv" : -2], "last"]
    assert error["line"] == 30_002


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.text("-.0159", max_size=5) | st.sampled_from(["1_0", "1e3", "1,5", "9" * 400])),
    st.sampled_from(["int", "float", "decimal"]),
    st.sampled_from([None, ".", ","]),
    st.sampled_from(",;"),
)
def test_a_column_reads_as_its_cells_do_one_by_one(column, kind, mark, delimiter):
    cells = Cells(UTC, mark, delimiter)
    values, faults = cells.column(kind, column)
    for cell, value in zip(column, values, strict=True):
        try:
            alone = repr(cells.reader(kind)(cell))
        except ValueError as error:
            alone = str(error)
        assert faults.get(cell, repr(value)) == alone


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (b"x", "the row has 1 cell, and the header has 2"),
        (b"x,y,z", "the row has 3 cells"),
        (b'"x"y,1', "not valid CSV"),
        (b'x,"y', "never closed"),
        (b"\xe9,1", '"encoding"'),
        (b"x," + b"y" * 2000, "limits.line_bytes"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("rows_after", [1, 40_000])
def test_a_bad_row_fails_alone(tmp_path, bad, complaint, rows_after):
    content = b'a,b\n1,"2\n"\n' + bad + b"\n" + b"3,4\n" * rows_after
    rows, [error], _ = read(tmp_path / "a.csv", content, {"line_bytes": 1000})
    assert rows == [{"a": "1", "b": "2\n"}] + [{"a": "3", "b": "4"}] * rows_after
    assert error["line"] == 4
    assert complaint in error["error"]


@pytest.mark.parametrize(
    ("content", "settings", "complaint"),
    [
        ("name\nSmith, Jo\nDoe, Al\n", {}, '"header_line"'),
        ("a,b\n1,2\n".encode("utf-16"), {}, '"encoding"'),
        ("price\n1\n", {"types": {"prize": "int"}}, 'Did you mean "price"?'),
        ("a,b\n1,2\n", {"header_line": 9}, "there is no header"),
    ],
)
def test_a_doubtful_header_is_refused_with_the_cause(tmp_path, content, settings, complaint):
    rows, [error], ends = read(tmp_path / "a.csv", content, **settings)
    assert rows == ends == []
    assert complaint in error["error"]


def test_settings_settle_the_layout(tmp_path):
    rows, errors, _ = read(tmp_path / "a.csv", "x:y\na:b\nc,d:e,f\n", delimiter=":", header_line=2)
    assert (rows, errors) == ([{"a": "c,d", "b": "e,f"}], [])


def test_one_column_may_hold_a_semicolon(tmp_path):
    assert read(tmp_path / "a.csv", "a\nx;y\nz\nw\n")[0] == [{"a": "x;y"}, {"a": "z"}, {"a": "w"}]


@pytest.mark.parametrize(
    ("kind", "cell", "value"),
    [
        ("int", " -12 ", -12),
        ("int", "12.0", 12),
        ("int", "1,234,567", 1234567),
        ("int", "", None),
        ("int", "1.5", "not a whole number"),
        ("int", "1_0", "not a number"),
        ("float", "1,5", 1.5),
        ("float", "0,125", 0.125),
        ("float", "1.234,5", 1234.5),
        ("float", "1 234.5", 1234.5),
        ("float", "1.5E+3", 1500.0),
        ("float", "1.234", "two ways"),
        ("float", "1e-400", "too small"),
        ("float", "NaN", "not a number"),
        ("decimal", "0,10", Decimal("0.10")),
        ("bool", "TRUE", True),
        ("bool", "maybe", "neither true nor false"),
        ("date", "2026-03-14", date(2026, 3, 14)),
        ("date", "46095", "count of days"),
        ("date", "03/04/2026", "ambiguous"),
        ("datetime", "2026-03-14 09:30", datetime(2026, 3, 14, 9, 30, tzinfo=UTC)),
        ("duration", "90s", timedelta(seconds=90)),
        ("json", "[1]", [1]),
    ],
)
def test_types(tmp_path, kind, cell, value):
    rows, errors, _ = read(tmp_path / "a.csv", f"id;V\n1;{cell}\n", types={"v": kind})
    if isinstance(value, str):
        assert value in errors[0]["error"]
    else:
        assert repr(rows) == repr([{"id": "1", "v": value}])


@pytest.mark.parametrize(("mark", "value"), [(",", 1234), (".", 1.234)])
def test_the_decimal_mark_settles_a_number(tmp_path, mark, value):
    rows = read(tmp_path / "a.csv", "a;b\n1.234;\n", types={"a": "float"}, decimal_mark=mark)[0]
    assert rows == [{"a": value, "b": ""}]


def test_no_cell_or_header_is_a_formula(tmp_path):
    values = ["=1+1", "@x", "-5", "+1.5", "-x", "\tx", -3, None, True, [1]]
    write(tmp_path, [{"=a": value, "b": 1} for value in values], path="a.csv")
    cells = [line.split(",")[0] for line in (tmp_path / "a.csv").read_text().splitlines()]
    assert cells == ["'=a", "'=1+1", "'@x", "-5", "+1.5", "'-x", "'\tx", "-3", "", "true", "[1]"]
    assert write(tmp_path, [{"=a": 1}], path="a.csv") == []


def test_a_field_with_no_column_fails_its_event(tmp_path):
    [error] = write(tmp_path, [{"a": 1, "b": 2}, {"a": 3, "c": 4}, {"b": 5}], path="a.csv")
    assert 'no column for "c"' in error["error"]
    assert (tmp_path / "a.csv").read_bytes() == b"a,b\r\n1,2\r\n,5\r\n"


def test_columns_choose_fields_and_name_the_others(tmp_path, caplog):
    assert write(tmp_path, [{"a": 1, "b": 2, "c": 3}] * 2, path="a.tsv", columns=["b", "a"]) == []
    assert (tmp_path / "a.tsv").read_text() == "b\ta\n2\t1\n2\t1\n"
    assert caplog.text.count("'c' has no column") == 1


def test_an_existing_file_keeps_its_header_and_punctuation(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"\xef\xbb\xbfb;a\n1;2")
    write(tmp_path, [{"a": "x\ry", "b": 3}], path="a.csv")
    assert (tmp_path / "a.csv").read_bytes() == b'\xef\xbb\xbfb;a\n1;2\n3;"x\ry"\n'


_CELLS = st.text(' ,;|"\r\né1x', max_size=5)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.fixed_dictionaries({"a": _CELLS.map("x".__add__), "b": _CELLS.map("y".__add__)}))
)
def test_what_is_written_reads_back(tmp_path_factory, events):
    folder = tmp_path_factory.mktemp("round")
    write(folder, events, path="a.csv", mode="replace")
    assert read(folder / "a.csv")[:2] == (events, [])


CELLS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.dates()
TEXTS = st.text(st.sampled_from('a1,;"=-@ \t\r\n\0é'), max_size=4)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, TEXTS, CELLS | TEXTS), min_size=1, max_size=4), st.integers(1, 3))
def test_whole_columns_are_written_as_each_cell_would_be(rows, width):
    events = [dict(zip("abc"[:width], row, strict=False)) for row in rows]
    text = encoder_for("a.csv", None).encode(events).decode()
    cells = [[encoders._cell(value) for value in row[:width]] for row in rows]
    assert list(csv.reader(io.StringIO(text, newline=""), strict=True)) == cells


def test_numbers_with_an_exponent_or_without_end(tmp_path):
    text = f"n\n2.025E+03\n-{'7' * 1_000_000}\n"
    rows, (error,), _ = read(tmp_path / "a.csv", text, types={"n": "int"})
    assert rows == [{"n": 2025}]
    assert "over 4,000 digits" in error["error"]


@pytest.mark.parametrize("limit", [700_000, 9_000_000])
def test_the_many_rows_after_a_quote_that_is_never_closed(tmp_path, limit):
    text = 'a,b\n0,"\n' + "".join(f'{n},""\n' for n in range(120_000)) + "ragged\n"
    rows, errors, _ = read(tmp_path / "a.csv", text, limits={"line_bytes": limit})
    assert rows == [{"a": str(n), "b": ""} for n in range(120_000)]
    assert [error["line"] for error in errors] == [2, 120_003]


def test_formulas_can_be_left_as_they_are(tmp_path):
    events = [{"=a": "+00 600 000", "b": None}, {"=a": -1, "b": "@x"}]
    for _ in range(2):
        assert write(tmp_path, events, path="a.csv", escape_formulas=False) == []
    assert (tmp_path / "a.csv").read_text() == "=a,b\n" + "+00 600 000,\n-1,@x\n" * 2
