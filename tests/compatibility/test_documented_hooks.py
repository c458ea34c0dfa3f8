"""Each hook that the guide of version 0.1.0 showed keeps its name and its meaning."""

import asyncio
import logging
import os
from typing import NamedTuple

import pytest

from flowkit import Call, CallError, Claim, Flow, FlowError, Unit
from flowkit.testing import Bench


def chain(*units):
    """A flow of these units in a row, and the list that its last unit's events go to."""
    flow, names, events = Flow(), "ABCD"[: len(units)], []
    for name, unit in zip(names, units, strict=True):
        flow.add(name, unit)
    if units[1:]:
        flow.link(" -> ".join(names))
    flow.observe(names[-1]).subscribe(events.append)
    return flow, events


class Part(NamedTuple):
    start: int
    stop: int

    def read(self):
        yield [{"n": n} for n in range(self.start, self.stop)]


class Count(Unit):
    to: int

    def open(self):
        self.position = self.ctx.table("position", int)

    def begin(self):
        self.ctx.wake()

    def pull(self):
        if part := self.next_shard(None, 100):
            self.ctx.emit_batch("out", next(part.read()))
            self.skip_shard(part, 0, 0)
        return bool(part)

    def progress(self):
        return self.position.get("", 0), self.to

    def next_shard(self, after, size):
        start = after.stop if after else self.position.get("", 0)
        return Part(start, min(start + size, self.to)) if start < self.to else None

    def skip_shard(self, shard, lines, events):
        self.position.put("", shard.stop)
        return 0


class Where(Unit):
    def stateless(self):
        return True

    def on_in(self, event):
        self.ctx.emit("out", {**event, "pid": os.getpid()})


def test_the_hooks_of_a_run_come_in_order(tmp_path, caplog):
    calls = []

    def noting(name):
        return lambda self=None: calls.append(name)

    class Noting(Unit):
        prepare, open, begin, resume = map(noting, ("prepare", "open", "begin", "resume"))
        caught_up, finish, close = map(noting, ("caught_up", "finish", "close"))
        committed = noting("committed")

        def batch_in(self, events):
            calls.append("batch")
            self.ctx.fail(events[0], ValueError("the first"), "in")
            self.ctx.count("seen", len(events))
            self.ctx.log("a batch", logging.WARNING)

        def flush(self):
            calls.append("flush")
            self.ctx.before_commit(noting("before"))
            self.ctx.after_commit(noting("after"))

    result = chain(Count(to=3), Noting())[0].run(state=tmp_path / "state.db")

    checkpoint = ["flush", "before", "after", "committed"]
    in_checkpoints = [name for name in calls if name in checkpoint]
    assert in_checkpoints == checkpoint * max(1, len(in_checkpoints) // 4)
    others = [name for name in calls if name not in checkpoint]
    assert others == ["prepare", "open", "begin", "batch", "caught_up", "finish", "close"]
    assert [letter["n"] for letter in result.dead_letters] == [0]
    assert result.counts["B"]["seen"] == 3
    assert "B: a batch" in caplog.messages


def test_resume_takes_the_place_of_begin_and_status_is_shown():
    class Starts(Unit):
        def begin(self):
            self.started_by = "begin"

        def resume(self):
            self.started_by = "resume"

        def on_in(self, event):
            pass

        def status(self):
            return {"started_by": self.started_by}

    with Bench(Starts()) as bench:
        assert bench.status()["started_by"] == "begin"
        bench.restart()
        assert bench.status()["started_by"] == "resume"


def test_a_source_of_your_own_is_pulled_or_split_into_shards():
    for workers in (1, 2):
        flow, events = chain(Count(to=500), Where())
        flow.run(workers=workers)
        assert [event["n"] for event in events] == list(range(500))
        assert any(event["pid"] != os.getpid() for event in events) == (workers == 2)


def test_a_listener_waits_for_room_and_for_its_checkpoint(tmp_path):
    calls = []

    class Listener(Unit):
        def behind(self):
            return "acknowledged" not in calls

        async def serve(self):
            await self.ctx.room()
            self.ctx.emit("out", {})
            await self.ctx.checkpointed()
            calls.append("acknowledged")

    class Receiver(Unit):
        def on_in(self, event):
            calls.append("received")

        def caught_up(self):
            calls.append("caught_up")

    assert chain(Listener(), Receiver())[0].run(state=tmp_path / "state.db").finished
    assert calls == ["received", "acknowledged", "caught_up"]


def test_calls_in_batches_in_streaks_and_in_a_dry_run(capsys):
    class Batched(Call):
        batch_size = 10

        async def perform_batch(self, events):
            refusal = CallError("odd", permanent=True)
            return {index: refusal for index, event in enumerate(events) if event["n"] % 2}

    class Quick(Call):
        async def perform(self, event):
            return event

        def streaks(self):
            return True

        async def perform_streak(self, event, go_on):
            def streak(event):
                while following := go_on({**event, "streak": True}):
                    event = following
                return {**event, "streak": True}

            return await asyncio.to_thread(streak, event)

        def rehearse(self, event):
            self.ctx.preview({"would_call": event["n"]})

    flow, events = chain(Count(to=20), Batched(retry={"max_retries": 3}), Quick())
    assert [letter["n"] for letter in flow.run().dead_letters] == list(range(1, 20, 2))
    assert [event["n"] for event in events] == list(range(0, 20, 2))
    assert events[0]["streak"]
    chain(Count(to=1), Quick())[0].run(dry_run=True)
    assert capsys.readouterr().out == '{"unit":"B","would_call":0}\n'


@pytest.mark.parametrize(
    ("hook", "answer", "message"),
    [
        ("problems", [("path", "is wrong")], "is wrong"),
        ("launch_problems", [("path", "is locked")], "is locked"),
        ("requires", {"no_such_module": "special"}, "special"),
        ("claims", [Claim("path", "same.csv", alone=True)], "B writes this file too"),
    ],
)
def test_a_unit_can_refuse_to_start(hook, answer, message):
    class Passing(Where):
        path: str = ""

    refusing = type("Refusing", (Passing,), {hook: lambda self: answer})
    with pytest.raises(FlowError, match=message):
        chain(Count(to=1), refusing(), refusing())[0].run()
