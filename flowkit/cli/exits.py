"""The exit codes, and what is done just before the exit."""

import atexit
from collections.abc import Callable
from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    FAILURES = 1
    """This invocation made dead letters, or a test failed."""
    BAD_INPUT = 2
    CANNOT_GO_ON = 3
    INTERRUPTED = 130
    """A signal cut short a command other than `run`, `serve` and `backfill`."""


def after_failures(any_failed: object) -> Exit:
    return Exit.FAILURES if any_failed else Exit.DONE


def interrupted(arguments: list[str]) -> Exit:
    """The exit code after a signal. A run that has not yet started counts as stopped cleanly."""
    command = next((word for word in arguments if not word.startswith("-")), "")
    return Exit.DONE if command in ("run", "serve", "backfill") else Exit.INTERRUPTED


_last_actions: list[Callable[[], None]] | None = None


def defer_to_exit() -> None:
    """Call this before the flow's own code is imported, so that its exit handlers run first."""
    global _last_actions
    _last_actions = []
    atexit.register(lambda: [action() for action in _last_actions or ()])


def at_exit(action: Callable[[], None]) -> None:
    """Do something as the process's last act, or now if the command does not own the process."""
    if _last_actions is None:
        action()
    else:
        _last_actions.append(action)
