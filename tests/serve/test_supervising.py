"""Failures of flows, of the supervisor and of its machine."""

import json
import signal
import urllib.error
import urllib.request

import psutil

import flowkit
from tests.cli.helpers import SHOW, YEARLY, cli
from tests.processes import eventually, listens
from tests.serve.folder import counting, in_a_row, stop


def test_twelve_flows_through_edits_and_kills(folder):
    names = [f"flow{number}" for number in range(12)]
    edited, broken, removed, killed, *untouched = names
    for name in names:
        folder.write(name, counting(name))
    first = folder.serve()
    folder.wait_for_more(*names)
    pids = {name: folder.pid(name) for name in (broken, removed, *untouched)}

    folder.write(edited, counting(edited, 2))
    folder.write(broken, json.dumps(counting(broken, 2))[:60])
    folder.write("added", counting("added"))
    (folder.path / f"{removed}.json").unlink()
    folder.kill(killed)
    eventually(lambda: folder.labels(edited) == [1, 2])
    folder.wait_until(broken, "failing", "The edit is not applied: flow1.json has 1 problem")
    eventually(lambda: not psutil.pid_exists(pids[removed]))
    assert folder.wait_until(killed, "running")["serving"]["restarts"] == 1
    healthy = [edited, killed, "added", *untouched]
    folder.wait_for_more(broken, *healthy)
    assert all(folder.pid(name) == pids[name] for name in (broken, *untouched))
    eventually(lambda: len(folder.workers()) == 12)

    first.kill()
    eventually(lambda: not folder.workers())
    assert {folder.status(name)["condition"] for name in healthy} == {"down"}
    second = folder.serve()
    folder.wait_for_more(*healthy)
    assert not folder.wait_until(broken, "failing", "is not valid JSON")["running"]
    stop(second)
    assert folder.workers() == []
    folder.assert_each_tick_once(*names, "added")
    assert folder.labels(broken) == [1]


def test_a_second_supervisor_takes_over_every_flow_of_a_killed_one(folder, postgres_url):
    folder.state, names = postgres_url, ["a", "b", "c"]
    for name in names:
        folder.write(name, counting(name))
    first = folder.serve(FLOWKIT_LEASE_SECONDS="3")
    folder.wait_for_more(*names)
    leaders = folder.workers()
    second = folder.serve(FLOWKIT_LEASE_SECONDS="3")
    eventually(lambda: second.log().count("Standing by") == len(names))
    leaders[0].send_signal(signal.SIGSTOP)
    first.kill()
    leaders[0].kill()  # as when the machine dies, one lease is left to run out
    eventually(lambda: second.log().count("Running, as") == len(names))
    folder.wait_for_more(*names)
    standbys = {worker.pid for worker in psutil.Process(second.pid).children()}
    eventually(lambda: {folder.pid(name) for name in names} == standbys)
    stop(second)
    eventually(lambda: not folder.workers())
    folder.assert_each_tick_once(*names)


