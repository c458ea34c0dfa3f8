"""The dead letters that a flow's store keeps."""

from datetime import datetime
from typing import Any

from flowkit.ops import dead_letters
from flowkit.ops.operating import backfills_of
from flowkit.store import Store, open_store
from flowkit_editor.flow_text import FlowText
from flowkit_editor.messages import LETTERS_SHOWN, Letter
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal


def kept(flow: FlowText, state: str, redactor: Redactor) -> tuple[int, list[Letter]]:
    """The number of stored dead letters, and the oldest of them."""
    name = flow.state_name()
    with _existing(state) as store:
        total = sum(map(store.count_dead_letters, [name, *backfills_of(store, name)]))
        listed = dead_letters.listed(store, name, limit=LETTERS_SHOWN) if total else []
    return total, [_letter(each, redactor) for each in listed]


def post_for_replay(flow: FlowText, state: str, ids: list[str] | None) -> bool:
    """Returns whether the flow is running somewhere, and so takes them by itself."""
    graph = flow.draft().check()
    with _existing(state) as store:
        replay = dead_letters.replay(graph, store, graph.name, ids)
        if not replay.posted:
            reason = next(iter(replay.kept.values()), "there are no dead letters.")
            raise Refusal(f"Nothing was replayed: {reason}")
        return store.running(graph.name)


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
