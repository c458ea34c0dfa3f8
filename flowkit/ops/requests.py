"""Has the process that runs a flow carry out an operation, for a caller without the flow's code."""

import os
import time
from collections.abc import Callable
from typing import Any

from flowkit.engine.control.messages import Request, answers_topic_of, post_request
from flowkit.engine.errors import explained
from flowkit.engine.state.format import Record
from flowkit.store import Store
from flowkit.values import FlowError, Problem, Refused, RunError, unpack

_SECONDS_BETWEEN_LOOKS = 0.05
_ANSWERS_AT_ONCE = 100


def ask(store: Store, name: str, operation: str, arguments: dict[str, Any]) -> Any:
    """Wait for the answer, and return its value or raise its error.

    After a takeover the new leader is asked, and goes on with what the old one had begun.
    """
    token, asked, position = os.urandom(16).hex(), None, 0
    while True:
        running = store.running(name)
        while answers := store.messages(answers_topic_of(name), position, _ANSWERS_AT_ONCE):
            position = answers[-1].id
            for answer in (unpack(each.body) for each in answers):
                if answer["token"] == token:
                    return _value_of(answer)
        if not running:
            standing = "is not running" if asked is None else "stopped before it answered"
            raise RunError(
                f'"{name}" {standing}, and a {operation} needs its code. '
                "Start the flow, or give connect() the flow in place of its name."
            )
        if (record := Record.load(store, name)) and record.invocation != asked:
            asked = record.invocation
            post_request(store, name, Request(asked, token, operation, arguments))
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def answer_of(work: Callable[[], Any]) -> dict[str, Any]:
    try:
        return {"value": work()}
    except FlowError as error:
        return {"problems": [[each.where, each.message] for each in error.problems]}
    except Exception as error:
        return {"error": explained(error), "refused": isinstance(error, Refused)}


def _value_of(answer: dict[str, Any]) -> Any:
    if "problems" in answer:
        raise FlowError(Problem(*each) for each in answer["problems"])
    if "error" in answer:
        raise (Refused if answer.get("refused") else RunError)(answer["error"])
    return answer["value"]
