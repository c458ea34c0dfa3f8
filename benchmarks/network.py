"""A Webhook and an Http unit on loopback, each beside the aiohttp script that it replaces."""

import resource
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import orjson

from benchmarks import inputs
from benchmarks.cases import Settings, unit
from benchmarks.race import HERE, fresh_folder
from benchmarks.races import Setup

SCRIPT = HERE / "peers" / "network_aiohttp.py"
FLOWKIT = ("-m", "flowkit", "run", "flow.json")

Command = Sequence[object]


def network(setup: Setup) -> str:
    count, port = setup.size(5000), _free_port()

    def receive(command: Command, folder: Path) -> float:
        _write_flow(folder, unit("Webhook", port=port))
        with _serving(command, folder, port) as server:
            with closing(HTTPConnection("127.0.0.1", port)) as client:
                for number in range(count):
                    client.request("POST", "/", orjson.dumps({"n": number}))
                    client.getresponse().read()
            server.terminate()
            return _cpu_seconds(server)

    def call(command: Command, folder: Path) -> float:
        inputs.write_lines(folder / "in.jsonl", ({"n": number} for number in range(count)))
        request = unit("Http", url=f"http://127.0.0.1:{port}/{{{{ n }}}}", concurrency=10)
        _write_flow(folder, unit("Source", path="in.jsonl"), request)
        with _serving((SCRIPT, "answer", port), folder, port):
            return _cpu_seconds(_start(command, folder))

    def row(title: str, job: Callable[[Command, Path], float]) -> str:
        seconds: dict[Command, list[float]] = {FLOWKIT: [], (SCRIPT, job.__name__, port): []}
        for command in list(seconds) * setup.rounds:
            seconds[command].append(job(command, folder := fresh_folder(setup.scratch)))
            if (folder / "out.jsonl").read_bytes().count(b"\n") != count:
                raise SystemExit(f"{title}: {command} did not write {count:,} events.")
        ours, theirs = map(statistics.median, seconds.values())
        return f"| {title} | {count:,} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |"

    rows = ["### Over HTTP, in seconds of CPU time", ""]
    rows += ["| | requests | `run` | script | ratio |", "|---|--:|--:|--:|--:|"]
    return "\n".join([*rows, row("Webhook, one client", receive), row("Http, 10 at once", call)])


def _write_flow(folder: Path, *steps: Settings) -> None:
    chain = (*steps, unit("Sink", path="out.jsonl"))
    units = {f"U{number}": each for number, each in enumerate(chain)}
    (folder / "flow.json").write_bytes(
        orjson.dumps({"units": units, "links": [" -> ".join(units)]})
    )


def _start(command: Command, folder: Path) -> subprocess.Popen[bytes]:
    arguments = [sys.executable, *map(str, command)]
    return subprocess.Popen(arguments, cwd=folder, stderr=subprocess.DEVNULL)


def _cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    process.wait()
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


@contextmanager
def _serving(command: Command, folder: Path, port: int) -> Iterator[subprocess.Popen[bytes]]:
    with _start(command, folder) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.05)
            yield server
        finally:
            server.kill()


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])
