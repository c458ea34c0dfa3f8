"""A folder of flows, served by the real command."""

import json
import os
import signal
import subprocess
from contextlib import suppress

import psutil

from flowkit.ops.overview import overview
from tests.processes import command, eventually, json_lines


def counting(name, label=1, **more):
    """A flow that writes ten ticks a second to NAME.jsonl."""
    units = {
        "Every": {"type": "Generator", "every": "100ms"},
        "Label": {"type": "Map", "set": {"label": str(label)}},
        "Save": {"type": "Sink", "path": f"{name}.jsonl"},
    }
    return {"units": units | more, "links": ["Every -> Label -> Save"]}


def in_a_row(**units):
    return {"units": units, "links": [" -> ".join(units)] if len(units) > 1 else []}


class Folder:
    def __init__(self, path):
        self.path, self.state = path, None
        self._supervisors = []

    def write(self, name, flow):
        text = flow if isinstance(flow, str) else json.dumps(flow)
        (self.path / (name if "." in name else f"{name}.json")).write_text(text)

    def serve(self, *options, within="", **environment):
        """The process has `log()` and `printed()` for what it has written so far."""
        out, err = (self.path / f".{len(self._supervisors)}.{each}" for each in ("out", "err"))
        state = ["--state", self.state] if self.state else []
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(
                command("serve", self.path / within, *state, *options),
                stdout=stdout,
                stderr=stderr,
                env=os.environ | environment,
            )
        process.log, process.printed = err.read_text, out.read_text
        self._supervisors.append(process)
        return process

    def workers(self):
        """All processes that run a flow of this folder, whether or not they have a supervisor."""
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if "flowkit.supervisor.worker" in (words := process.info["cmdline"] or [])
            and words[-1].startswith(f"{self.path}{os.sep}")
        ]

    def close(self):
        for process in self._supervisors:
            print(process.log())
            process.kill()
            process.wait()
        for worker in self.workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def status(self, name):
        [facts] = overview([self.path / f"{name}.json"], self.state)
        return facts

    def wait_until(self, name, condition, reason=""):
        def has_it():
            facts = self.status(name)
            is_noted = condition != "running" or (facts["serving"] or {}).get("state") == "running"
            matches = facts["condition"] == condition and reason in (facts["reason"] or "")
            return is_noted and matches and facts

        return eventually(has_it, pause=0.1)

    def pid(self, name):
        return eventually(lambda: (self.status(name)["serving"] or {}).get("pid"), pause=0.1)

    def kill(self, name):
        os.kill(self.pid(name), signal.SIGKILL)

    def events(self, name):
        return json_lines(self.path / f"{name}.jsonl")

    def wait_for_more(self, *names):
        counts = {name: len(self.events(name)) for name in names}
        for name in names:
            eventually(lambda name=name: len(self.events(name)) > counts[name] + 1, pause=0.05)

    def labels(self, name):
        return list(dict.fromkeys(event["label"] for event in self.events(name)))

    def assert_each_tick_once(self, *names):
        for name in names:
            events = self.events(name)
            assert [event["counter"] for event in events] == list(range(len(events))), name
            assert len({event["time"] for event in events}) == len(events) > 0


def stop(supervisor):
    supervisor.terminate()
    assert supervisor.wait(60) == 0
    assert "Traceback" not in supervisor.log()
