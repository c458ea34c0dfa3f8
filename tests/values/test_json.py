import json
import tracemalloc
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkit.values import from_json, to_json, to_json_lines, to_text
from flowkit_units import Filter, Map, Sink, Source
from tests.parts import flow_of
from tests.values.strategies import json_values, jumbles, seeded


@dataclass
class Foreign:
    x: int = 1


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (datetime(2026, 1, 1, tzinfo=UTC), '"2026-01-01T00:00:00+00:00"'),
        (pendulum.datetime(2026, 1, 1), '"2026-01-01T00:00:00+00:00"'),
        (date(2026, 1, 1), '"2026-01-01"'),
        (timedelta(minutes=90), '"PT1H30M"'),
        (Decimal("1.10"), "1.10"),
        (-(2**70), str(-(2**70))),
        (None, "null"),
        (True, "true"),
    ],
)
def test_values_are_written_alike_everywhere(value, text):
    assert to_json(value).decode() == text
    assert to_json_lines([{"a": value}] * 2).decode() == f'{{"a":{text}}}\n' * 2
    assert to_json([value, 2**64]).decode() == f"[{text},{2**64}]"
    assert to_text(value) == text.strip('"')


@pytest.mark.parametrize(
    "value",
    [float("nan"), [-float("inf")], Decimal("NaN"), {1}, Foreign(), {1: 2}, "\ud800"],
    ids=ascii,
)
def test_what_json_cannot_hold_is_refused(value):
    with pytest.raises(ValueError, match="JSON"):
        to_json(value)
    with pytest.raises(ValueError, match="JSON"):
        to_json_lines([{"a": None}, {"a": value}])


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="too deep"):
        to_json(loop)


def test_small_results_take_little_memory():
    tracemalloc.start()
    kept = [to_json(n) for n in range(1000)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 500 * len(kept)


def test_huge_numbers_are_exact():
    assert from_json(f"[1e999, 0.5, {10**30}]") == [Decimal("1e999"), 0.5, 10**30]
    assert to_json(from_json("9" * 5000)) == b"9" * 5000


@pytest.mark.parametrize(
    "data", ["NaN", "[1e999, NaN]", b'"\xff"', '"\ud800"', "", "{} {}", "1e" + "9" * 30], ids=ascii
)
def test_bad_json_is_refused(data):
    with pytest.raises(ValueError, match="JSON"):
        from_json(data)


def test_nesting_is_limited():
    deepest = "[" * 128 + "]" * 128
    assert to_json(from_json(deepest)).decode() == deepest
    assert len(from_json("[" + "[]," * 500 + "[]]")) == 501
    for depth in (129, 100_000):
        with pytest.raises(ValueError, match="128 levels"):
            from_json("[" * depth + "]" * depth)


@seeded
@given(st.lists(st.fixed_dictionaries({"a": json_values}), max_size=3))
def test_lines_read_back_exactly(events):
    data = to_json_lines(events)
    assert data == b"".join(to_json(event) + b"\n" for event in events)
    for read in (from_json, json.loads):
        assert repr([read(line) for line in data.splitlines()]) == repr(events)


@seeded
@given(jumbles(*'[]{}",:-1. ', "1e999", '"a"', "null"))
def test_any_text_is_read_as_the_standard_library_does_or_refused(text):
    try:
        json.loads(text)
    except ValueError:
        with pytest.raises(ValueError, match="JSON"):
            from_json(text)
    else:
        assert from_json(to_json(from_json(text))) == from_json(text)


@pytest.mark.parametrize("text", ["1e-999", '{"a": -2.5E-400}', "[0e-999, 1e-300, 1e-324]"])
def test_a_number_too_small_for_a_float_is_not_zero(text):
    exact = json.loads(text, parse_float=lambda each: float(each) or Decimal(each))
    assert from_json(text) == from_json(text.encode()) == exact


LONG_NUMBERS = [
    *(
        "12345678901234567.89",
        "-0.000123456789012345678",
        "123456789012345678e-2",
        "1.50" + "0" * 16,
    ),
    *("1.23456789012345678E+5", "1.2345678e-320", "1E-400", "0." + "0" * 400 + "1", "1e400"),
]
FLOATS = [
    "0.30000000000000004",
    "-0.00012345678901234567",
    "1.2345678901234568e-05",
    "0.0",
    "5e-324",
]


@pytest.mark.parametrize("text", LONG_NUMBERS + FLOATS, ids=lambda text: text[:30])
@pytest.mark.parametrize("first", ["1", "0.5"])
@pytest.mark.parametrize("step", [{}, {"keep": "a"}, {"set": {"b": "a"}, "keep": "b"}])
def test_a_number_keeps_its_digits_on_every_way_through(tmp_path, text, first, step):
    expected = Decimal(text) if text in LONG_NUMBERS else float(text)
    assert repr(from_json(f"[{text}]")[0]) == repr(expected)
    source, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(f'{{"a": {a}, "ok": true}}\n' for a in (first, text, first)))
    units = {"In": Source(path=source), "Ok": Filter(when="ok"), "Shape": Map(**step)}
    flow_of("In -> Ok -> Shape -> Out", **units, Out=Sink(path=out)).run()
    written = json.loads(out.read_text().splitlines()[1], parse_float=Decimal)
    assert next(iter(written.values())) == Decimal(text)


def test_uuids_and_enums_are_spelt_one_way():
    values = [UUID(int=1), Enum("Colour", {"RED": "red"}).RED]
    texts = ["00000000-0000-0000-0000-000000000001", "red"]
    assert list(map(to_text, values)) == texts
    assert from_json(to_json([*values, 2**70]))[:2] == from_json(to_json(values)) == texts


@pytest.mark.parametrize("text", ['{"é": NaN}', "[-Infinity]"])
def test_nan_is_named_as_the_fault(text):
    with pytest.raises(ValueError, match="no NaN or Infinity"):
        from_json(text)


def test_bytes_are_written_as_base64():
    assert to_text(b"\0\xff\x10") == "AP8Q"
    assert to_json({"a": [b"\0\xff\x10"], "b": None}) == b'{"a":["AP8Q"],"b":null}'
    assert to_json([b"hi", 2**70]) == b'["aGk=",1180591620717411303424]'


@pytest.mark.parametrize("after", ['"]', ' and much more"]', r'\n"]', r'\u0041"]'])
@pytest.mark.parametrize("half", [r"\ud83d", r"\uDE00"])
def test_half_of_a_character_is_named_as_the_fault(half, after):
    with pytest.raises(ValueError) as raised:
        from_json(rf'["\ud83d\ude00 \\ud83d {half}{after}')
    assert str(raised.value) == f"not valid JSON: {half} is only half of a character (byte 23)"


def test_json_that_is_cut_inside_a_character_is_called_truncated():
    whole = r'["\ud83d\ude00"]'
    for length in range(1, len(whole)):
        with pytest.raises(ValueError, match="truncated"):
            from_json(whole[:length])
