"""Values keep their types through Parquet, and one that does not fit fails alone."""

import functools
import itertools
import os
import sys
import tempfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import duckdb
import hypothesis
import pendulum
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import strategies as st

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Lookup, Sink, Source
from tests.parts import collect
from tests.units.files.helpers import flow_in, names_in, numbered, read, write
from tests.units.files.lakes import on_disk

NOON = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)
FULL = {
    "id": 2**62,
    "price": Decimal("12345678901234567890.12"),
    "ratio": 0.1,
    "ok": True,
    "name": "Zoë",
    "at": NOON.astimezone(ZoneInfo("Asia/Tokyo")),
    "local": datetime(2026, 3, 29, 2, 30),
    "day": date(1, 1, 1),
    "took": timedelta(days=-1, microseconds=1),
    "tags": ["a", None],
    "order": {"lines": [{"sku": "x", "paid": Decimal("0.5"), "at": NOON}], "note": None},
}
EMPTY = dict.fromkeys(FULL)
SPARSE = EMPTY | {"tags": [], "order": {"lines": [None], "note": "late"}}


def written(folder, *batches, **settings):
    errors = write(folder, *batches, path="a.parquet", mode="replace", **settings)
    return read(folder / "a.parquet")[0], errors


@pytest.mark.parametrize("batches", [[[FULL, EMPTY, SPARSE]], [[EMPTY], [FULL], [SPARSE]]])
@pytest.mark.parametrize("durable", [False, True])
def test_every_type_reads_back(tmp_path, batches, durable):
    state = tmp_path / "state.db" if durable else None
    assert not write(tmp_path, *batches, path="out/a.parquet", state=state)
    rows, lake = [row for batch in batches for row in batch], on_disk(tmp_path / "out")
    assert lake.names() == ["a-00001.parquet"]
    assert read(tmp_path / "out/a-00001.parquet")[0] == lake.rows() == rows
    assert [kind for _, kind, *_ in lake.query("DESCRIBE rows")] == [
        *("BIGINT", "DECIMAL(38,9)", "DOUBLE", "BOOLEAN", "VARCHAR", "TIMESTAMP WITH TIME ZONE"),
        *("TIMESTAMP", "DATE", "BIGINT", "VARCHAR[]"),
        'STRUCT(lines STRUCT(sku VARCHAR, paid DECIMAL(38,9), "at" TIMESTAMP WITH TIME ZONE)[], '
        "note VARCHAR)",
    ]


@pytest.mark.parametrize(
    ("first", "misfit"),
    [
        (1, "1"),
        (1, True),
        (True, 1),
        (1.5, "x"),
        (0.5, 2**53 + 1),
        ("a", 1),
        ("a", b"a"),
        ("a", "\ud800"),
        (b"a", "a"),
        (Decimal(1), Decimal("NaN")),
        (Decimal(10**25), Decimal("1e-20")),
        (1, 10**40),
        (Decimal(1), Decimal("1e-100")),
        (Decimal(1), Decimal("1." + "0" * 60 + "1")),
        (NOON, NOON.replace(tzinfo=None)),
        (NOON.replace(tzinfo=None), NOON),
        (NOON, 5),
        (NOON, NOON.date()),
        (NOON.date(), NOON),
        (["a"], "ab"),
        ([1], [1, "a"]),
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"a": 1}, [1]),
        ([{"a": 1}], [{"b": 1}]),
    ],
    ids=ascii,
)
@pytest.mark.parametrize("together", [False, True])
def test_a_value_that_does_not_fit_fails_alone(tmp_path, first, misfit, together):
    events = [{"v": first}, {"v": misfit}, {"v": first}]
    rows, [error] = written(tmp_path, *([events] if together else [[x] for x in events]))
    assert rows == [{"v": first}] * 2
    assert error["error"].startswith('"v')
    assert '"types"' in error["error"]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2.5, 3], "double"),
        ([1, Decimal("2.5"), 0.25], "decimal128(38, 9)"),
        ([2**60 + 1, 0.5], "decimal128(38, 9)"),
        ([1, 2**70], "decimal128(38, 9)"),
        ([Decimal(5), Decimal(1) / 3], "decimal128(38, 28)"),
        ([[], [None], [1], [2.5]], "list<element: double>"),
        ([None, {}, {"any": [1, "a"]}], "extension<arrow.json>"),
    ],
)
@pytest.mark.parametrize("together", [False, True])
def test_a_type_widens_until_the_file_is_written(tmp_path, values, kind, together):
    events = [{"v": value} for value in values]
    assert written(tmp_path, *([events] if together else [[x] for x in events])) == (events, [])
    assert str(pq.read_schema(tmp_path / "a.parquet").field("v").type) == kind


