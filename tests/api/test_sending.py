"""`send` and `publish` lose nothing: on a leader, on a standby, with no run, or from inside."""

import asyncio
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager

import pytest

import flowkit
from flowkit import FlowError, RunError, Unit
from flowkit_units import Function, Job, Subscribe
from tests.parts import Relay, collect, flow_of, ns, numbers
from tests.processes import eventually, json_lines

KILLS = int(os.environ.get("SEND_KILLS", "4"))

WORKER = """
import asyncio, os, sys
from flowkit import Flow
from flowkit_units import Function, Job, Sink, Subscribe

def echo(event):
    flow.send("Echoed", event)
    flow.publish("echoes", event)

flow = Flow("shop").add("Save", Sink(path="sent.jsonl")).add("Echo", Function(call=echo))
flow.add("Echoed", Sink(path="echoed.jsonl")).add("Published", Sink(path="published.jsonl"))
flow.add("Heard", Sink(path="heard.jsonl")).add("Called", Sink(path="called.jsonl"))
flow.add("News", Subscribe(topics="news")).add("Echoes", Subscribe(topics="echoes"))
flow.add("Call", Job(call=lambda event: flow.send("Called", event)))
flow.link("News -> Published", "Echoes -> Heard", "News -> Echo", "News -> Call")

async def serve(state, worker):
    async with flow.running(state=state):
        for n in range(10**9 if worker != "quiet" else 0):
            events = [{"id": f"{worker}/{n}", "part": part} for part in range(3)]
            await flow.send_async("Save", events) if n % 2 else flow.send("Save", events)
            flow.publish("news", events[0])
            os.write(1, f"{worker}/{n}\\n".encode())
            await asyncio.sleep(0.003)
        await asyncio.Event().wait()

asyncio.run(serve(*sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Total(Unit):
    """Emits how many events it has had, each time that it is told that its input has ended."""

    def open(self):
        self.count = 0

    def batch_in(self, events):
        self.count += len(events)

    def finish(self):
        self.ctx.emit("out", {"n": self.count})


@contextmanager
def workers(folder, state):
    """Gives the function that starts a web worker, which notes each send that has returned."""
    (folder / "worker.py").write_text(WORKER)
    started = []

    def start(name):
        environment = os.environ | {"FLOWKIT_LEASE_SECONDS": "1"}
        with (folder / "accepted").open("a") as accepted:
            command = [sys.executable, "worker.py", state, name]
            started.append(subprocess.Popen(command, stdout=accepted, env=environment))
        return started[-1]

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.mark.parametrize("state_url", ["sqlite", "postgres"], indirect=True)
def test_nothing_that_was_accepted_is_lost_or_doubled_when_workers_are_killed(tmp_path, state_url):
    def accepted():
        return (tmp_path / "accepted").read_text().split()

    def ids(file):
        return Counter(event["id"] for event in json_lines(tmp_path / f"{file}.jsonl"))

    rng = random.Random(1)
    with workers(tmp_path, state_url) as start:
        alive = [start("a"), start("b")]
        eventually(lambda: {"a/0", "b/0"} <= set(accepted()) and ids("heard"))
        for kill in range(KILLS):
            time.sleep(rng.random() / 3)
            victim = alive.pop(kill % 3 == 2)
            assert victim.poll() is None
            victim.kill()
            alive.append(start(f"w{kill}"))
            eventually(lambda kill=kill: f"w{kill}/0" in accepted())
        for process in alive:
            process.kill()
            process.wait()
        start("quiet")
        files, wanted = ("sent", "published", "echoed", "heard", "called"), set(accepted())
        eventually(lambda: all(wanted <= ids(file).keys() for file in files))
    sent = ids("sent")
    assert {sent[each] for each in wanted} == {3}
    assert max(sent.values()) == 3
    assert {count for file in files[1:4] for count in ids(file).values()} == {1}
    own = [int(each[2:]) for each in sent if each.startswith("a/")]
    assert own == sorted(own)


def test_a_worker_that_was_frozen_and_replaced_stands_by_again(tmp_path, postgres_url):
    shop = flowkit.connect("shop", state=postgres_url)

    def arrives(n):
        shop.send("Save", {"n": n})
        eventually(lambda: n in ns(json_lines(tmp_path / "sent.jsonl")))

    with workers(tmp_path, postgres_url) as start:
        first = start("quiet")
        arrives(0)
        eventually(lambda: not shop.status()["mail"])
        time.sleep(0.5)
        first.send_signal(signal.SIGSTOP)
        second = start("quiet")
        arrives(1)
        first.send_signal(signal.SIGCONT)
        second.kill()
        arrives(2)
    assert ns(json_lines(tmp_path / "sent.jsonl")) == [0, 1, 2]


def test_what_the_flow_sends_itself_is_in_the_checkpoint_that_has_its_cause(tmp_path):
    """Each lap is sent while the last is delivered, so that some lap is unread at a checkpoint."""
    (tmp_path / "laps.py").write_text(
        "import os, sys, flowkit, flowkit_units as units\n"
        "def lap(event):\n"
        "    if sys.argv[1:] and os.path.exists('out.jsonl') and os.path.getsize('out.jsonl'):\n"
        "        os.kill(os.getpid(), 9)\n"
        "    if sys.argv[1:] or event['n'] % 100:\n"
        "        flow.send('Lap', {'n': event['n'] + 1})\n"
        "    return event\n"
        "flow = flowkit.Flow().add('Lap', units.Function(call=lap))\n"
        "flow.add('Save', units.Sink(path='out.jsonl')).link('Lap -> Save')\n"
        "flow.run(state='state.db', resume=True)\n"
    )
    flowkit.connect("flow", state="state.db").send("Lap", {"n": 1})
    assert subprocess.run([sys.executable, "laps.py", "die"]).returncode == -9
    before = len(json_lines(tmp_path / "out.jsonl"))
    subprocess.run([sys.executable, "laps.py"], check=True)
    laps = ns(json_lines(tmp_path / "out.jsonl"))
    assert laps == list(range(1, len(laps) + 1))
    assert len(laps) > before
    assert laps[-1] % 100 == 0


def test_events_wait_for_a_flow_that_has_never_run(state_url):
    with flowkit.connect("test", state=state_url) as shop:
        shop.send("A", {"n": 0})
        shop.send("A.in", ({"n": n} for n in (1, 2)))
        shop.send("A", [])
        shop.send("Gone", {"n": 3})
        shop.publish("news", numbers(2))
        flow = flow_of(A=Relay(), News=Subscribe(topics="news"))
        sent, news = collect(flow, "A"), collect(flow, "News")
        [letter] = flow.run(state=state_url, due=True).dead_letters
        assert (sent, news, letter["n"]) == (numbers(3), numbers(2), 3)
        with pytest.raises(FlowError, match='no unit "Gone"'):
            shop.send("Gone", {})


def test_a_flow_keeps_what_is_sent_after_its_run_for_the_next():
    flow = flow_of(A=Relay())
    with pytest.raises(RunError, match="connect"):
        flow.send("A", {})
    flow.start(state="state.db").stop()
    flow.send("A", {})
    assert flow.run(state="state.db").counts["A"]["in"] == 1


def test_bad_input_is_refused_whole():
    shop = flowkit.connect("test", state="state.db")
    with pytest.raises(FlowError, match=r"type object \(at \[2000\]\.x\)"):
        shop.send("A", [*numbers(2000), {"x": object()}])
    with pytest.raises(TypeError, match="an event is a dict, not str"):
        shop.send("A", "text")
    with pytest.raises(FlowError, match='starts with "@"'):
        shop.publish("@test", {})
    assert shop.status()["mail"] == 0


@pytest.mark.parametrize("ending", ["run", "wait", "stop"])
def test_a_backlog_of_many_pages_is_all_taken_before_the_input_ends(ending):
    flow, events = flow_of("A -> Total", A=Relay(), Total=Total()), [{"text": "x" * 500}] * 8000
    totals = collect(flow, "Total")
    if ending == "run":
        flowkit.connect(flow, state="state.db").send("A", events)
        result = flow.run(state="state.db")
    else:
        flow.start(state="state.db").send("A", events)
        result = getattr(flow, ending)()
    assert result.counts["A"]["in"] == 8000
    assert ns(totals) == ([] if ending == "stop" else [8000])


def test_a_timer_that_is_due_at_the_start_waits_for_the_stored_backlog():
    class Early(Total):
        def begin(self):
            self.ctx.set_timer("", self.ctx.now())

        def timer(self, key):
            super().finish()

    flow = flow_of(A=Early())
    totals = collect(flow, "A")
    flowkit.connect(flow, state="state.db").send("A", [{"text": "x" * 500}] * 8000)
    flow.run(state="state.db")
    assert ns(totals) == [8000, 8000]


def test_a_backlog_stays_in_the_store_while_its_unit_is_full():
    release, settings = threading.Event(), {"limits": {"queued_events": 100}}
    flow = flow_of(Work=Job(call=lambda event: release.wait()), settings=settings)
    done = collect(flow, "Work")
    flow.start(state="state.db").send("Work", numbers(5000))
    assert eventually(lambda: flow.status()["units"]["Work"].get("queued")) < 2000
    release.set()
    assert flow.wait().finished
    assert ns(done) == list(range(5000))


def test_send_async_leaves_the_loop_free_while_the_store_is_locked():
    async def main():
        await shop.send_async("A", {"n": -1})
        with closing(sqlite3.connect("state.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            sending = asyncio.gather(*(shop.send_async("A", event) for event in numbers(200)))
            await asyncio.sleep(0.2)
            assert not sending.done()
        await sending

    shop, flow = flowkit.connect("test", state="state.db"), flow_of(A=Relay())
    asyncio.run(main())
    seen = collect(flow, "A")
    flow.run(state="state.db")
    assert sorted(ns(seen)) == list(range(-1, 200))


def test_send_async_waits_for_room_without_state():
    async def main():
        async with flow:
            for event in numbers(50):
                await flow.send_async("A", event)
                waiting.append(event["n"] - len(seen))

    flow, waiting = flow_of(A=Relay(), settings={"limits": {"queued_events": 5}}), []
    seen = collect(flow, "A")
    asyncio.run(main())
    assert (seen, max(waiting)) == (numbers(50), 4)


def test_a_task_that_sends_just_before_the_start_is_refused_and_not_held():
    async def send():
        with pytest.raises(RunError, match="not running"):
            flow.send("A", {})

    async def main():
        early = asyncio.create_task(send())
        async with flow:
            await early

    flow = flow_of(A=Relay())
    asyncio.run(main())


def test_what_the_flow_sends_itself_as_it_closes_waits_for_the_next_run():
    class Leaving(Unit):
        def close(self):
            flow.send("A", {})

    flow = flow_of(A=Relay(), Leaving=Leaving())
    flow.run(state="state.db")
    assert flow.run(state="state.db").counts["A"]["in"] == 1


def test_an_event_that_cannot_be_stored_fails_the_call_that_sends_it():
    flow = flow_of(A=Function(call=lambda event: flow.send("B", {"x": object()})), B=Relay())
    flow.start(state="state.db").send("A", {})
    [letter] = flow.wait().dead_letters
    assert "cannot store" in letter["error"]


def test_workers_that_are_forked_after_a_send_have_connections_of_their_own(state_url):
    program = (
        "import os, sys, flowkit\n"
        "shop = flowkit.connect('test', state=sys.argv[1])\n"
        "shop.send('A', {})\n"
        "child = os.fork()\n"
        "for _ in range(50): shop.send('A', {})\n"
        "sys.exit(child and os.wait()[1] != 0)\n"
    )
    subprocess.run([sys.executable, "-c", program, state_url], check=True, timeout=120)
    assert flow_of(A=Relay()).run(state=state_url).counts["A"]["in"] == 101
