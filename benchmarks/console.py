"""How soon the editor's page shows a long history, and a folder of many flows."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import flowkit
from benchmarks.races import Setup
from flowkit.ops.overview import overview
from flowkit.ops.stored import location_of

_FLOWS = Path(__file__).with_name("flows")
_WAIT_FOR = """([selector, count]) => new Promise((resolve) => {
    const look = () => document.querySelectorAll(selector).length >= count
        ? resolve(performance.now())
        : requestAnimationFrame(look);
    look();
})"""


def console(setup: Setup) -> str:
    """Needs the editor, Playwright and Chromium. Set FLOWKIT_STATE for state on a server."""
    ticks, flows = setup.size(100_000), setup.size(50)
    long, wide = setup.scratch / "long", setup.scratch / "wide"
    long.mkdir()
    wide.mkdir()
    shutil.copy(_FLOWS / "trivial.py", long)
    _run(
        long / "jobs.json",
        ticks,
        {"type": "Job", "call": "trivial:add_one", "inputs": {"number": 1}},
    )
    for number in range(flows):
        _run(wide / f"flow{number}.json", 30, {"type": "Job", "call": "builtins:dict"})
    figures = {}
    with _page_of("ui", long, "--no-browser") as address:
        title = f"the grid, on {ticks:,} ticks"
        figures[title] = _seconds(f"{address}?history#jobs.json", ".column", 1, setup.rounds)
    with _page_of("ui", wide, "--no-browser") as address:
        title = f"the overview of {flows} stopped flows"
        figures[title] = _seconds(address, "tbody tr", flows, setup.rounds)
    with _page_of("serve", wide, "--ui", "--quiet") as address:
        while not all(each["running"] for each in overview([wide])):
            time.sleep(2)
        title = f"the overview of {flows} served flows"
        figures[title] = _seconds(address, "tbody tr", flows, setup.rounds)
    rows = ["### Seconds from opening the editor's address until it shows", ""]
    rows += ["| | first time | later, median |", "|---|--:|--:|"]
    for title, (first, *later) in figures.items():
        rows.append(f"| {title} | {first:.2f} | {statistics.median(later):.2f} |")
    return "\n".join(rows)


def _run(path: Path, ticks: int, job: dict[str, object]) -> None:
    """Each tick reaches a call, and so has a record of its own. `Later` keeps the flow served."""
    every = {"type": "Scheduler", "cron": "* * * * *", "start": "1980-01-01", "limit": ticks}
    units = {"Every": every, "Do": job, "Later": {"type": "Scheduler", "cron": "@yearly"}}
    path.write_text(json.dumps({"units": units, "links": ["Every -> Do"]}))
    flowkit.Flow.load(path).run(state=location_of(None, path.parent), due=True)


@contextmanager
def _page_of(*arguments: object) -> Iterator[str]:
    command = [sys.executable, "-m", "flowkit", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            assert process.stdout
            yield next(
                x[0] for line in process.stdout if (x := re.search(r"http\S+", line.decode()))
            )
        finally:
            process.terminate()


def _seconds(address: str, selector: str, count: int, rounds: int) -> list[float]:
    """Each time in a new tab with an empty cache, by the page's own clock."""
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for _ in range(1 + rounds):
            with browser.new_page(viewport={"width": 1280, "height": 800}) as page:
                page.goto(address)
                times.append(page.evaluate(_WAIT_FOR, [selector, count]) / 1000)
    return times