NUMBERS = st.one_of(
    st.integers(-(2**70), 2**70),
    st.floats(allow_nan=False),
    st.decimals(allow_nan=False, allow_infinity=False),
    st.sampled_from([1, 0.5, Decimal(1) / 3]),
)
SCALARS = st.none() | NUMBERS | st.sampled_from(["", True, NOON, NOON.date(), b"\xff"])
SHAPES = [
    lambda x: x,
    lambda x: x and {"a": x, "b": [None]},
    lambda x: x and [[x], None, []],
    lambda x: [x, None],
    lambda x: {"a": [x], "b": None},
    lambda x: [{"a": x}],
]


@hypothesis.given(
    st.lists(st.lists(SCALARS, min_size=1, max_size=3), min_size=1, max_size=4), st.data()
)
@hypothesis.settings(max_examples=int(os.environ.get("FLOWKIT_PARQUET_EXAMPLES", 40)))
def test_a_value_is_kept_or_fails_whatever_came_before(batches, data):
    shape, count = data.draw(st.sampled_from(SHAPES)), itertools.count()
    batches = [[{"n": next(count), "v": shape(x)} for x in batch] for batch in batches]
    with tempfile.TemporaryDirectory() as folder:
        rows, errors = written(Path(folder), *batches)
    failed = {error["n"] for error in errors}
    kept = [event for batch in batches for event in batch if event["n"] not in failed]
    assert is_same(rows, kept)


def is_same(a, b):
    if isinstance(a, dict):
        return list(a) == list(b) and is_same(list(a.values()), list(b.values()))
    if isinstance(a, list):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, float) != isinstance(b, float):  # these meet by the float's shortest spelling
        return a == b or Decimal(str(a)) == Decimal(str(b))
    return a == b and isinstance(a, bool) == isinstance(b, bool)


@pytest.mark.parametrize("depth", [40, 41])
@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"a": x}], ids=["lists", "objects"])
def test_a_deep_value_is_kept_or_fails(tmp_path, wrap, depth):
    event = {"": 1, "a\0b": functools.reduce(lambda x, _: wrap(x), range(depth), 1)}
    rows, errors = written(tmp_path, [event])
    assert (rows, len(errors)) == (([event], 0) if depth == 40 else ([], 1))


def test_a_later_run_goes_on_with_nested_and_declared_types(tmp_path):
    settings = {"path": "out/a.parquet", "types": {"tags": "list[int]", "any": "json"}}
    event = FULL | {"tags": ["1"], "any": [1, "a"], "at": pendulum.instance(NOON)}
    assert not write(tmp_path, [event], **settings) + write(tmp_path, [event], **settings)
    assert read(tmp_path / "out/*")[0] == [event | {"tags": [1]}] * 2


def test_a_new_field_fails_until_it_has_a_type(tmp_path):
    state, events = tmp_path / "state.db", [{"n": 1}, {"n": 2, "coupon": "x"}, {}]
    [error] = write(tmp_path, events, path="out/a.parquet", state=state)
    assert 'no column for "coupon"' in error["error"]
    assert not write(tmp_path, events[1:2], path="out/a.parquet", types={"coupon": "str"})
    lake = on_disk(tmp_path / "out")
    assert lake.rows("a-00001.parquet") == [{"n": 1}, {"n": None}]
    assert lake.rows("a-00002.parquet") == [events[1]]


