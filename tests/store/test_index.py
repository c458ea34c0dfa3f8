"""The ordered index, one unit's rows and rewritten dead letters, on every database."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowkit.store import Checkpoint, DeadLetter, StoreError, open_store

LONG = bytes(range(256)) * 5000  # stored in three parts
TOP = b"\xff" * 201

keys = st.lists(st.sampled_from([0, 1, 0x20, 0x61, 0xFE, 0xFF]), max_size=3).map(bytes)
commits = st.tuples(
    st.lists(keys, max_size=2), st.dictionaries(keys, st.none() | st.binary(max_size=3))
)


@pytest.fixture
def store(state_url):
    with open_store(state_url) as opened:
        yield opened


def test_the_index_behaves_like_a_sorted_dict(store):
    names = map(str, range(1000))

    @settings(max_examples=40, suppress_health_check=list(HealthCheck))
    @given(st.lists(commits, max_size=4), keys, keys, st.integers(0, 3), st.booleans())
    def check(commits, start, stop, limit, backwards):
        lease, expected = store.acquire(flow := next(names)), {}
        for cleared, entries in commits:
            lease.commit(Checkpoint(b"", cleared=cleared, index=entries))
            kept = {k: v for k, v in expected.items() if not k.startswith(tuple(cleared))}
            expected = {k: v for k, v in (kept | entries).items() if v is not None}
        lease.release()
        index, in_order = store.index(flow), sorted(expected.items())
        assert index.scan(b"", TOP) == in_order
        assert index.get(start) == expected.get(start)
        within = sorted((each for each in in_order if start <= each[0] < stop), reverse=backwards)
        assert index.scan(start, stop, limit, backwards=backwards) == within[: limit or None]
        at_place = within[limit][0] if limit < len(within) else None
        assert index.key_at(start, stop, limit, backwards=backwards) == at_place

    check()


def test_a_long_entry_counts_once_and_is_replaced_whole(store):
    entries = {b"a": LONG, b"b": b"", b"c" * 200: LONG}
    lease, index = store.acquire("f"), store.index("f")
    lease.commit(Checkpoint(b"", index=entries))
    assert index.scan(b"", TOP, 2) == [(b"a", LONG), (b"b", b"")]
    assert index.scan(b"", TOP, 2, backwards=True) == [(b"c" * 200, LONG), (b"b", b"")]
    lease.commit(Checkpoint(b"", index={b"a": b"short"}))
    assert index.get(b"a") == b"short"


def test_the_index_is_apart_from_the_rows_and_from_other_flows(store):
    row, leases = ("u", "t", "k", b"row"), {name: store.acquire(name) for name in "fg"}
    for lease in leases.values():
        lease.commit(Checkpoint(b"record", rows=[row], index={b"": b"0", b"\xff": b"1"}))
    leases["f"].commit(Checkpoint(b"record", cleared=[b""]))
    leases["g"].commit(Checkpoint(b"record", clear=True))
    assert (list(store.rows("f")), store.index("f").scan(b"", TOP)) == ([row], [])
    assert list(store.rows("g")) == []
    assert store.index("g").scan(b"", TOP) == [(b"", b"0"), (b"\xff", b"1")]


def test_a_commit_may_write_to_the_index_of_another_flow(store):
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", other_indexes={"g": {b"a": b"1", b"b": b"2"}}))
    lease.commit(Checkpoint(b"", cleared=[b""], other_indexes={"g": {b"a": None}}))
    assert store.index("g").scan(b"", TOP) == [(b"b", b"2")]
    assert store.flows() == ["f"]


def test_a_commit_that_fails_leaves_the_index_as_it_was(store):
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", index={b"a": b"1"}))
    unstorable = DeadLetter(0, "u", "in", None, b"")
    with pytest.raises(StoreError):
        lease.commit(Checkpoint(b"", cleared=[b"a"], index={b"b": b"2"}, dead_letters=[unstorable]))
    assert store.index("f").scan(b"", TOP) == [(b"a", b"1")]


def test_the_rows_of_one_unit_are_read_alone(store):
    units = ["", "a", "A", "ab", "a ", "é", "x" * 199, "x" * 200, "x" * 300, "x" * 301]
    rows = [(unit, "t", key, unit.encode()) for unit in units for key in ("", "k" * 250)]
    store.acquire("f").commit(Checkpoint(b"record", rows=rows, index={b"a": b"entry"}))
    store.acquire("g").commit(Checkpoint(b"record", rows=[("a", "t", "other", b"")]))
    for unit in [*units, "absent"]:
        assert sorted(store.rows("f", unit)) == [row for row in rows if row[0] == unit]


def test_a_rewritten_dead_letter_keeps_its_id_and_its_place(store):
    lease = store.acquire("f")
    letters = [DeadLetter(0, "u", "in", 1.5, body) for body in (LONG, b"2", b"3", b"4")]
    lease.commit(Checkpoint(b"", dead_letters=letters))
    first, second, third, fourth = store.dead_letters("f")
    store.discard("f", [fourth.id])
    changed = [first._replace(body=b"short"), third._replace(body=b"new"), fourth]
    lease.commit(Checkpoint(b"", rewritten=changed, resolved=[third.id], dead_letters=letters[1:2]))
    assert store.dead_letters("f") == [changed[0], second, letters[1]._replace(id=5)]
