"""The dead letters that a flow's store keeps."""

from datetime import datetime
from typing import Any

from flowkit import Connection
from flowkit.model.draft import Draft
from flowkit.ops.stored import StoredFlow, location_of
from flowkit_editor.flow_text import FlowText
from flowkit_editor.messages import LETTERS_SHOWN, Letter
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal


def kept(flow: FlowText, state: str, redactor: Redactor) -> tuple[int, list[Letter]]:
    """The number of stored dead letters, and the oldest of them."""
    with _connected(flow, state) as connection:
        total = connection.count_dead_letters()
        listed = connection.dead_letters(limit=LETTERS_SHOWN) if total else []
    return total, [_letter(each, redactor) for each in listed]


def post_for_replay(flow: FlowText, state: str, ids: list[str] | None) -> bool:
    """Returns whether every run that has letters to take is running, and so takes them itself."""
    with _connected(flow, state, flow.draft()) as connection:
        replay = connection.replay(ids, resume=True, run=False)
    if not replay.posted:
        kept = replay.refused | replay.undeliverable
        reason = next(iter(kept.values()), "there are no dead letters.")
        raise Refusal(f"Nothing was replayed: {reason}")
    return not replay.idle


def discard(flow: FlowText, state: str, ids: list[str] | None) -> None:
    with _connected(flow, state) as connection:
        connection.discard(ids)


def _connected(flow: FlowText, state: str, draft: Draft | None = None) -> Connection:
    """A flow without state has no letters, and a page should not wait out a database's outage."""
    location = location_of(state, flow.path.parent) or ":memory:"
    return Connection(StoredFlow(flow.state_name(), location, draft, patience=5))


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
