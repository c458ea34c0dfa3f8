"""`connect` gives the same answers from a flow, from its file and from its name alone."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import flowkit
from flowkit import Flow, FlowError, Refused, RunError, Schedule, Unit
from flowkit_units import Generator, Job, Map, Scheduler, Sink, Subscribe, Window
from tests.cli.helpers import SAVE, YEARLY, chain, cli, cli_json, process, ticks
from tests.parts import Relay, collect, flow_of
from tests.processes import eventually, json_lines

FLAKY = """
import os
from flowkit import Flow
from flowkit_units import Job, Scheduler, Sink

def work(tick):
    if tick["counter"] == 1 and not os.path.exists("mended"):
        raise OSError("not yet")

flow = Flow("shop")
flow.add("Past", Scheduler(cron="0 9 * * *", timezone="Asia/Tokyo", start="2001-01-01", limit=3))
flow.add("Yearly", Scheduler(cron="0 0 1 1 *", timezone="Asia/Tokyo"))
flow.add("Work", Job(call=work)).add("Save", Sink(path="out.jsonl")).link("Past -> Work -> Save")
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shop(tmp_path):
    """A connection by name to a flow that another process runs, once its second tick has failed."""
    (tmp_path / "app.py").write_text(FLAKY)
    with process("run", "app:flow"), flowkit.connect("shop") as shop:
        eventually(lambda: len(json_lines(tmp_path / "out.jsonl")) == 2 and shop.dead_letters())
        yield shop


def counters(folder):
    return sorted(event["counter"] for event in json_lines(folder / "out.jsonl"))


def test_a_name_gives_the_history_and_status_that_the_file_gives(tmp_path, state_url):
    divide = {"type": "Map", "set": {"y": "1 / (counter - 7)"}}
    path = chain(tmp_path, Every=ticks(50, timezone="Asia/Tokyo"), Divide=divide, Save=SAVE)
    cli("run", path, "--state", state_url, code=1)
    by_name, by_file = (flowkit.connect(each, state=state_url) for each in ("flow", path))
    assert len(by_name.history(limit=0)) == 50
    assert by_name.history(limit=0) == by_file.history(limit=0)
    assert by_name.history("2001-01-01 00:07") == by_file.history("2001-01-01 00:07")
    assert [tick["time"].minute for tick in by_name.history(failed=True)] == [7]
    assert by_name.status() == by_file.status()
    assert by_name.dead_letters() == by_file.dead_letters() == by_name.dead_letters(1)
    assert by_name.discard() == 1
    assert by_file.dead_letters() == []


def test_a_name_knows_schedules_that_were_built_in_python():
    class Own(Scheduler):
        extra: int = 0

    span = {"start": "2001-01-01", "limit": 3}
    flow = flow_of(
        A=Own(cron=Schedule("0 9 * * *", timezone="Asia/Tokyo"), extra=1, **span),
        B=Generator(every=timedelta(hours=1), timezone=ZoneInfo("Asia/Tokyo"), **span),
        C=Scheduler(cron="@yearly", timezone="Asia/Tokyo"),
    )
    flow.run(state="state.db", due=True)
    by_name = flowkit.connect("test", state="state.db")
    assert len(by_name.history()) == 6
    assert by_name.history(start="2001-01-02") == flow.history(start="2001-01-02")
    assert by_name.status() == flow.status()
    assert by_name.status()["units"]["C"]["next_tick"]


def test_the_settings_of_other_units_are_not_stored(tmp_path):
    flow_of(A=Map(set={"x": "'hunter2'"})).run(state="state.db")
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.glob("state.db*-wal"))
    assert b"hunter2" not in (tmp_path / "state.db").read_bytes()


def test_looking_at_a_flow_that_never_ran_creates_nothing(tmp_path):
    shop = flowkit.connect("shop", state="state.db")
    assert (shop.history(), shop.dead_letters(), shop.unpause()) == ([], [], False)
    assert not shop.status()["checkpoint"]
    assert not any(tmp_path.iterdir())
    with pytest.raises(FlowError, match="never run"):
        shop.trigger()
    Flow("shop").add("A", Relay()).run(state="state.db")
    assert shop.status()["finished"]


def test_a_name_steers_the_flow(tmp_path):
    path, flow = chain(tmp_path, Every=YEARLY, Save=SAVE), flowkit.connect("flow")
    cli("run", path, "--due")
    assert (flow.pause(), flow.pause(), flow.trigger()) == (True, False, "Every")
    assert cli_json("status", path)["paused"]
    with pytest.raises(FlowError, match='Did you mean "Every"'):
        flow.trigger("Evry")
    assert flow.unpause()
    cli("run", path, "--due")
    assert counters(tmp_path) == [None]


def test_a_name_leaves_a_replay_to_the_running_flow(shop, tmp_path):
    with pytest.raises(FlowError, match='no dead letter "9"'):
        shop.replay(9)
    (tmp_path / "mended").touch()
    assert shop.replay().posted == 1
    eventually(lambda: counters(tmp_path) == [0, 1, 2] and not shop.history(failed=True))


