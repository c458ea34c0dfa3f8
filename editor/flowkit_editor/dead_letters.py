"""The dead letters that a flow's store keeps. Each action names the letters that it is for."""

from datetime import datetime
from typing import Any

from flowkit.engine.state.format import Record
from flowkit.ops.dead_letters import chosen, tag_of
from flowkit.store import Store
from flowkit_editor.messages import LETTERS_SHOWN, Letter
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.stored import ShownFlow


def kept(flow: ShownFlow, store: Store) -> dict[str, Any]:
    """The ids of all letters, and the oldest in full."""
    listed = flow.connection.dead_letters(limit=LETTERS_SHOWN)
    ids = _ids(flow, store)
    letters = [_letter(each, flow.redactor) for each in listed]
    return {"total": len(ids), "ids": ids, "letters": letters}


def post_for_replay(flow: ShownFlow, store: Store, ids: list[str], force: bool) -> dict[str, Any]:
    """Says how many were `posted`, why others `stay`, and whether some need a process (`idle`)."""
    if not (ids := _still_kept(flow, store, ids)):
        raise Refusal("These dead letters have already been replayed or discarded.")
    if any(map(str.isdecimal, ids)) and _runs_another_version(flow, store):
        raise Refusal("The running flow differs from the one on the screen.", "apply")
    flow.draft = flow.drawn() or flow.flow.draft()  # which raises the flow's problems
    replay = flow.connection.replay(ids, force=force, resume=True, run=False)
    stay = dict.fromkeys((replay.refused | replay.undeliverable).values())
    reasons = [flow.redactor.text(reason) for reason in stay]
    if not replay.posted:
        message = f"Nothing was replayed: {' '.join(reasons)}"
        raise Refusal(message, "refused" if replay.refused else None)
    return {"posted": replay.posted, "stay": reasons, "idle": bool(replay.idle)}


def discard(flow: ShownFlow, store: Store, ids: list[str]) -> int:
    return flow.connection.discard(_still_kept(flow, store, ids))


def _ids(flow: ShownFlow, store: Store) -> list[str]:
    by_run = chosen(store, flow.name, None).items()
    return [f"{tag_of(flow.name, run)}{letter.id}" for run, letters in by_run for letter in letters]


def _still_kept(flow: ShownFlow, store: Store, ids: list[str]) -> list[str]:
    return sorted(set(ids).intersection(_ids(flow, store)))


def _runs_another_version(flow: ShownFlow, store: Store) -> bool:
    """Letters that were handed to it would fail as before, whatever has been mended here."""
    record = Record.load(store, flow.name)
    if record is None or not store.running(flow.name):
        return False
    graph = flow.drawn_graph(store)
    return graph is None or Record.begin(graph, 0).fingerprint != record.fingerprint


def _letter(stored: dict[str, Any], redactor: Redactor) -> Letter:
    time: datetime = stored["time"]
    return Letter(
        unit=stored["unit"],
        error=redactor.text(stored["error"]),
        exception=stored["exception"],
        fields=redactor.fields(stored["event"]),
        id=stored["id"],
        time=time.isoformat(),
        replayable=bool(stored["port"]),
    )
