"""The workloads on which flowkit meets its peers. Each returns a Markdown table."""

import statistics
from dataclasses import dataclass
from pathlib import Path

import orjson

from benchmarks import inputs
from benchmarks.race import Entrant, flowkit, fresh_folder, peer, race, table


@dataclass
class Setup:
    scratch: Path
    rounds: int
    scale: float
    with_peers: bool
    only: str

    def size(self, usual: int) -> int:
        return round(usual * self.scale)

    def race(
        self, title: str, entrants: list[Entrant], cores: int = 1, ordered: bool = True
    ) -> str:
        if not self.with_peers:
            entrants = [each for each in entrants if each.name.startswith("flowkit")]
        race(entrants, self.scratch, rounds=self.rounds, cores=cores, ordered=ordered)
        return table(f"{title}, {cores} core{'s' * (cores > 1)}", entrants)


def run_flow(file: str, *flags: object, name: str = "flowkit", **variables: object) -> Entrant:
    given = [part for key, value in variables.items() for part in ("--var", f"{key}={value}")]
    return flowkit("run", file, *given, *flags, name=name)


def _backfill(setup: Setup, cron: str, zone: str, count: int) -> str:
    variables = {"CRON": cron, "ZONE": zone, "COUNT": count}
    entrants = [
        run_flow("ticks.json", **variables),
        run_flow("ticks.json", "--state", "none", name="flowkit, `--state none`", **variables),
        *(
            peer(name, "ticks.py", name, cron, zone, count)
            for name in ("cronsim", "croniter", "APScheduler")
        ),
    ]
    return setup.race(f"Backfill {count:,} ticks of `{cron}` in {zone} to a file", entrants)


def seconds(setup: Setup) -> str:
    return _backfill(setup, "* * * * * *", "UTC", setup.size(3_000_000))


def office_hours(setup: Setup) -> str:
    return _backfill(setup, "*/5 9-17 * * 1-5", "America/New_York", setup.size(1_000_000))


def _filter_and_map(setup: Setup, cores: int) -> str:
    count = setup.size(3_000_000)
    log = setup.scratch / "web_log.jsonl"
    if not log.exists():
        inputs.write_lines(log, inputs.web_log(count))
    entrants = [
        run_flow("filter_map.json", INPUT=log),
        peer("Bytewax, stock operators", "filter_map_bytewax.py", "stock", log, cores),
        peer("Bytewax, tuned on msgspec", "filter_map_bytewax.py", "tuned", log, cores),
        peer("orjson loop", "filter_map_loop.py", log),
        peer("Polars", "filter_map_polars.py", log),
    ]
    title = f"Filter and map {count:,} web-log events"
    return setup.race(title, entrants, cores, ordered=cores == 1)


def filter_map(setup: Setup) -> str:
    return _filter_and_map(setup, cores=1)


def filter_map_2(setup: Setup) -> str:
    return _filter_and_map(setup, cores=2)


def parquet(setup: Setup) -> str:
    import polars

    count, log = setup.size(1_000_000), setup.scratch / "web_log.parquet"
    polars.DataFrame(inputs.web_log(count)).write_parquet(log)
    entrants = [
        run_flow("filter_map.json", INPUT=log),
        peer("pyarrow and orjson loop", "filter_map_pyarrow.py", log),
    ]
    return setup.race(f"Filter and map {count:,} web-log events from Parquet", entrants)


def window(setup: Setup) -> str:
    count = setup.size(2_000_000)
    readings = inputs.write_lines(setup.scratch / "readings.jsonl", inputs.readings(count))
    entrants = [
        run_flow("window.json", INPUT=readings),
        peer("Bytewax, stock operators", "window_bytewax.py", "stock", readings),
        peer("Bytewax, tuned on msgspec", "window_bytewax.py", "tuned", readings),
        peer("orjson loop", "window_loop.py", readings),
    ]
    return setup.race(f"Count and sum {count:,} events by minute and key", entrants, ordered=False)


def lateness(setup: Setup) -> str:
    count, span = setup.size(10_000), 10
    peers = ["APScheduler", "APScheduler, jobs run inline"] if setup.with_peers else []
    names = ["flowkit, a key for each", "flowkit, a Scheduler for each", *peers]
    entrants = [peer(name, "lateness.py", name, count, span) for name in names]
    for _ in range(setup.rounds):
        for entrant in entrants:
            entrant.run(fresh_folder(setup.scratch), cores=1)
    rows = [f"### {count:,} schedules that fire every second, for {span} s, 1 core", ""]
    rows += ["| | ticks | median lateness, ms | p99, ms | MB |", "|---|--:|--:|--:|--:|"]
    for entrant in entrants:
        runs = [orjson.loads(line) for line in entrant.printed]
        ticks, median, p99 = (statistics.median(column) for column in zip(*runs, strict=True))
        cells = f"{ticks:,.0f} | {median * 1000:,.0f} | {p99 * 1000:,.0f} | {entrant.megabytes:.0f}"
        rows.append(f"| {entrant.name} | {cells} |")
    return "\n".join(rows)


def cold_start(setup: Setup) -> str:
    entrants = [run_flow("due.json", "--due"), peer("APScheduler on SQLite", "due_apscheduler.py")]
    folder = fresh_folder(setup.scratch)
    for entrant in entrants:
        entrant.run(folder, cores=1)  # stores the schedule
        entrant.seconds.clear()
    for _ in range(5 * setup.rounds):
        for entrant in entrants:
            entrant.run(folder, cores=1)
    return table("Start, look at one stored schedule, and exit, 1 core", entrants)


RACES = [seconds, office_hours, filter_map, filter_map_2, parquet, window, lateness, cold_start]
