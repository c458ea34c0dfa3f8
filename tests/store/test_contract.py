"""What a store promises, on every database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowkit.store import Checkpoint, DeadLetter, Deposed, Message, StoreError, open_store


@pytest.fixture(params=["memory", "sqlite", "postgres", "mysql"])
def store(request, tmp_path):
    local = {"memory": ":memory:", "sqlite": str(tmp_path / "state.db")}
    location = local.get(request.param) or request.getfixturevalue(f"{request.param}_url")
    with open_store(location) as opened:
        yield opened


def letter(body, unit="Call"):
    return DeadLetter(0, unit, "in", 1772355600.123456, body)


def test_a_value_is_replaced_and_versions_tell_what_has_changed(state_url):
    with open_store(state_url) as store:
        read = store.versions(["@value", "flow", "quiet"])
        assert (store.value("@value"), read()) == (None, {})
        lease, seen = store.acquire("flow"), []
        for change in (
            lambda: store.set_value("@value", b"1"),
            lambda: store.set_value("@value", b"2"),
            lambda: store.post("flow", b"news"),
            lambda: lease.commit(Checkpoint(b"record")),
            lambda: store.post("other", b"news"),
        ):
            before = read()
            change()
            seen.append([name for name, version in read().items() if version != before.get(name)])
        assert seen == [["@value"], ["@value"], ["flow"], ["flow"], []]
        assert (store.value("@value"), store.backlog("@value", 0)) == (b"2", 1)
        assert store.running_among(["flow", "quiet"]) == {"flow"}


def test_a_new_store_is_empty(store):
    assert store.flows() == []
    assert store.record("f") is None
    assert list(store.rows("f")) == []
    assert store.messages("t", 0, 10) == []
    assert store.backlog("t", 0) == 0
    assert store.dead_letters("f") == []
    assert store.count_dead_letters("f") == store.discard("f") == 0
    assert not store.running("f")


def test_a_checkpoint_survives_reopening(state_url):
    with open_store(state_url) as store:
        store.acquire("f").commit(
            Checkpoint(
                b"record",
                rows=[("u", "t", "k", b"\0\xff'\\")],
                messages=[("news", b"hello")],
                dead_letters=[letter(b"\xfe\xff")],
            )
        )
    with open_store(state_url, create=False) as store:
        assert store.record("f") == b"record"
        assert list(store.rows("f")) == [("u", "t", "k", b"\0\xff'\\")]
        assert store.messages("news", 0, 10) == [Message(1, b"hello")]
        assert store.dead_letters("f") == [letter(b"\xfe\xff")._replace(id=1)]


def test_empty_bytes_are_values(store):
    store.acquire("").commit(Checkpoint(b"", rows=[("", "", "", b"")], messages=[("", b"")]))
    assert store.record("") == b""
    assert list(store.rows("")) == [("", "", "", b"")]
    assert store.messages("", 0, 1) == [Message(1, b"")]


LOOKALIKES = [
    *("a", "A", "a ", "á", "a\u0301", "a\0", "a\0b", "", "ß", "ss", "😀", "😁", "\ud800"),
    *("'", "\\", "%", "_", "?", "{now}", "../a"),
    *("k" * length for length in range(194, 200)),
    *("k" * 9000 + end for end in "ab"),
]


def test_keys_are_compared_exactly(store):
    rows = [("u", "t", key, b"%d" % number) for number, key in enumerate(LOOKALIKES)]
    rows += [("ut", "", "a", b"x"), ("u", "ta", "", b"y"), ("u\0t", "a", "", b"z")]
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", rows=rows))
    assert sorted(store.rows("f")) == sorted(rows)
    lease.commit(Checkpoint(b"", rows=[(*row[:3], None) for row in rows[::2]]))
    assert sorted(store.rows("f")) == sorted(rows[1::2])


def test_flow_and_topic_names_are_compared_exactly(store):
    for number, name in enumerate(LOOKALIKES):
        body = b"%d" % number
        store.acquire(name).commit(Checkpoint(body, messages=[(name, body)]))
    for number, name in enumerate(LOOKALIKES):
        assert store.record(name) == b"%d" % number
        assert store.messages(name, 0, 9) == [Message(1, b"%d" % number)]
    assert store.flows() == sorted(LOOKALIKES)
    assert store.flows("%") == ["%"]
    assert store.flows("a\0") == ["a\0", "a\0b"]


def test_a_flow_is_listed_once_it_has_committed(store):
    lease = store.acquire("f")
    assert store.flows() == []
    lease.commit(Checkpoint(b""))
    assert store.flows() == ["f"]


changes = st.tuples(
    st.sampled_from("ab"),
    st.sampled_from(["", "t"]),
    st.sampled_from(["a", "A", "k" * 300]),
    st.none() | st.binary(max_size=4),
)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.booleans(), st.lists(changes, max_size=6)), max_size=4))
def test_rows_behave_like_a_dict(store, commits):
    lease = store.acquire("f")
    model = {}
    for clear, rows in [(True, []), *commits]:
        lease.commit(Checkpoint(b"", clear=clear, rows=rows))
        model = ({} if clear else model) | {row[:3]: row[3] for row in rows}
        expected = [(*name, value) for name, value in model.items() if value is not None]
        assert sorted(store.rows("f")) == sorted(expected)
    lease.release()


def test_clear_touches_only_the_rows_of_its_flow(store):
    leases = {flow: store.acquire(flow) for flow in ("f", "g")}
    for lease in leases.values():
        lease.commit(Checkpoint(b"", rows=[("u", "t", "k", b"v")], dead_letters=[letter(b"")]))
    leases["f"].commit(Checkpoint(b"new", clear=True))
    assert (store.record("f"), list(store.rows("f"))) == (b"new", [])
    assert store.count_dead_letters("f") == 1
    assert list(store.rows("g")) == [("u", "t", "k", b"v")]


def test_many_rows_in_one_commit(store):
    rows = [("u", "t", f"{number:05}", b"v" * 40) for number in range(12_000)]
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", rows=rows))
    lease.commit(Checkpoint(b"", rows=[(*row[:3], None) for row in rows[:1_201]]))
    assert sorted(store.rows("f")) == rows[1_201:]


def test_a_value_may_exceed_the_largest_statement(store):
    huge = bytes(range(251)) * 70_000
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", rows=[("u", "t", "k", huge)]))
    assert [value == huge for *_, value in store.rows("f")] == [True]
    lease.commit(Checkpoint(b"", rows=[("u", "t", "k", b"small")]))
    assert list(store.rows("f")) == [("u", "t", "k", b"small")]


def test_long_records_messages_and_letters_stay_whole(store):
    long = bytes(range(251)) * 5_000
    store.acquire("f").commit(
        Checkpoint(long, messages=[("t", long), ("t", b"2")], dead_letters=[letter(long)])
    )
    assert store.record("f") == long
    assert store.messages("t", 0, 1) == [Message(1, long)]
    assert store.backlog("t", 0) == 2
    assert [found.body for found in store.dead_letters("f", limit=1)] == [long]
    assert store.count_dead_letters("f") == store.discard("f") == 1


def test_a_commit_that_fails_midway_changes_nothing(store):
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"1", rows=[("u", "t", "k", b"1")]))
    with pytest.raises(TypeError):
        lease.commit(
            Checkpoint(b"2", clear=True, dead_letters=[letter(b"")], messages=[("t", None)])
        )
    assert (store.record("f"), list(store.rows("f"))) == (b"1", [("u", "t", "k", b"1")])
    assert store.dead_letters("f") == []
    lease.commit(Checkpoint(b"3"))
    assert store.record("f") == b"3"


def test_messages_are_paged_and_their_ids_never_reused(store):
    for body in (b"a", b"b", b"c"):
        store.post("@f", body)
    assert store.messages("@f", 1, 1) == [Message(2, b"b")]
    assert store.backlog("@f", 1) == 2
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", consumed=[("@f", 2)]))
    assert store.messages("@f", 0, 1) == [Message(3, b"c")]
    lease.commit(Checkpoint(b"", consumed=[("@f", 3)]))
    store.post("@f", b"d")
    assert store.messages("@f", 0, 9) == [Message(4, b"d")]


def test_a_reader_misses_nothing_from_concurrent_writers(store):
    def write(name):
        lease = store.acquire(name)
        for number in range(10):
            body = f"{name}{number}".encode()
            store.post("t", body)
            topics = ["t", "other"] if name < "c" else ["other", "t"]
            lease.commit(Checkpoint(b"", messages=[(topic, body) for topic in topics]))

    seen = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in "abcd"]
        done = False
        while not done:
            done = all(writer.done() for writer in writers)
            seen += store.messages("t", seen[-1].id if seen else 0, 100)
    assert [writer.exception() for writer in writers] == [None] * 4
    assert [message.id for message in seen] == list(range(1, 81))
    from_a = [message.body for message in seen if message.body.startswith(b"a")]
    assert from_a == [b"a%d" % (number // 2) for number in range(20)]


def test_dead_letters_are_numbered_per_flow_and_never_reuse_an_id(store):
    lease = store.acquire("f")
    lease.commit(Checkpoint(b"", dead_letters=[letter(b"a"), letter(b"b"), letter(b"c")]))
    store.acquire("g").commit(Checkpoint(b"", dead_letters=[letter(b"g")]))
    lease.commit(Checkpoint(b"", clear=True, resolved=[3], dead_letters=[letter(b"d")]))

    def ids(flow, **which):
        return [found.id for found in store.dead_letters(flow, **which)]

    assert ids("f") == [1, 2, 4]
    assert ids("f", limit=2) == [1, 2]
    assert ids("f", ids=[4, 3, 1, 4, 10**30]) == [1, 4]
    assert ids("f", ids=[4, 3, 2], limit=1) == [2]
    assert ids("f", ids=[]) == ids("f", limit=0) == []
    assert store.discard("f", []) == 0
    assert store.discard("f", [2, 3]) == 1
    assert store.discard("f") == 2
    lease.commit(Checkpoint(b"", dead_letters=[letter(b"e")]))
    assert (ids("f"), ids("g")) == ([5], [1])


def test_a_flow_has_one_lease_at_a_time(store):
    lease = store.acquire("f")
    assert lease.valid and store.running("f")
    assert store.acquire("f") is None
    assert store.acquire("F") is not None
    lease.release()
    assert not lease.valid and not store.running("f")
    assert store.acquire("f") is not None
    lease.release()
    assert store.running("f")
    with pytest.raises(Deposed):
        lease.commit(Checkpoint(b"late"))
    assert store.record("f") is None


def test_closing_a_store_frees_its_flows_for_another(state_url):
    with open_store(state_url) as second:
        with open_store(state_url) as first:
            first.acquire("f")
            assert second.running("f")
            assert second.acquire("f") is None
        assert second.acquire("f") is not None
    with pytest.raises(StoreError, match="was closed"):
        first.record("f")


def test_of_rivals_that_create_a_store_together_one_gets_the_flow(state_url):
    together = threading.Barrier(6, timeout=100)

    def compete(_):
        together.wait()
        with open_store(state_url) as store:
            together.wait()
            lease = store.acquire("f")
            together.wait()
            return lease is not None

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(compete, range(6))) == 1


def test_asking_who_runs_never_makes_acquire_fail(state_url):
    done = threading.Event()

    def look():
        with open_store(state_url) as onlooker:
            while not done.is_set():
                onlooker.running("f")

    with open_store(state_url) as store, ThreadPoolExecutor() as pool:
        onlookers = [pool.submit(look) for _ in range(2)]
        try:
            for _ in range(60):
                lease = store.acquire("f")
                assert lease is not None
                lease.release()
        finally:
            done.set()
    assert [onlooker.exception() for onlooker in onlookers] == [None, None]
