"""The dead letters that a flow's store keeps."""

from datetime import datetime
from typing import Any

from flowkit.ops import dead_letters
from flowkit.ops.replay import idle_runs, post
from flowkit.ops.side_runs import runs_of
from flowkit.store import Store, open_store
from flowkit_editor.flow_text import FlowText
from flowkit_editor.messages import LETTERS_SHOWN, Letter
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal


def kept(flow: FlowText, state: str, redactor: Redactor) -> tuple[int, list[Letter]]:
    """The number of stored dead letters, and the oldest of them."""
    name = flow.state_name()
    with _existing(state) as store:
        total = sum(map(store.count_dead_letters, runs_of(store, name)))
        listed = dead_letters.listed(store, name, limit=LETTERS_SHOWN) if total else []
    return total, [_letter(each, redactor) for each in listed]


def post_for_replay(flow: FlowText, state: str, ids: list[str] | None) -> bool:
    """Returns whether every run that has letters to take is running, and so takes them itself."""
    name = flow.state_name()
    with _existing(state) as store:
        replay = post(flow.draft(), store, name, ids, resume=True)
        if not replay.posted:
            kept = replay.refused | replay.undeliverable
            reason = next(iter(kept.values()), "there are no dead letters.")
            raise Refusal(f"Nothing was replayed: {reason}")
        return not idle_runs(store, name)


def discard(flow: FlowText, state: str, ids: list[str] | None) -> None:
    with _existing(state) as store:
        dead_letters.discard(store, flow.state_name(), ids)


def _existing(state: str) -> Store:
    location = ":memory:" if state.lower() == "none" else state
    return open_store(location, create=False, patience=5)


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
