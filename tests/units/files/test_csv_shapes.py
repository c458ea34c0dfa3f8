"""CSV as people have it: each file gives its rows, or a message that names the way out."""

import csv
import io
import re
from decimal import Decimal

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from flowkit import FlowError
from flowkit.testing import Bench
from flowkit_units import Lookup, Source
from tests.parts import collect
from tests.units.files.helpers import append, flow_in, read, write

TABLE = "day,text,sum\n2026-03-01,Bakery,4.50\n2026-03-02,Rent,800\n"
ROWS = list(csv.DictReader(io.StringIO(TABLE)))
PREAMBLES = [
    "# meter 2, north site, roof\n",
    '# a 12" pipe, "north\n#\n\n# one; two; three\n',
    "#Version: 1.0\n#Site,north,roof\n",
    "#meter,north,roof\n",
    "// exported, by hand, today\n",
    "# note\n" * 300,
    "format=2\n",
    "Statement for March\nAll accounts\n",
    'Account:,Main\nOpening:,"1,200.00"\nClosing:,"1,100.00"\nCurrency:,EUR\n',
    "Account:,Main,\nCurrency:,EUR,\n,,\n",
    "Account,Main\n\n",
    "sep=,\n# exported, by hand, today\nStatement\n\n",
]


@pytest.mark.parametrize("preamble", PREAMBLES, ids=range(len(PREAMBLES)))
@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_is_above_the_header_is_skipped(tmp_path, preamble, delimiter):
    preamble = preamble if preamble[0] in "#/" else preamble.replace(",", delimiter)
    assert read(tmp_path / "a.csv", preamble + TABLE.replace(",", delimiter))[:2] == (ROWS, [])


@pytest.mark.parametrize("preamble", PREAMBLES, ids=range(len(PREAMBLES)))
def test_a_followed_file_reads_the_same_however_slowly_it_is_written(tmp_path, preamble):
    rows = []
    for line in (preamble[-200:].removeprefix("ote\n") + TABLE).splitlines(keepends=True):
        append(tmp_path / "a.csv", line)
        flow = flow_in(tmp_path, In=Source(path="a.csv", follow=True))
        seen = collect(flow, "In.out")
        assert flow.run(state=tmp_path / "state.db", due=True).dead_letters == []
        rows += seen
    assert rows == ROWS


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("Account,Main\nOpening,12\nClosing,11\nLimit,5\n\n" + TABLE, 6),
        ("Account,Main\nOpening,12\nClosing,11\n" + TABLE, 4),
        ("Account,Main,\nOpening,12,\nClosing,11,\n" + TABLE, 4),
        ("Account,Main\nOpening,12\n\nday,sum\n2026-03-01,4\n2026-03-02,5\n", 4),
        ("Tags\nred|blue\ngreen|7\nx|y\n", 2),
        ("sizes\nS;M\n38;40\n", 2),
        ("Exported,2026-03-01\nname,n\na,1\nb,2\n", 2),
        ("% meter, north\nname,n\na,1\nb,2\n", 2),
        ("time,heat\ns,degC\n1,20\n2,21\n", 2),
        ("item,price\nname,$\na,20\nb,21\n", 2),
        ("# staff, by site\nname,site\nJo,Oslo\n", 2),
    ],
)
def test_where_two_lines_could_be_the_header_both_are_named(tmp_path, content, line):
    rows, [error], _ = read(tmp_path / "a.csv", content)
    assert rows == []
    assert f'line 1 or line {line} could be the header. Set "header_line"' in error["error"]
    rows, errors, _ = read(tmp_path / "a.csv", header_line=line)
    assert (len(rows), errors) == (content.count("\n") - line, [])


@pytest.mark.parametrize(
    "content",
    [
        "#,name\n1,Jo\n",
        "#id,name\nA,Jo\nB,Al\n",
        "#colour,name\n#fff,white\n#000,black\n",
        "# of items,price\n3,4.5\n",
        "Name:,Sum:\nJo,1\n",
        "region,2024,2025\nNorth,12,14\n",
        "2024,2025\n12,14\n",
        "region,2026-01,2026-02\nNorth,12,14\n",
        "id,1,2\n7,12,14\n",
        "name,sum\nJo,1\n\nAl,unknown\nBo,3\n",
        "name,sum\n\nAl,unknown\n\nBo,3\n\nJo,4\n",
        "name,sum\nAl,unknown\nBo,3\nJo,4\n",
        "metric,value\ntotal,5\nTotal,unknown\n",
    ],
)
def test_an_unusual_first_line_is_still_the_header(tmp_path, content):
    assert read(tmp_path / "a.csv", content)[:2] == ([*csv.DictReader(io.StringIO(content))], [])


