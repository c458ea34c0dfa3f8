"""Times each unit that needs no server, each format and each command, through both interfaces."""

import re
import resource
import shutil
import statistics
from itertools import pairwise
from pathlib import Path

import orjson

from benchmarks import inputs
from benchmarks.cases import CASES, EVENTS, Case, Settings, unit
from benchmarks.race import HERE, Entrant, digest, flowkit, peer
from benchmarks.races import Setup
from flowkit import Flow
from flowkit_units import Sink, Source

COMMANDS = [
    "--help",
    "cron @daily",
    "units",
    "schema",
    "import crontab",
    *(f"{each} flow.json" for each in ("check", "test", "graph", "run", "status", "errors")),
    "send flow.json U1.in {}",
    "backfill flow.json --from 2026-01-01 --to 2026-01-02",
]


def wide(setup: Setup) -> str:
    rows = [
        "### Every unit and format, in seconds of CPU time, 1 core",
        "",
        "| | events | `run` | script | ratio | MB | `observe` | `events()` | `operator()` |",
        "|---|" + "--:|" * 8,
        *(_row(_time_case(setup, case)) for case in CASES if re.search(setup.only, case.name)),
    ]
    return "\n".join(rows)


def commands(setup: Setup) -> str:
    rows = ["### Every command", "", "| | ms, 3 units | MB | ms, 1,002 units | MB |"]
    return "\n".join([*rows, "|---|--:|--:|--:|--:|", *map(_row, _time_commands(setup))])


def _time_case(setup: Setup, case: Case) -> list[object]:
    """`run` and the script are whole processes. From Python there is no state and no start-up."""
    size, (source, sink) = setup.size(case.size), _ends(case)
    ours, paths = flowkit("run", "flow.json"), (source.get("path", ""), sink.get("path", ""))
    script = peer("script", "plain.py", case.name, size, *paths)
    seconds: list[list[float]] = [[], []]
    digests = set()
    for round_number in range(setup.rounds):
        for entrant, times in zip((ours, script), seconds, strict=True):
            times.append(_cpu_seconds(entrant, folder := _folder_with(setup, case, size)))
            if not round_number and (output := folder / "out.jsonl").exists():
                digests.add(digest(output, ordered=False))
    if len(digests) > 1:
        raise SystemExit(f"{case.name}: the script wrote other events than flowkit.")
    by_command, by_script = map(statistics.median, seconds)
    python = Entrant(case.name, [HERE / "wide_python.py"])
    python.run(_folder_with(setup, case, size), cores=1)
    ratio, embedded = by_command / by_script, orjson.loads(python.printed[0])
    return [case.name, size, by_command, by_script, ratio, ours.megabytes, *embedded]


def _time_commands(setup: Setup) -> list[list[object]]:
    rows: list[list[object]] = [[f"`{command.split()[0]}`"] for command in COMMANDS]
    ticks = unit("Scheduler", cron="@hourly", start="2026-01-01", end="2026-01-02")
    for maps in (1, 1000):
        folder = _folder_with(setup, Case("", ticks, (unit("Map", set={"a": "1"}),) * maps), 0)
        (folder / "crontab").write_text("0 3 * * * backup\n" * maps)
        for row, command in zip(rows, COMMANDS, strict=True):
            entrant = flowkit(*command.split())
            entrant.run(folder, cores=1)
            row += entrant.median * 1000, entrant.megabytes
    return rows


def _cpu_seconds(entrant: Entrant, folder: Path) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    entrant.run(folder, cores=1)
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def _ends(case: Case) -> tuple[Settings, Settings]:
    source, sink = (
        unit(kind, path=end) if isinstance(end, str) else end
        for kind, end in (("Source", case.source), ("Sink", case.sink))
    )
    return source, sink


def _folder_with(setup: Setup, case: Case, size: int) -> Path:
    """A new folder with the case as flow.json, and the files that it reads."""
    folder = setup.scratch / "wide"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "tables.db").touch()
    shutil.copy(HERE / "flows" / "trivial.py", folder)
    source, sink = _ends(case)
    for name in {each["path"] for each in (source, *case.beside) if "path" in each}:
        (folder / name).hardlink_to(_input(setup.scratch / str(size), name))
    units = {f"U{number}": each for number, each in enumerate((source, *case.steps, sink))}
    flow = {
        "units": units | {f"B{number}": each for number, each in enumerate(case.beside)},
        "links": [*map(" -> ".join, pairwise(units)), *case.links],
        "limits": {"keys": max(size, 1_000_000), "dead_letters": max(size, 100_000)},
        "tests": [{"steps": [{"send": {"U1.in": {}}}, {"expect": {"U1.error": []}}]}],
    }
    (folder / "flow.json").write_bytes(re.sub(b'"SIZE"|SIZE', b"%d" % size, orjson.dumps(flow)))
    return folder


def _input(folder: Path, name: str) -> Path:
    """The folder's name is the number of events."""
    kind, path = name.partition(".")[0], folder / name
    folder.mkdir(exist_ok=True)
    if not path.exists() and name == f"{kind}.jsonl":
        inputs.write_lines(path, EVENTS[kind](int(folder.name)))
    elif not path.exists():
        flow = Flow().add("Read", Source(path=str(_input(folder, f"{kind}.jsonl"))))
        flow.add("Write", Sink(path=str(path))).link("Read -> Write").run()
    return path


def _row(cells: list[object]) -> str:
    texts = (
        f"{cell:,.{2 * (cell < 10)}f}" if isinstance(cell, int | float) else str(cell or "")
        for cell in cells
    )
    return f"| {' | '.join(texts)} |"
