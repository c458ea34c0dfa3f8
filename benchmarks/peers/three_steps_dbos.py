"""A workflow of three trivial steps for each tick, on SQLite. DBOS commits every step.

It opens no port and sends nothing: OTLP is off, and without a key it has no Conductor.
"""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

for name in [name for name in os.environ if name.startswith("DBOS")]:
    del os.environ[name]  # these could connect it to a service

from dbos import DBOS, SetWorkflowID  # noqa: E402

DBOS(
    config={
        "name": "race",
        "system_database_url": "sqlite:///dbos.db",
        "enable_otlp": False,
        "log_level": "ERROR",
    }
)


@DBOS.step()
def add_one(number):
    return number + 1


@DBOS.workflow()
def tick(counter):
    return add_one(add_one(add_one(counter)))


DBOS.launch()
with Path("out.jsonl").open("w") as out:
    for counter in range(int(sys.argv[1])):
        time = (datetime(1980, 1, 1, tzinfo=UTC) + timedelta(minutes=counter)).isoformat()
        with SetWorkflowID(time):  # as its scheduler names them
            print(json.dumps({"time": time, "counter": counter, "result": tick(counter)}), file=out)
DBOS.destroy()