def test_columns_choose_the_fields(tmp_path, caplog):
    assert written(tmp_path, [{"a": 1, "b": 2, "c": 3}], columns=["c", "a"])[0] == [
        {"c": 3, "a": 1}
    ]
    assert "'b' has no column" in caplog.text


def test_types_convert_what_spells_a_value(tmp_path):
    types = {"n": "int", "at": "datetime", "day": "date", "total": "decimal(6,2)"}
    types |= {"took": "duration", "id": "str", "any": "json", "sizes": "list[float]"}
    event = {"n": "7", "at": NOON.isoformat(), "day": "2026-03-01", "total": 1.5, "took": "90s"}
    event |= {"id": 7, "any": {"a": [1, "b"]}, "sizes": [1]}
    bad = [event | {"total": 1.555}, event | {"n": 1.5}, event | {"at": "soon"}]
    [row], errors = written(tmp_path, [*bad, event], types=types)
    assert row == event | {
        "n": 7,
        "at": NOON,
        "day": NOON.date(),
        "took": timedelta(seconds=90),
        "id": "7",
    }
    assert str(row["total"]) == "1.50"
    assert [error["error"].split()[0] for error in errors] == ['"total"', '"n"', '"at"']


def test_a_column_of_nulls_is_named_unless_it_has_a_type(tmp_path, caplog):
    rows, errors = written(tmp_path, [{"a": None, "b": None}], types={"b": "date"})
    assert (rows, errors) == ([{"a": None, "b": None}], [])
    assert '"a" has been null in every row' in caplog.text
    assert '"b"' not in caplog.text
    assert pq.read_schema(tmp_path / "a.parquet").field("b").type == pa.date32()


def test_files_that_disagree_on_a_number_are_named(tmp_path, caplog):
    events = [{"day": 1, "order": {"total": 10}}, {"day": 2, "order": {"total": 10.5}}]
    assert not write(tmp_path, events, path="{{ day }}.parquet", mode="replace")
    assert '"order.total" is float in 2.parquet, and int in 1.parquet' in caplog.text


def test_a_file_that_is_emptied_keeps_its_columns(tmp_path):
    written(tmp_path, [{"n": 1}])
    written(tmp_path)
    assert on_disk(tmp_path).query("SELECT count(n) FROM rows") == [(0,)]


@pytest.mark.parametrize(
    ("unit", "setting"),
    [
        (Sink(path="a.parquet.gz"), "path"),
        (Sink(format="parquet"), "path"),
        (Sink(path="a.parquet", format="jsonl"), "path"),
        (Sink(path="a.csv", format="parquet"), "path"),
        (Sink(path="a.csv", types={"a": "int"}), "types"),
        (Sink(path="a.parquet", types={"a": "decimal(50,2)"}), "types.a"),
        (Sink(path="a.parquet", types={"a": "int"}, columns=["b"]), "types.a"),
        (Source(path="a.parquet", follow=True), "follow"),
    ],
)
def test_load_problems(tmp_path, unit, setting):
    with pytest.raises(FlowError) as caught:
        flow_in(tmp_path, It=unit).check()
    assert [problem.where for problem in caught.value.problems] == [f"It.{setting}"]


@pytest.mark.parametrize(
    ("module", "path", "extra"), [("pyarrow", "a.parquet", "parquet"), ("s3fs", "s3://b/a", "s3")]
)
@pytest.mark.parametrize("unit", [Source, Sink])
def test_a_missing_extra_is_a_load_problem(tmp_path, monkeypatch, unit, module, path, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FlowError, match=f'"{extra}" extra'):
        flow_in(tmp_path, It=unit(path=path)).check()


# Reading


