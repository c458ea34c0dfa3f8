"""What an outcome for every tick costs, to record and to read."""

from datetime import datetime, timedelta

from benchmarks.race import flowkit, fresh_folder, peer
from benchmarks.races import Setup, run_flow


def outcomes(setup: Setup) -> str:
    count = setup.size(2_000)
    entrants = [
        run_flow("three_jobs.json", COUNT=count),
        peer("DBOS on SQLite, which commits every step", "three_steps_dbos.py", count),
    ]
    return setup.race(f"{count:,} ticks of three trivial Jobs, with history", entrants)


def history(setup: Setup) -> str:
    count, folder = setup.size(100_000), fresh_folder(setup.scratch)
    middle = (datetime(1980, 1, 1) + timedelta(minutes=count // 2)).isoformat()
    questions = [[], ["--failed"], ["--to", middle], [middle]]
    rows = [f"### `flowkit history` over {count:,} ticks, 1 core", ""]
    rows += ["| ticks | arguments | seconds |", "|---|---|--:|"]
    flows = {"of three Jobs": "three_jobs.json", "that share records": "ticks.json"}
    for kind, file in flows.items():
        more = {"CRON": "* * * * *"} if file == "ticks.json" else {}
        run_flow(file, COUNT=count, **more).run(folder, cores=1)
        for arguments in questions:
            entrant = flowkit("history", file, *arguments)
            for _ in range(3 * setup.rounds):
                entrant.run(folder, cores=1)
            rows.append(f"| {kind} | {' '.join(arguments)} | {entrant.median:.2f} |")
    return "\n".join(rows)
