import pytest

from flowkit.testing import Bench
from flowkit_units import Assert, Filter


def test_it_fails_what_a_filter_would_discard():
    events = [{"rows": rows} for rows in (3, 0, None, "", [], "x")]
    check, sieve = Bench(Assert(when="rows")), Bench(Filter(when="rows"))
    check.send("in", *events)
    sieve.send("in", *events)
    assert check.take("out") == sieve.take("out")
    assert [{"rows": each["rows"]} for each in check.dead_letters] == sieve.take("discarded")


@pytest.mark.parametrize(
    ("message", "error"),
    [
        (None, "rows > 10 is false"),
        ("only {{ rows }} rows", "only 3 rows"),
        ("{{ rows }}", "3"),
        ("{{ day }}", 'rows > 10 is false, and "message" failed: missing field "day"'),
    ],
)
def test_the_error_says_what_was_wrong(message, error):
    bench = Bench(Assert(when="rows > 10", message=message))
    bench.send("in", {"rows": 3})
    [letter] = bench.dead_letters
    assert (letter["exception"], letter["error"]) == ("AssertionError", error)
