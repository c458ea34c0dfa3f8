"""Values of different types, side by side."""

import operator
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import product

import pytest

from flowkit import Expression, instant, order_key
from flowkit.testing import Bench
from flowkit_units import Map, Switch

SUMMER, WINTER = "2026-10-25T02:50:00+02:00", "2026-10-25T02:10:00+01:00"
EVENT = {
    "code": "500",
    "n": 500,
    "codes": ["404", "500"],
    "flag": "true",
    "word": "n/a",
    "none": None,
    "price": Decimal("9.99"),
    "paid": 9.99,
    "long": Decimal("1234567890123.123456789012345678"),
    "time": instant("2026-12-25T09:00:00+01:00"),
    "day": date(2026, 12, 25),
    "holidays": ["2026-01-01", "2026-12-25"],
    "took": timedelta(minutes=5),
    "summer": SUMMER,
    "winter": WINTER,
}


def in_each_form(source):
    """Alone and in a comprehension, for which different code is generated."""
    return [Expression(source), Expression(f"[{source} for _ in [1]][0]")]


@pytest.mark.parametrize(
    "source",
    [
        *("code == 500", "500 != code", "code == n", "n == '500'", "price == '9.99'"),
        *("took != 0", "day == 20261225", "n == '1,200'", "paid == '9,99'"),
        *("code == 500.0", "0 < n == code", "code in [404, 500]", "n not in ['404', '500']"),
        *("n in codes", "code in [n]", "code in [500, 'n/a']", "code in range(500, 600)"),
        *("[code] == [500]", "{'a': n} == {'a': code}", "codes.count(500)", "flag == true"),
        *("{500: 'bad'}.get(code)", "{'500': 'bad'}.get(n)", "n in {'500': 1}", "code >= 400"),
        *("max(code, n)", "max(code, '60')", "sorted([code, '60'])", "code < '60'"),
        *("day == '25/12/2026'", "'03/04/2026' < '25/01/2026'", "time > word", "took > '5'"),
    ],
)
def test_a_comparison_that_would_be_silently_wrong_fails(source):
    for expression in in_each_form(source):
        with pytest.raises((TypeError, ValueError)):
            expression.evaluate(EVENT)


@pytest.mark.parametrize(
    "source",
    [
        *("word != 500", "none != 500", "n != 'n/a'", "word not in [1, 2]", "code == '500'"),
        *("code in [500, '500']", "code not in [404, '404']", "code >= '400'", "time != ''"),
        *("none not in [1, 2]", "n in [500, null]", "'50' in code", "{1: 2}.get(word, 3) == 3"),
        *("day == '2026-12-25'", "day != '2026-12-24'", "day in holidays", "day < '1 Jan 2027'"),
        *("time.date() in ['2026-12-25']", "{'2026-12-25': true}.get(day)", "time > day"),
        *("time == '2026-12-25T08:00Z'", "'2026-12-25' <= time < '2026-12-26'"),
        *("start_of_day(time, 'Europe/Madrid') == day", "took == '5m'", "took < '1h'"),
        *("summer < winter", "max(summer, winter) == winter", "min([winter, summer]) == summer"),
        "sorted([{'t': winter}, {'t': summer}], by='t')[0].t == summer",
        "'2026-03-04 10:00' > '2026-03-04T09:00' and '4 Mar 2026' < '1 Apr 2026'",
        "'2026-03-04T00:30:00+01:00' >= '2026-03-04' and max('b', 'a1') == 'b'",
        *("paid == price", "not paid > price", "paid in [price]", "price in [paid, 1]"),
        *("[paid] == [price]", "{9.99: true}.get(price)", "sum([paid, price]) == 19.98"),
        *("paid + price == 19.98", "price - paid == 0", "price / paid == 1", "price % paid == 0"),
        "long == 1234567890123.123456789012345678 == number(str(long))",
        "long + 1 - 1 == long == abs(-long) == sum([long, 0]) == round(long * 1, 18)",
        " + ".join(["paid"] * 95) + " > 0",
    ],
    ids=lambda source: source[:50],
)
def test_true_comparisons(source):
    for expression in in_each_form(source):
        assert expression.evaluate(EVENT) is True


@pytest.mark.parametrize("symbol", ["==", "!=", "<", ">="])
def test_numbers_of_any_type_compare_as_they_are_spelt(symbol):
    holds = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}[symbol]
    numbers = [1, 1.0, 0.1, 9.99, *map(Decimal, ("1.00", "0.1", "9.99", "0.100000000000000005"))]
    for a, b in product(numbers, repeat=2):
        for source in (f"a {symbol} b", f"a {symbol} {b}", f"{a} {symbol} b"):
            expected = holds(Fraction(str(a)), Fraction(str(b)))
            assert Expression(source).evaluate({"a": a, "b": b}) is expected, (source, a, b)


def test_times_in_text_are_ordered_by_instant():
    clocks = product(("2026-03-04", "2026-03-05"), "T ", ("00:30:00", "23:30:00", "23:30:00.5"))
    texts = ["".join(clock) + end for clock in clocks for end in ("", "Z", "+02:00", "-02:00")]
    earlier = Expression("a < b").evaluate
    for a, b in product(texts, repeat=2):
        assert earlier({"a": a, "b": b}) == (instant(a) < instant(b)), (a, b)


def test_text_beside_a_time_is_in_the_default_zone(monkeypatch):
    monkeypatch.setenv("FLOWKIT_TIMEZONE", "Europe/Madrid")
    assert Expression("time == '2026-12-25 09:00'").evaluate(EVENT)


def test_order_key_gives_back_the_values_themselves():
    assert sorted([WINTER, SUMMER], key=order_key()) == [SUMMER, WINTER]
    assert repr(max(Decimal("9.99"), 9.99, key=order_key())) == "Decimal('9.99')"


def test_a_switch_fails_text_beside_a_number_and_says_what_to_do():
    with Bench(Switch(cases={"bad": "status == 500"})) as bench:
        bench.send("in", {"status": "200"}, {"status": 500}, {"status": "-"})
        assert (bench.take("bad"), bench.take("default")) == ([{"status": 500}], [{"status": "-"}])
        assert "number(" in bench.take("error")[0]["error"]


@pytest.mark.parametrize("source", ["instant(t, '%b %d')", "instant('Dec 31', '%b %d')"])
def test_a_missing_year_comes_from_the_flows_clock(source):
    with Bench(Map(set={"t": source}), at="2020-01-02") as bench:
        bench.send("in", {"t": "Dec 31"})
        assert bench.take("out") == [{"t": instant("2019-12-31")}]
    assert not Expression("instant(t, '%Y %b %d')").reads_clock


@pytest.mark.parametrize(
    ("time", "size", "zone", "expected"),
    [
        ("2026-03-04T09:10+05:30", "1h", "Asia/Kolkata", "2026-03-04T09:00:00+05:30"),
        (WINTER, "1h", "Europe/Madrid", "2026-10-25T02:00:00+01:00"),
        (WINTER, "1d", "Europe/Madrid", "2026-10-25T00:00:00+02:00"),
    ],
)
def test_floor_time_follows_the_clock_of_a_zone(time, size, zone, expected):
    assert Expression(f"str(floor_time(t, '{size}', '{zone}'))").evaluate({"t": time}) == expected
