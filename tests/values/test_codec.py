import copy
import pickle
from collections import Counter
from datetime import UTC, timedelta

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowkit.values import FlowError, Headers, Problem, check_storable, pack, unpack
from tests.values.strategies import json_values, nested, offsets, seeded

stored_values = nested(
    json_values
    | st.floats()
    | st.binary(max_size=4)
    | st.datetimes(timezones=offsets).map(lambda moment: moment.replace(fold=0))
    | st.dates()
    | st.timedeltas()
    | st.decimals()
    | st.just("half \udcff a pair")
)


@seeded
@given(stored_values)
def test_stored_values_come_back_exactly(value):
    check_storable(value)
    assert repr(unpack(pack(value))) == repr(value)


columns = st.sampled_from(
    [
        stored_values,
        st.integers(-(2**65), 2**65),
        st.decimals(),
        st.none() | st.datetimes(timezones=st.just(UTC)).map(lambda x: x.replace(fold=0)),
        st.fixed_dictionaries({"inner": stored_values}),
    ]
).flatmap(lambda values: st.lists(values, min_size=2, max_size=2))


@seeded
@given(columns, columns, st.booleans())
def test_many_events_with_the_same_fields_come_back_exactly(first, second, one_is_reversed):
    events = [{"a": a, "é'": b} for a, b in zip(first, second, strict=True)] * 20
    events[-1] = dict(reversed(events[-1].items())) if one_is_reversed else events[-1]
    assert repr(unpack(pack(events))) == repr(events)


@seeded
@given(columns, columns, st.booleans())
def test_long_lists_of_values_and_of_lists_come_back_exactly(first, second, one_is_longer):
    rows = [[a, [b], []] for a, b in zip(first, second, strict=True)] * 20
    rows[-1] = [*rows[-1], 0] if one_is_longer else rows[-1]
    for value in (first * 20, rows):
        assert repr(unpack(pack(value))) == repr(value)


def test_tuples_and_subclasses_come_back_plain():
    value = (Counter("aa"), pendulum.duration(days=8, hours=1), -(10**5000))
    assert unpack(pack(value)) == [{"a": 2}, timedelta(days=8, hours=1), -(10**5000)]


@pytest.mark.parametrize("store", [pack, check_storable])
def test_what_cannot_be_stored_is_named(store):
    with pytest.raises(ValueError, match=r"type set \(at a\[1\].b\)"):
        store({"a": [0, {"b": {1}}]})
    with pytest.raises(ValueError, match=r"type set \(at \[40\].b\)"):
        store([{"b": 1}] * 40 + [{"b": {1}}])
    with pytest.raises(ValueError, match=r"type set \(at \[40\]\[1\]\)"):
        store([[0, 1]] * 40 + [[0, {1}]])
    with pytest.raises(ValueError, match="int key 1"):
        store([{1: 2}] * 40)
    with pytest.raises(ValueError, match="int key 1"):
        store({1: 2})
    loop = {}
    loop["again"] = loop
    with pytest.raises(ValueError, match="levels deep"):
        store(loop)


@pytest.mark.parametrize("data", [b"", pack(["abc"])[:-1], b"\xd4\x63x", b"\xd4\x05x"])
def test_damage_is_reported(data):
    with pytest.raises(ValueError, match="damaged"):
        unpack(data)


def test_a_flow_error_crosses_processes_with_its_problems():
    error = pickle.loads(pickle.dumps(FlowError([Problem("A.b", "x"), Problem("", "y")], "f.json")))
    assert str(error) == "f.json has 2 problems, so nothing was run:\n  A.b: x\n  y"
    assert error.problems[0].where == "A.b"


@pytest.mark.parametrize("carry", [lambda value: unpack(pack(value)), copy.deepcopy])
def test_headers_stay_headers_and_other_dicts_stay_exact(carry):
    headers = Headers({"etag": "v1", "age": timedelta(1)})
    headers["X-Added"] = "by a function"
    [after, plain] = carry([headers, dict(headers)])
    assert after == plain == headers
    assert (after["ETag"], after.copy().pop("AGE")) == ("v1", timedelta(1))
    assert after.get("X-Added") == "by a function"
    assert "ETag" not in plain
    with pytest.raises(KeyError, match="Absent"):
        after["Absent"]