def test_a_flow_that_keeps_failing_backs_off_and_harms_no_other(folder, free_port):
    folder.write("good", counting("good"))
    folder.write("bad", counting("in the way/bad"))
    (folder.path / "in the way").touch()
    supervisor = folder.serve("--metrics", free_port)
    eventually(lambda: "bad: Restarting in 2 s." in supervisor.log())
    assert "bad: Restarting in 1 s." in supervisor.log()
    folder.wait_until("bad", "failing", "in the way")
    folder.wait_until("good", "running")

    def get(path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{free_port}/{path}") as response:
                return response.read().decode()
        except urllib.error.HTTPError as error:
            return f"{error.code} {error.read().decode()}"

    eventually(lambda: get("healthz") == "503 bad: it is restarting\n")
    eventually(lambda: 'flowkit_up{flow="bad"} 0.0' in get("metrics"))
    (folder.path / "in the way").unlink()
    folder.wait_for_more("good", "in the way/bad")
    eventually(lambda: get("healthz") == "ok\n")
    metrics = eventually(lambda: (text := get("metrics")).count("flowkit_active{") == 2 and text)
    assert metrics.count("# TYPE flowkit_events_total counter") == 1
    assert 'flowkit_restarts_total{flow="good"} 0.0' in metrics
    assert 'flowkit_restarts_total{flow="bad"} 0.0' not in metrics
    assert 'flowkit_events_total{flow="good",port="in",unit="Save"}' in metrics
    stop(supervisor)
    folder.assert_each_tick_once("good", "in the way/bad")


def test_idle_flows_are_woken_for_what_other_processes_store(folder):
    """Unless they are, they sleep for a minute."""
    save = {"type": "Sink", "path": "report.jsonl"}
    folder.write("load", in_a_row(Yearly=YEARLY, Tell={"type": "Publish", "topic": "sent"}))
    folder.write("nightly", in_a_row(Yearly=YEARLY))
    listen = {"type": "Subscribe", "topics": ["sent", "nightly"]}
    folder.write("report", in_a_row(Listen=listen, Save=save))
    supervisor = folder.serve()
    for name in ("load", "nightly", "report"):
        folder.wait_until(name, "running")
    with flowkit.connect(folder.path / "load.json") as load:
        load.send("Tell.in", {"n": 1})
        assert eventually(lambda: folder.events("report"), 30) == [{"n": 1}]
        load.pause()
        eventually(lambda: 'load: "load" is paused' in supervisor.log(), 30)
    cli("trigger", folder.path / "nightly.json")
    assert eventually(lambda: folder.events("report")[1:], 30)[0]["flow"] == "nightly"
    stop(supervisor)


def test_a_served_flow_is_woken_by_a_change_to_its_schedules(folder):
    each = {"type": "Scheduler", "key": "id", "cron_field": "cron"}
    folder.write("reports", in_a_row(Each=each, Save={"type": "Sink", "path": "reports.jsonl"}))
    supervisor = folder.serve()
    folder.wait_until("reports", "running")
    with flowkit.connect(folder.path / "reports.json") as reports:
        for count in (1, 2):
            reports.schedules("Each").set(count, at="2020-01-01")
            eventually(lambda: len(folder.events("reports")) == count, 20)  # noqa: B023
    assert [tick["id"] for tick in folder.events("reports")] == [1, 2]
    stop(supervisor)


TALK = """
import logging, sys
def talk(event):
    logging.info("logged")
    print("complained", file=sys.stderr)
"""


def test_every_log_line_names_its_flow_and_data_goes_to_stdout(folder):
    folder.write("own.py", TALK)
    once = {"type": "Tick", "fields": {"where": "#{WHERE}"}}
    flow = in_a_row(Once=once, Talk={"type": "Job", "call": "own:talk"}, Show=SHOW)
    flow["units"]["Yearly"] = YEARLY
    folder.write("bad", in_a_row(Every={"type": "Scheduler", "cron": "nope", "timezone": "x"}))
    logs = {}
    for form in ("text", "json"):
        folder.write("talker", flow | {"name": form, "variables": {"WHERE": "here"}})
        supervisor = folder.serve("--log-format", form, "--var", "WHERE=there")
        eventually(lambda it=supervisor: it.printed() and "bad.json has" in it.log())
        stop(supervisor)
        assert json.loads(supervisor.printed())["where"] == "there"
        logs[form] = [x for x in supervisor.log().splitlines()[1:] if "Ctrl-C" not in x]
    assert {line.split()[0] for line in logs["text"]} == {"text", "text:", "bad:"}
    assert "text: complained" in logs["text"]
    records = list(map(json.loads, logs["json"]))
    assert {record["flow"] for record in records} == {"json", "bad"}
    [logged] = [record for record in records if record["message"].endswith("logged")]
    assert (logged["unit"], logged["level"]) == ("Talk", "info")


def test_a_name_or_a_port_goes_to_one_flow_until_that_lets_go(folder, free_port):
    hook = in_a_row(Hook={"type": "Webhook", "port": free_port})
    folder.write("first", hook)
    folder.write("second", hook)
    folder.write("orders", counting("orders"))
    folder.write("copy", counting("copy") | {"name": "orders"})
    supervisor = folder.serve()
    folder.wait_until("second", "failing", f"Hook.port: first.json listens on port {free_port} too")
    folder.wait_until("first", "running")
    folder.wait_for_more("orders")
    clash = 'copy.json: name: the flow in orders.json is named "orders" too'
    assert clash in supervisor.log()
    assert clash in cli("status", folder.path, "--check", code=1).stdout
    assert folder.events("copy") == []
    (folder.path / "first.json").unlink()
    (folder.path / "orders.json").unlink()
    folder.wait_until("second", "running")
    eventually(lambda: listens(free_port))
    assert f":{free_port}/" in cli("status", folder.path / "second.json").stdout
    folder.wait_for_more("copy")
    stop(supervisor)
    counters = [event["counter"] for name in ("orders", "copy") for event in folder.events(name)]
    assert counters == list(range(len(counters)))


def test_only_flows_that_never_finish_are_served(folder):
    tell = {"type": "Http", "url": "#{env:NOT_SET}"}
    folder.write("once", in_a_row(Go={"type": "Tick"}, Tell=tell))
    folder.write("settings", {"REGION": "eu"})
    folder.write("rows", '{"n": 1}\n{"n": 2}\n')
    folder.write(".hidden.json", counting("hidden"))
    supervisor = folder.serve()
    eventually(lambda: "once: It finishes by itself, so it is not served." in supervisor.log())
    eventually(lambda: not folder.workers())
    assert "1 flow: 1 never run" in cli("status", folder.path, "--check").stdout
    stop(supervisor)
    assert len(supervisor.log().splitlines()) == 3


def test_a_bad_command_line_starts_nothing(folder):
    folder.write("a", counting("a") | {"variables": {"REGION": "eu"}})
    assert "is a file" in cli("serve", folder.path / "a.json", code=2).stderr
    assert '"none"' in cli("serve", folder.path, "--state", "none", code=2).stderr
    assert 'Did you mean "REGION"' in cli("serve", folder.path, "--var", "REGOIN=us", code=2).stderr
    assert "is not running it" in cli("restart", folder.path / "a.json", code=2).stderr
    assert [path.name for path in folder.path.iterdir()] == ["a.json"]