def test_a_name_leaves_a_rerun_to_the_running_flow(shop, tmp_path):
    assert shop.rerun(failed=True).dead_letters[0]["error"] == "not yet"
    with pytest.raises(Refused, match="Save"):
        shop.rerun("2001-01-01 09:00")
    (tmp_path / "mended").touch()
    assert shop.rerun(datetime(2001, 1, 2, tzinfo=UTC)).finished
    assert (counters(tmp_path), shop.dead_letters()) == ([0, 1, 2], [])
    assert shop.rerun(failed=True) is None


@pytest.mark.parametrize("operation", ["replay", "rerun"])
def test_a_name_cannot_recover_a_flow_that_is_not_running(operation):
    Flow("shop").add("A", Relay()).run(state="state.db")
    with pytest.raises(RunError, match=f'"shop" is not running, and a {operation} needs its code'):
        getattr(flowkit.connect("shop", state="state.db"), operation)()


def flaky(mended, loops):
    async def work(tick):
        loops.append(asyncio.get_running_loop())
        return 1 / len(mended)

    once = Scheduler(cron="@daily", start="2001-01-01", limit=1)
    return flow_of("Once -> Work -> Save", Once=once, Work=Job(call=work), Save=Sink(path="o.csv"))


@pytest.mark.parametrize("recover", [lambda x: x.replay(), lambda x: x.rerun(failed=True)])
def test_a_flow_recovers_itself_when_it_is_not_running(recover, tmp_path):
    flow = flaky(mended := [], [])
    flow.run(state="state.db")
    mended.append(True)
    recover(flow)
    assert [tick["state"] for tick in flow.history()] == ["ok"]
    assert len((tmp_path / "o.csv").read_text().splitlines()) == 2


def test_a_rerun_uses_the_applications_loop_unless_its_caller_blocks_that():
    async def main():
        async with flow.running(state="state.db"):
            shop = flowkit.connect("test", state="state.db")
            await asyncio.to_thread(eventually, shop.dead_letters)
            await asyncio.to_thread(shop.rerun, failed=True)
            shop.rerun(failed=True)
        return [loop is asyncio.get_running_loop() for loop in loops]

    flow = flaky([], loops := [])
    assert asyncio.run(main()) == [True, True, False]


def test_a_replay_that_would_be_wrong_raises():
    def check(tick):
        return 1 / tick["counter"]

    flow = flow_of(
        "Every -> Check -> Sum -> Save",
        Every=Scheduler(cron="@hourly", start="2001-01-01", limit=30),
        Check=Job(call=check),
        Sum=Window(size="1d", time_field="time", aggregate={"n": "count()"}),
        Save=Sink(path="out.jsonl"),
    )
    flow.run(state="state.db")
    with pytest.raises(Refused, match="Dead letter 1 stays"):
        flow.replay()
    assert len(flow.dead_letters()) == 1


def test_a_flow_without_state_can_be_steered_while_it_runs():
    flow = flow_of(Every=Scheduler(cron="0 0 1 1 *"), News=Subscribe(topics="news"))
    extra, news = collect(flow, "Every"), collect(flow, "News")
    flow.start()
    flow.trigger()
    flow.publish("news", {"n": 1})
    eventually(lambda: extra and news == [{"n": 1}])
    flow.pause()
    eventually(lambda: flow.status()["paused"])
    assert flow.status()["running"]
    with pytest.raises(FlowError, match="state="):
        flow.dead_letters()
    flow.stop()
    with pytest.raises(RunError, match="not running"):
        flow.trigger()


@pytest.mark.parametrize("state", [None, "state.db"])
def test_an_engine_that_dies_says_why_at_once(state, caplog):
    class Feed(Unit):
        async def serve(self):
            await asyncio.to_thread(eventually, lambda: broken)
            raise OSError("the feed is gone")

    flow, broken = flow_of(Feed=Feed(), A=Relay()), []
    assert flow.start(state=state).status()["error"] is None
    broken.append(True)
    eventually(lambda: '"test" has stopped: OSError: the feed is gone' in caplog.text)
    for each in [flow, flowkit.connect("test", state=state)] if state else [flow]:
        assert (each.status()["running"], each.is_running()) == (False, False)
        assert "the feed is gone" in each.status()["error"]
    with pytest.raises(RunError, match="the feed is gone"):
        flow.stop() if state else flow.send("A", {})
    if state:
        broken.clear()
        flow.start(state=state).stop()
        broken.append(True)
        assert flowkit.connect("test", state=state).status()["error"] is None


def test_a_running_flow_cannot_be_changed():
    flow = flow_of(A=Relay(), B=Relay()).start()
    for change in (lambda: flow.add("C", Relay()), lambda: flow.link("A -> B")):
        with pytest.raises(RunError, match="is running"):
            change()
    flow.stop()
    assert flow.add("C", Relay()).link("A -> B").run().finished


def test_due_without_state_says_that_it_cannot_remember(caplog):
    flow = flow_of(Every=Scheduler(cron="@daily"))
    flow.run(due=True, state="state.db")
    assert not caplog.text
    flow.run(due=True)
    assert "cannot remember" in caplog.text
