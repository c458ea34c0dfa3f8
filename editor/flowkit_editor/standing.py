"""How a flow stands, and how all of a folder's do, by their store."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from flowkit.api.loading import load_draft
from flowkit.ops import dead_letters, history_report
from flowkit.ops.overview import overview
from flowkit.ops.stored import StoredFlow, location_of
from flowkit.store import Store
from flowkit.values import FlowError, RunError
from flowkit_editor.redaction import Redactor
from flowkit_editor.stored import ShownFlow
from flowkit_editor.ticks import for_page
from flowkit_editor.unit_status import from_counts, with_parts

Facts = dict[str, Any]

_RECENT_TICKS = 24
_AS_THEY_ARE = ("flow", "condition", "running", "paused", "finished", "next_tick", "dead_letters")


def standing(flow: ShownFlow, store: Store) -> Facts:
    facts = flow.connection.status()
    units = {name: from_counts(unit["counts"]) for name, unit in facts["units"].items()}
    for name, unit in facts["units"].items():
        if unit.get("next_tick") and not facts["paused"]:
            units[name].state, units[name].next = "waiting", unit["next_tick"].isoformat()
    has_parts = any("/" in name for name in units)
    return _summary(facts, flow.redactor) | {
        "has_store": not store.in_memory,
        "units": with_parts(flow.drawn_graph(store) if has_parts else None, units),
        "letters_by_unit": _letters_by_unit(store, flow.name) if facts["dead_letters"] else {},
        "unfinished_backfills": sum(not each["finished"] for each in facts["backfills"]),
    }


def of_folder(folder: Path, state: str, redactor: Redactor) -> list[Facts]:
    """Each flow with its newest ticks. It imports the code of those that are not being served."""
    flows = overview([folder], state)
    location = location_of(state, folder)
    with closing(StoredFlow("", location, None)) as shared, shared.reading() as store:
        return [
            _summary(facts, redactor)
            | {"file": Path(facts["file"]).name, "recent": _recent(store, facts, redactor)}
            for facts in flows
        ]


def _summary(facts: Facts, redactor: Redactor) -> Facts:
    serving = facts["serving"] or {}
    return {key: facts[key] for key in _AS_THEY_ARE} | {
        "has_run": facts["checkpoint"] is not None,
        "served": serving.get("state", "not served") != "not served",
        "reason": facts["reason"] and redactor.text(facts["reason"]),
        "broken": bool(facts["error"] or serving.get("problem")),
        "schedules": [name for name, unit in facts["units"].items() if "next_tick" in unit],
    }


def _recent(store: Store, facts: Facts, redactor: Redactor) -> list[Facts]:
    name, lacks_outline = facts["flow"], facts["backfills"] and not facts["checkpoint"]
    try:
        draft = load_draft(Path(facts["file"])) if lacks_outline else None
        graph = StoredFlow(name, None, draft).graph(store)
        ticks = history_report.listed(graph, store, name, limit=_RECENT_TICKS)
    except (FlowError, RunError):  # ticks that cannot be read must hide no other flow
        return []
    return [for_page(tick, redactor) for tick in ticks]


def _letters_by_unit(store: Store, name: str) -> Counter[str]:
    by_run = dead_letters.chosen(store, name, None)
    return Counter(letter.unit for letters in by_run.values() for letter in letters)
