"""Times whole processes in turn, on equal cores, and checks that they wrote the same."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import orjson

HERE = Path(__file__).parent
SECONDS_WORTH_REPEATING = 20


@dataclass
class Entrant:
    """A command that writes out.jsonl in the folder in which it runs."""

    name: str
    arguments: Sequence[object]
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0
    printed: list[bytes] = field(default_factory=list)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def run(self, folder: Path, cores: int) -> None:
        allowed = sorted(os.sched_getaffinity(0))[-cores:]
        report = folder / "usage.txt"
        # A process inherits its parent's peak memory, so a small launcher stands in between.
        command = [sys.executable, "-S", HERE / "launcher.py", report, *self.arguments]
        done = subprocess.run(
            list(map(str, command)),
            cwd=folder,
            capture_output=True,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
            raise SystemExit(f"{self.name} failed:\n{done.stderr[-2000:].decode()}")
        seconds, kilobytes = map(float, report.read_text().split())
        self.seconds.append(seconds)
        self.megabytes = max(self.megabytes, kilobytes / 1024)
        self.printed.append(done.stdout)


def flowkit(*arguments: object, name: str = "flowkit") -> Entrant:
    return Entrant(name, ["-m", "flowkit", *arguments])


def peer(name: str, script: str, *arguments: object) -> Entrant:
    return Entrant(name, [HERE / "peers" / script, *arguments])


def fresh_folder(scratch: Path) -> Path:
    """An empty folder but for the flows, which keep their state and output beside them."""
    folder = scratch / "run"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "flows", folder)
    os.sync()  # or the next entrant would pay for this one's unwritten pages
    time.sleep(0.1)
    return folder


def race(
    entrants: list[Entrant], scratch: Path, *, rounds: int, cores: int = 1, ordered: bool = True
) -> None:
    digests = set()
    for round_number in range(rounds):
        for entrant in entrants:
            if round_number and entrant.median > SECONDS_WORTH_REPEATING:
                continue
            folder = fresh_folder(scratch)
            entrant.run(folder, cores)
            if not round_number:
                digests.add(digest(folder / "out.jsonl", ordered))
                if len(digests) > 1:
                    raise SystemExit(f"{entrant.name} wrote other events than {entrants[0].name}.")


def table(title: str, entrants: list[Entrant]) -> str:
    ours = entrants[0].median
    rows = [
        f"### {title}",
        "",
        "| | seconds | range | MB | time ÷ flowkit's |",
        "|---|--:|--:|--:|--:|",
    ]
    rows += [
        f"| {each.name} | {each.median:.2f} | {min(each.seconds):.2f} to {max(each.seconds):.2f} "
        f"| {each.megabytes:.0f} | {each.median / ours:.2f} |"
        for each in entrants
    ]
    return "\n".join(rows)


def digest(path: Path, ordered: bool) -> int:
    """Of the events, whatever their spacing and the order of their fields."""
    with path.open("rb") as file:
        lines = (orjson.dumps(orjson.loads(line), option=orjson.OPT_SORT_KEYS) for line in file)
        return sum(map(hash, enumerate(lines) if ordered else lines))
