"""How far each backfill of a flow has come, whichever process runs it."""

from typing import Any

from flowkit.engine.mode import Mode
from flowkit.engine.run import Run
from flowkit.engine.state.exits import last_failure
from flowkit.engine.state.format import Record
from flowkit.model.draft import Draft
from flowkit.model.protocols import Scheduled
from flowkit.ops.operating import backfill_facts, backfills_of
from flowkit.ops.side_runs import as_in_run, range_of
from flowkit.store import Store
from flowkit.values import FlowError, to_micros


def backfills(draft: Draft | None, store: Store, name: str) -> list[dict[str, Any]]:
    """Newest first: the facts of `status`, with `skip`, `error` and `progress`.

    `progress` is how many ticks had ended by the last checkpoint, and how many the range has. It
    is None for a backfill that has finished, or whose schedules the `draft` does not have.
    """
    records = {
        run: record for run in backfills_of(store, name) if (record := Record.load(store, run))
    }
    found = []
    for run, record in sorted(records.items(), key=lambda each: -each[1].launched):
        facts = backfill_facts(store, run) | {"skip": record.skip}
        facts["error"] = None if facts["running"] else last_failure(store, run)
        facts["progress"] = (
            _progress(draft, store, run, record) if draft and not record.finished else None
        )
        found.append(facts)
    return found


def _progress(draft: Draft, store: Store, name: str, record: Record) -> tuple[int, int] | None:
    """The schedules are opened as the backfill would resume them, and asked for their backlog."""
    span = range_of(name)
    assert span
    try:
        graph = as_in_run(draft, store, name).check(offline=True)
    except FlowError:
        return None
    run = Run(graph, Mode(store, True, name, resume=True, replay=True, backfill=span))
    run.restore(small_only=True)
    run.mode.clock.fix_horizon(to_micros(span.end))
    schedules = [
        node
        for node in run.nodes.values()
        if isinstance(node.unit, Scheduled) and node.state.summary.status is None
    ]
    run.open_units(schedules)
    emitted = sum(node.earlier_counts.get("out", 0) for node in schedules)
    total = emitted + sum(node.status().get("backlog", 0) for node in schedules)
    under_way = sum(record.open_ticks.get(node.name, 0) for node in schedules)
    return (max(0, emitted - under_way), total) if total else None
