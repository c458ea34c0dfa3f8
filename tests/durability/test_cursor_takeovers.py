"""A growing table is copied by its cursor, through calls that are retried out of order.

Each launch is killed, and the next has an empty temporary folder, as another machine would.
FLOWKIT_SOAK_KILLS scales it.
"""

import os
import random
import sqlite3
import time
from contextlib import closing

from tests.parts import write_flow
from tests.processes import eventually, json_lines, running

KILLS = int(os.environ.get("FLOWKIT_SOAK_KILLS", 3))
SEND = "import random\n\ndef send(event):\n    return random.random() > 0.002\n"
FLOW = {
    "units": {
        "Often": {"type": "Generator", "every": "100ms", "catch_up": "none"},
        "Read": {
            "type": "SqlQuery",
            "url": "source.db",
            "query": "SELECT * FROM t WHERE v >= :cursor ORDER BY random()",
            "cursor": "v",
            "cursor_start": 0,
        },
        "Send": {
            "type": "Job",
            "call": "sending:send",
            "ordered": "customer",
            "concurrency": 2,
            "retry": {"max_retries": 9, "delay": "20ms"},
        },
        "Seen": {"type": "Sink", "path": "read.jsonl"},
        "Sent": {"type": "Sink", "path": "sent.jsonl"},
    },
    "links": ["Often -> Read -> Send -> Sent", "Read -> Seen"],
    "limits": {"queued_events": 500},
}


def test_each_row_is_sent_once_and_in_its_customers_order(tmp_path, postgres_url):
    path, chance, rows = write_flow(tmp_path, FLOW), random.Random(1), 0
    (tmp_path / "sending.py").write_text(SEND)
    sent = tmp_path / "sent.jsonl"

    def launch(number):
        (temporary := tmp_path / f"machine-{number}").mkdir()
        more = {"TMPDIR": str(temporary), "FLOWKIT_LEASE_SECONDS": "1"}
        return running("run", path, "--state", postgres_url, "--standby", env=os.environ | more)

    def size():
        return sent.stat().st_size if sent.exists() else 0

    with closing(sqlite3.connect(tmp_path / "source.db")) as source:
        source.execute("CREATE TABLE t (n, v, customer)")
        for number in range(KILLS):
            new = [(n, n // 700, n % 40) for n in range(rows, rows + 4000)]
            rows += len(new)
            with source:
                source.executemany("INSERT INTO t VALUES (?, ?, ?)", new)
            with launch(number):
                before = size()
                eventually(lambda: size() > before)  # noqa: B023
                time.sleep(chance.random() * 0.2)
    with launch(KILLS):
        eventually(lambda: size() and sent.read_bytes().count(b"\n") >= rows, seconds=300)

    def by_customer(file):
        return [
            row["n"] for row in sorted(json_lines(tmp_path / file), key=lambda x: x["customer"])
        ]

    assert sorted(by_customer("sent.jsonl")) == list(range(rows))
    assert by_customer("sent.jsonl") == by_customer("read.jsonl")