@pytest.mark.parametrize(
    "content",
    [
        "2026-03-01,Bakery,4.50\n2026-03-02,Rent,800\n",
        "2026-03-01,Bakery,4.50\n",
        '"01/03/2026","Bakery","-4.50"\n"02/03/2026","Rent","-800"\n',
        "Jo;n/a;1,5\nAl;7;2,5\n",
        "Jo\tjo@example.org\tOslo\nAl\tal@example.org\tRome\n",
        "A-1,Nails,true\nA-2,Screws,false\n",
        "Jo,1984,Oslo\nAl,1990,Rome\n",
    ],
)
def test_a_file_without_a_header_needs_columns(tmp_path, content):
    rows, [error], _ = read(tmp_path / "a.csv", content)
    assert rows == []
    assert 'line 1 looks like data, not like a header. Name the columns in "co' in error["error"]
    rows, errors, _ = read(tmp_path / "a.csv", columns=["a", "b", "c"])
    delimiter = next(each for each in "\t;," if each in content)
    assert rows == list(csv.DictReader(io.StringIO(content), "abc", delimiter=delimiter))
    assert errors == []


def test_columns_with_comments_a_header_or_a_ragged_row(tmp_path):
    given = {"columns": ["id", "item"], "types": {"id": "int"}}
    rows, [error], _ = read(tmp_path / "a.csv", "# stock, March\nID,Item\n1,a\n2\n", **given)
    assert (rows, error["line"]) == ([{"id": 1, "item": "a"}], 4)
    renamed = read(tmp_path / "a.csv", "Nr.,Artikel\n1,a\nNr.,Artikel\n", header_line=1, **given)
    assert renamed[:2] == (rows, [])
    [error] = read(tmp_path / "a.csv", "x,y,z\n1,a,b\n", header_line=1, **given)[1]
    assert '"columns" has 2 names, and the header has 3' in error["error"]


def test_a_lookup_takes_columns_too(tmp_path):
    (tmp_path / "a.csv").write_text("1,nails\n2,screws\n")
    bench = Bench(Lookup(key="id", path=str(tmp_path / "a.csv"), columns=["id", "item"]))
    bench.send("in", {"id": 1})
    assert bench.take("out") == [{"id": 1, "item": "nails"}]


def test_repeated_names_are_numbered_for_reading_and_appending(tmp_path):
    (tmp_path / "a.csv").write_text("a,a,a_2,,column_4,a\n1,2,3,4,5,6\n")
    row = dict(zip(["a", "a_3", "a_2", "column_4_2", "column_4", "a_4"], "123456", strict=True))
    assert write(tmp_path, [row], path="a.csv") == []
    assert read(tmp_path / "a.csv")[:2] == ([row, row], [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("\ufeffid,item\n", "\ufeffid,item\n2,b\n"),
        ('\ufeff"id","item"\r\n', '\ufeff"id","item"\r\n"2","b"\r\n'),
        ("id,item\n", '"id","item"\n2,b\n'),
        ("id,item\n", "ID, Item\n2,b\n"),
        ("id,item\n", "item,id\nb,2\n"),
        ("id,item\n", "id,item,,\n2,b,,\n"),
        ("sep=,\nid,item\n", "sep=,\nid,item\n2,b\n"),
        ("Stock,\n,\nid,item\n", "Stock,\n,\nid,item\n2,b\n"),
        ("Site:,north\nid,item\n", "Site:,south\nid,item\n2,b\n"),
        ("# site 1, north\nid,item\n", "# site 2, south\nid,item\n2,b\n"),
    ],
)
def test_joined_exports_read_as_their_rows(tmp_path, first, second):
    rows = [{"id": "1", "item": "a"}, {"id": "2", "item": "b"}]
    assert read(tmp_path / "a.csv", f"{first}1,a\n{second}")[:2] == (rows, [])


def test_a_byte_order_mark_starts_an_export_with_other_names(tmp_path):
    rows = read(tmp_path / "a.csv", "\ufeffid,item\n1,a\n\ufeffnr,product\n2,b\n")[0]
    assert rows == [{"id": "1", "item": "a"}, {"nr": "2", "product": "b"}]
    rows, [error], _ = read(tmp_path / "a.csv", types={"id": "int"})
    assert rows == [{"id": 1, "item": "a"}]
    assert '"types" names "id"' in error["error"]


def test_a_later_export_may_have_more_columns(tmp_path):
    rows = read(tmp_path / "a.csv", "id,item\n1,a\nid,new,item\n2,x,b\n", types={"id": "int"})[0]
    assert rows == [{"id": 1, "item": "a"}, {"id": 2, "new": "x", "item": "b"}]


@pytest.mark.parametrize("row", ["Total,,804.50", ",GRAND TOTAL:,804.50"])
def test_a_row_of_totals_is_not_taken_for_data(tmp_path, row):
    rows, [error], _ = read(tmp_path / "a.csv", TABLE + row)
    assert (rows, error["text"]) == (ROWS, row)
    assert '"totals"' in error["error"]
    assert read(tmp_path / "a.csv", totals="skip")[:2] == (ROWS, [])
    assert read(tmp_path / "a.csv", totals="keep")[0][-1]["sum"] == "804.50"


