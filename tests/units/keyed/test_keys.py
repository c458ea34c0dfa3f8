import itertools
from datetime import date, timedelta
from decimal import Decimal

import pytest

from flowkit import instant, pack, unpack
from flowkit_units.keys import identity, key_function, restored, short_key

EQUAL_VALUES = [
    [1, 1.0, Decimal("1.00")],
    [0, -0.0, Decimal("0E+9999")],
    [10**22, 1e22, Decimal("1E+22")],
    [-0.25, Decimal("-0.250")],
    [0.25],
    [2.5],
    [Decimal("1E+999999999"), Decimal("10E+999999998")],
    ["1"],
    ["x" * 99],
    ["x" * 100],
    ["0x1"],
    [True],
    ["True"],
    [None],
    ["\ud800"],
    [instant("2026-01-01T00:00Z"), instant("2026-01-01T01:00+01:00")],
    [date(2026, 1, 1)],
    [timedelta(hours=24), timedelta(days=1)],
    [[1, 2], (1.0, 2)],
    [["a", "b"]],
    [["a','b"]],
    [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}],
    [[["a", 1], ["b", 2]]],
]


@pytest.mark.parametrize(
    "key_of", [identity, short_key, lambda value: key_function("k")({"k": value})]
)
def test_keys_are_equal_exactly_for_equal_values(key_of):
    keys = [(group, key_of(value)) for group, same in enumerate(EQUAL_VALUES) for value in same]
    for (group, key), (other_group, other_key) in itertools.combinations(keys, 2):
        assert (key == other_key) == (group == other_group), EQUAL_VALUES[group]


@pytest.mark.parametrize("key_of", [identity, short_key])
def test_a_key_is_the_same_once_it_has_been_stored(key_of):
    keys = tuple(key_of(same[0]) for same in EQUAL_VALUES)
    assert restored(unpack(pack(keys))) == keys


def test_a_key_is_short_and_hides_its_value():
    key = key_function(["a", "b"])({"a": "hunter2", "b": "x" * 10_000})
    assert len(key) == 32
    assert "hunter2" not in key


def test_no_fields_make_one_key_and_a_missing_field_is_an_error():
    assert key_function(None)({"a": 1}) == key_function([])({"a": 2})
    with pytest.raises(KeyError, match="b"):
        key_function(["a", "b"])({"a": 1})
