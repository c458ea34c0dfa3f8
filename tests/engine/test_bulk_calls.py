"""Calls that give many events, and calls that take many."""

import time
from datetime import timedelta

import pytest

from flowkit import Call, Unit, Values
from flowkit.testing import Bench
from tests.parts import Echo, Numbers, collect, flow_of


def paging(rows, failures=0, **call_settings):
    """A Call that gives rows in pages of 100, and breaks off halfway in its first attempts."""
    attempts = []

    class Paging(Call):
        outputs = ("out", "end")

        async def perform(self, event):
            attempts.append(event["n"])
            return self.pages(event, breaks=attempts.count(event["n"]) <= failures)

        async def pages(self, event, breaks):
            for start in range(0, rows, 100):
                yield [{**event, "row": row} for row in range(start, min(start + 100, rows))]
                if breaks and start + 100 >= rows / 2:
                    raise OSError("reset")

        def streamed(self, event, count):
            self.ctx.emit("end", {**event, "rows": count})

    return Paging(**call_settings), attempts


def rows_of(events, rows):
    return [{"n": n, "row": row} for n in range(events) for row in range(rows)]


@pytest.mark.parametrize("rows", [0, 5, 1024, 3000])
def test_a_retry_repeats_no_row(rows):
    with Bench(paging(rows, failures=1, retry={"max_retries": 1}, concurrency=2)[0]) as bench:
        bench.send("in", {"n": 0}, {"n": 1})
        bench.restart()
        bench.advance("1m")
        assert bench.take("out") == rows_of(2, rows)
        assert bench.take("end") == [{"n": 0, "rows": rows}, {"n": 1, "rows": rows}]


def test_a_call_that_fails_gives_no_rows():
    with Bench(paging(3000, failures=1)[0]) as bench:
        bench.send("in", {"n": 0})
        assert (bench.take("out"), bench.take("end"), len(bench.take("error"))) == ([], [], 1)


@pytest.mark.parametrize("sizes", [[3], [1000, 1000, 5], [2000]])
def test_columns_leave_as_events_in_their_place_among_lists(sizes):
    class Query(Call):
        async def perform(self, event):
            return self.pages()

        async def pages(self):
            for size in sizes:
                yield [{"n": -1}]
                yield {"n": Values(range(size)), "long": Values([2**70] * size)}

    with Bench(Query()) as bench:
        bench.send("in", {})
        pages = ([{"n": -1}, *({"n": n, "long": 2**70} for n in range(size))] for size in sizes)
        assert bench.take("out") == [event for page in pages for event in page]


def test_results_do_not_pile_up_before_a_full_queue():
    query, attempts = paging(10)
    limits = {"limits": {"queued_events": 5}}
    flow = flow_of("Query -> Slow", Query=query, Slow=Echo(rate_limit="100/s"), settings=limits)
    with Bench(flow) as bench:
        bench.send("Query.in", *({"n": n} for n in range(15)))
        assert len(attempts) < 12
        bench.advance("1m")
        assert bench.take("Slow.out") == rows_of(15, 10)


def test_rows_wait_while_a_commit_is_behind():
    taken, taken_during_commits = [], []

    def slow_write():
        before = len(taken)
        time.sleep(0.01)
        taken_during_commits.append(len(taken) - before)

    class Buffering(Unit):
        def batch_in(self, events):
            taken.extend(events)
            self.ctx.request_checkpoint()

        def flush(self):
            self.ctx.after_commit(slow_write)

    with Bench(flow_of("Query -> Out", Query=paging(3000)[0], Out=Buffering())) as bench:
        bench.send("Query.in", {"n": 0})
    assert taken == rows_of(1, 3000)
    assert max(taken_during_commits) <= 1100  # the first batch of the spool


def test_rows_wait_for_room_and_a_restart_repeats_none():
    query = paging(1100)[0]
    limits = {"limits": {"queued_events": 100}}
    flow = flow_of("Query -> Slow", Query=query, Slow=Echo(rate_limit="10/s"), settings=limits)
    with Bench(flow) as bench:
        bench.send("Query.in", {"n": 0})
        first = bench.take("Query.out")
        assert 0 < len(first) < 1100
        bench.restart()
        bench.advance("1h")
        assert first + bench.take("Query.out") == bench.take("Slow.out") == rows_of(1, 1100)
        assert bench.take("Query.end") == [{"n": 0, "rows": 1100}]


def test_a_stop_midway_resumes_from_the_spool_and_then_removes_it(tmp_path):
    query, attempts = paging(5000)
    flow = flow_of("Go -> Query", Go=Numbers(count=1), Query=query)
    flow.observe("Query.out").subscribe(lambda row: row["row"] == 1500 and flow.stop())
    before = collect(flow, "Query.out")
    assert not flow.run(state=tmp_path / "state.db").finished
    flow = flow_of("Go -> Query", Go=Numbers(count=1), Query=query)
    after = collect(flow, "Query.out")
    assert flow.run(state=tmp_path / "state.db").finished
    assert (before + after, attempts) == (rows_of(1, 5000), [0])
    assert list(tmp_path.rglob("*.spool")) == []


def test_a_stop_without_state_loses_no_row_silently():
    flow = flow_of("Go -> Query", Go=Numbers(count=1), Query=paging(5000)[0])
    flow.observe("Query.out").subscribe(lambda row: row["row"] == 1500 and flow.stop())
    out = collect(flow, "Query.out")
    assert (flow.run().dead_letters, out) == ([], rows_of(1, 5000))


def batching(failures=0, **call_settings):
    """A Call that takes four events at a time, and rejects those with "bad"."""
    batches = []

    class Batching(Call):
        batch_size = 4

        async def perform_batch(self, events):
            batches.append([event["n"] for event in events])
            if len(batches) <= failures:
                raise OSError("reset")
            return {i: ValueError("bad") for i, event in enumerate(events) if "bad" in event}

    return Batching(**call_settings), batches


def test_a_rejected_event_spares_its_batch():
    unit, batches = batching()
    with Bench(unit) as bench:
        bench.send("in", *({"n": n, "bad": 1} if n == 2 else {"n": n} for n in range(6)))
        assert [event["n"] for event in bench.take("out")] == [0, 1, 3, 4, 5]
        assert [event["n"] for event in bench.take("error")] == [2]
    assert batches == [[0, 1, 2, 3], [4, 5]]


def test_a_retried_batch_stays_as_it_was_while_later_events_gather():
    unit, batches = batching(failures=1, retry={"max_retries": 1})
    with Bench(unit) as bench:
        for n in range(7):
            bench.send("in", {"n": n})
            bench.restart()
        bench.advance(timedelta(seconds=1))
        assert bench.take("out") == [{"n": n} for n in range(7)]
    assert batches == [[0], [0], [1, 2, 3, 4], [5, 6]]


def test_a_batch_that_fails_fails_each_of_its_events():
    with Bench(batching(failures=1)[0]) as bench:
        bench.send("in", *({"n": n} for n in range(5)))
        assert [event["n"] for event in bench.take("error")] == [0, 1, 2, 3]
        assert bench.take("out") == [{"n": 4}]