def test_what_other_programs_write_becomes_plain_values(tmp_path):
    madrid, uuid = NOON.astimezone(ZoneInfo("Europe/Madrid")), UUID(int=7)
    columns = {
        "small": pa.array([1, None], pa.uint8()),
        "label": pa.array(["a", None]).dictionary_encode(),
        "zoned": pa.array([madrid, None], pa.timestamp("ns", "Europe/Madrid")),
        "fine": pa.array([1, 1000], pa.timestamp("ns", "UTC")),
        "clock": pa.array([time(9, 30), None]),
        "uuid": pa.array([uuid.bytes, None], pa.uuid()),
        "map": pa.array([[(1, date(2026, 1, 1))], None], pa.map_(pa.int8(), pa.date32())),
        "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
        "raw": pa.array([b"\xff", None], pa.large_binary()),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    [first, second], errors, _ = read(tmp_path / "a.parquet")
    assert first == {
        "small": 1,
        "label": "a",
        "zoned": madrid,
        "fine": "1970-01-01T00:00:00.000000001Z",
        "clock": "09:30:00",
        "uuid": str(uuid),
        "map": {"1": date(2026, 1, 1)},
        "pair": [1, 2],
        "raw": b"\xff",
    }
    assert (first["zoned"].hour, errors) == (13, [])
    fine = datetime(1970, 1, 1, 0, 0, 0, 1, UTC)
    assert second == dict.fromkeys(first) | {"fine": fine, "pair": [3, 4]}


def test_a_row_with_a_time_that_python_lacks_fails_alone(tmp_path):
    rows = "VALUES (1, DATE '2026-01-01'), (2, DATE '12026-01-01'), (3, NULL)"
    duckdb.sql(f"FROM ({rows}) t(n, day)").write_parquet(str(tmp_path / "a.parquet"))
    good, [error], _ = read(tmp_path / "a.parquet")
    assert [row["n"] for row in good] == [1, 3]
    assert error["line"] == 2
    assert "12026" in error["text"]


@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-100], lambda x: b"", lambda x: b"a,b\n", lambda x: x[:900] + b"!" + x[901:]],
    ids=["cut", "empty", "text", "flipped"],
)
def test_a_damaged_file_fails_and_the_next_is_read(tmp_path, damage):
    written(tmp_path, numbered(0, 1000))
    data = (tmp_path / "a.parquet").read_bytes()
    (tmp_path / "b.parquet").write_bytes(data)
    (tmp_path / "a.parquet").write_bytes(damage(data))
    rows, [error], [end] = read(tmp_path / "*.parquet")
    assert (rows, end["rows"], error["file"]) == (numbered(0, 1000), 1000, "a.parquet")
    assert "cut short, damaged or not Parquet" in error["error"]


@pytest.mark.parametrize("is_changed", [False, True])
def test_reading_resumes_at_the_next_row(tmp_path, is_changed):
    def save(start):
        table = pa.table({"n": range(start, start + 30_000)})
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=7000)

    save(0)
    flow = flow_in(tmp_path, In=Source(path="a.parquet"))
    rows = collect(flow, "In.out")
    stopping = flow.observe("In.out").subscribe(lambda row: row["n"] == 8000 and flow.stop())
    assert not flow.run(state=tmp_path / "state.db").finished
    stopping.dispose()
    before, rest = len(rows), collect(flow, "In.out")
    save(is_changed)
    errors = flow.run(state=tmp_path / "state.db").dead_letters
    assert rows + rest == numbered(0, before if is_changed else 30_000)
    assert ["was changed" in error["error"] for error in errors] == [True] * is_changed


def test_a_lookup_matches_typed_keys(tmp_path):
    written(tmp_path, [{"id": 7, "price": Decimal("1.5")}])
    with Bench(Lookup(key="id", path=str(tmp_path / "a.parquet"))) as bench:
        bench.send("in", {"id": 7}, {"id": "7"})
        assert bench.take("out") == [{"id": 7, "price": Decimal("1.5")}]
    assert names_in(tmp_path) == ["a.parquet"]
