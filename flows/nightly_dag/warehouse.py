"""Stands in for a shop and a warehouse, so that the flow runs offline. It writes under out/."""

import json
import logging
import random
from pathlib import Path

log = logging.getLogger(__name__)

OUT = Path(__file__).parent / "out"


def extract(table, day):
    """Stage a day's amounts. Like each step here, it is safe to repeat."""
    made_up = random.Random(f"{table} {day}")
    amounts = [made_up.randint(5, 200) for _ in range(400 if table == "orders" else 12)]
    _write(OUT / "staged" / f"{day}-{table}.json", amounts)
    log.info("staged %d %s", len(amounts), table)


def add_up(day):
    return {
        table: sum(json.loads((OUT / "staged" / f"{day}-{table}.json").read_text()))
        for table in ("orders", "refunds")
    }


def publish(day, totals):
    _write(OUT / "published" / f"{day}.json", totals)
    log.info("published %s", totals)


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