@pytest.mark.parametrize("delimiter", ",\t")
def test_two_stray_quotes_do_not_merge_rows(tmp_path, delimiter):
    content = 'id,title,n\n1,"Mix,2\n2,Plain,3\n3,Single 7",4\n'.replace(",", delimiter)
    rows, [error], _ = read(tmp_path / "a.csv", content)
    assert ([row["title"] for row in rows], error["line"]) == (["Plain", 'Single 7"'], 2)
    assert 'set "quote" to null' in error["error"]
    rows, errors, _ = read(tmp_path / "a.csv", quote=None)
    assert ([row["title"] for row in rows], errors) == (['"Mix', "Plain", 'Single 7"'], [])
    assert [row["n"] for row in read(tmp_path / "a.csv", quote='"')[0]] == ["4"]


def test_an_address_of_two_lines_is_one_cell(tmp_path):
    rows = read(tmp_path / "a.csv", 'id,to,n\n1,"1 High St, Flat B\nLeeds, UK",2\n')[0]
    assert rows == [{"id": "1", "to": "1 High St, Flat B\nLeeds, UK", "n": "2"}]


def test_another_quote(tmp_path):
    rows = read(tmp_path / "a.csv", "'a','b'\n'x,\n\"','it''s'\n", quote="'")[0]
    assert rows == [{"a": 'x,\n"', "b": "it's"}]


def test_bad_settings_are_all_reported(tmp_path):
    with pytest.raises(FlowError) as caught:
        flow_in(tmp_path, In=Source(path="a.csv", quote=";", columns=["a", "a"])).check()
    assert [each.where for each in caught.value.problems] == ["In.quote", "In.columns"]
    with pytest.raises(FlowError, match=r"In\.quote: is for CSV"):
        flow_in(tmp_path, In=Source(path="a.jsonl", quote=None)).check()


@pytest.mark.parametrize(
    ("kind", "other", "values"),
    [
        ("int", "950", [950]),
        ("int", "1.200.000", [1200000]),
        ("float", "1.200.000", [1200000]),
        ("decimal", "3,5", [Decimal("3.5")]),
    ],
)
def test_a_point_that_may_group_thousands_needs_the_decimal_mark(tmp_path, kind, other, values):
    rows, [error], _ = read(tmp_path / "a.tsv", f"n\n12.000\n{other}\n", types={"n": kind})
    assert [row["n"] for row in rows] == values
    assert '"12.000" can be read two ways' in error["error"]
    rows = read(tmp_path / "a.tsv", types={"n": kind}, decimal_mark=",")[0]
    assert [row["n"] for row in rows] == [12000, *values]


def test_a_decimal_comma_is_remembered_across_a_restart(tmp_path):
    for text, failures in ("a\tb\n1,5\t2\n", 0), ("3\t12.000\n", 1):
        append(tmp_path / "a.tsv", text)
        source = Source(path="a.tsv", follow=True, types={"a": "float", "b": "float"})
        result = flow_in(tmp_path, In=source).run(state=tmp_path / "state.db", due=True)
        assert len(result.dead_letters) == failures


_WORDS = st.sampled_from(["a", "b", "Total", "7", "2024", "1,5", "# x", "#x", "x:", "x|y"])
_NAMES = _WORDS | st.text('ab1,;|\t"#\n ', min_size=1, max_size=4).map(str.strip).filter(bool)
_CELLS = _WORDS | st.text(' a1,;|\t"\r\né=-', max_size=5)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(_NAMES, min_size=1, max_size=3, unique=True),
    st.lists(st.tuples(_CELLS, _CELLS, _CELLS), min_size=1, max_size=5),
    st.sampled_from(["a.csv", "a.tsv"]),
)
def test_what_flowkit_wrote_reads_back(tmp_path_factory, names, rows, name):
    folder = tmp_path_factory.mktemp("round")
    events = [dict(zip(names, row, strict=False)) for row in rows]
    # A row that repeats a header which itself needs quotes cannot be told from that header.
    repeats = any({cell.strip() for cell in event.values()} - {""} == {*names} for event in events)
    assume(not repeats or "".join(names).isalpha())
    assert write(folder, events[:1], events[1:], path=name, escape_formulas=False) == []
    with (folder / name).open(newline="") as file:
        assert list(csv.DictReader(file, delimiter="," if name == "a.csv" else "\t")) == events
    rows, errors, _ = read(folder / name)
    if errors:  # a few doubts cannot be settled by quotes, but then a setting is named
        assert all(re.search('"(header_line|totals)"', each["error"]) for each in errors)
        rows, errors, _ = read(folder / name, header_line=1, totals="keep")
    assert (rows, errors) == (events, [])
