"""What idle flows cost under `flowkit serve`, and how soon they still act."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

import flowkit
from benchmarks.races import Setup
from flowkit.ops.overview import overview

_SECONDS_TO_SETTLE = 3
_SECONDS_FOR_EACH_ROUND = 20


def serving(setup: Setup) -> str:
    """Set FLOWKIT_STATE to measure with the state on a server."""
    count, folder = setup.size(50), setup.scratch / "served"
    folder.mkdir()
    for number in range(count):
        source = {"type": "Scheduler", "cron": "0 0 1 1 *"}
        if number % 5 == 4:
            source = {"type": "Subscribe", "topics": f"flow{number - 1}"}
        units = {"Start": source, "Save": {"type": "Sink", "path": f"{number}.jsonl"}}
        flow = {"units": units, "links": ["Start -> Save"]}
        (folder / f"flow{number}.json").write_text(json.dumps(flow))
    command = [sys.executable, "-m", "flowkit"]
    with subprocess.Popen([*command, "serve", folder, "--quiet"]) as process:
        try:
            start = _seconds_until(lambda: all(x["running"] for x in overview([folder])), 1)
            time.sleep(_SECONDS_TO_SETTLE)
            supervisor = psutil.Process(process.pid)
            workers = supervisor.children()
            own, theirs = _shares_of_a_core([supervisor], workers, setup.rounds)
            memory = [each.memory_full_info() for each in (supervisor, *workers)]
            send = max(_seconds_for_a_send(folder, number) for number in range(min(count, 10)))
            asked = time.monotonic()
            subprocess.run([*command, "status", folder, "--check"], check=True, capture_output=True)
            status = time.monotonic() - asked
        finally:
            process.terminate()
    figures = {
        "CPU in all, % of one core": f"{own + theirs:.2f}",
        "of which the supervisor": f"{own:.2f}",
        "memory in all (PSS), MB": f"{sum(each.pss for each in memory) / 2**20:,.0f}",
        "memory that each flow adds (USS), MB": f"{memory[-1].uss / 2**20:.0f}",
        "seconds until all run": f"{start:.1f}",
        "seconds from a `send` to its row, at worst": f"{send:.2f}",
        "seconds for `flowkit status FOLDER`": f"{status:.2f}",
    }
    rows = [
        f"### Serving {count} idle flows, a fifth of them subscribers",
        "",
        "| | |",
        "|---|--:|",
    ]
    return "\n".join([*rows, *(f"| {name} | {value} |" for name, value in figures.items())])


def _shares_of_a_core(
    first: list[psutil.Process], second: list[psutil.Process], rounds: int
) -> tuple[float, float]:
    seconds = rounds * _SECONDS_FOR_EACH_ROUND
    before = _cpu_seconds(first), _cpu_seconds(second)
    time.sleep(seconds)
    used = _cpu_seconds(first) - before[0], _cpu_seconds(second) - before[1]
    return 100 * used[0] / seconds, 100 * used[1] / seconds


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    """From the scheduler's count in nanoseconds. The usual one, in 10 ms steps, is too coarse."""
    threads = (path for x in processes for path in Path(f"/proc/{x.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def _seconds_for_a_send(folder: Path, number: int) -> float:
    output = folder / f"{number}.jsonl"
    with flowkit.connect(folder / f"flow{number}.json") as flow:
        flow.send("Save.in", {"number": number})
    return _seconds_until(lambda: output.exists() and output.stat().st_size > 0, 0.01)


def _seconds_until(condition: Callable[[], bool], pause: float) -> float:
    began = time.monotonic()
    while not condition():
        time.sleep(pause)
    return time.monotonic() - began
