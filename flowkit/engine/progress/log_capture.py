"""Directs what a unit's work prints or logs to stderr, and to the log of the tick that it is for.

A context variable names the writer, so each task and each thread has its own. The writer looks its
cause up only when a line comes, which leaves nothing to do for work that logs nothing.
"""

import asyncio
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime

from flowkit.engine.batch import Origin
from flowkit.engine.node import Node
from flowkit.engine.state.history import tick_time
from flowkit.engine.state.tick_logs import MOST_LINES, Line, log_key
from flowkit.values import Event

log = logging.getLogger("flowkit")

_LONGEST_LINE = 4000
_MOST_RECORDS_AT_ONCE = 100
_SECONDS_UNTIL_STORED = 1.0

_writer: ContextVar["LogWriter | None"] = ContextVar("log_writer", default=None)


class LogWriter:
    """What `ctx.tick_log` gives."""

    def __init__(
        self,
        node: Node,
        origin: Callable[[], Origin],
        event: Callable[[], Event] | None,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._node, self._origin, self._event, self._loop = node, origin, event, loop

    def __enter__(self) -> Callable[[str], None]:
        self._token = _writer.set(self)
        return self.write

    def __exit__(self, *_: object) -> None:
        _writer.reset(self._token)

    def write(self, text: str, level: int = logging.INFO, *, show: bool = True) -> None:
        """From any thread. Secrets are masked before lines are cut, or half of one would show."""
        work = self._node.work
        masked: str = work.graph.variables.scrub(text.encode(errors="replace").decode())
        lines = [_shortened(line) for line in masked.splitlines()]
        key = self._origin().cause
        cause = work.ledger.in_memory(key)
        in_range, own_key, tick = None, None, None
        if cause and cause.recipe is None:
            tick = cause.local_time()
        elif cause and self._event:
            event = self._event()
            in_range, own_key = tick_time(work.graph, cause, event), cause.key_in(event)
            is_known = in_range is not None or cause.key_field
            tick = cause.local_time(in_range, event) if is_known else None
        if key and work.mode.durable:
            self._store(log_key(key, in_range, own_key), lines, level)
        if show and log.isEnabledFor(level):
            self._show(lines, level, tick)

    def _store(self, key: bytes, lines: list[str], level: int) -> None:
        ledger, now = self._node.work.ledger, time.time_ns() // 1000
        kept = [Line(now, self._node.name, level, text) for text in lines[-MOST_LINES:]]
        if ledger.logs.add(key, kept, len(lines) - len(kept)) and (loop := self._loop):
            # A call that goes on for long changes nothing else that would bring a checkpoint.
            with suppress(RuntimeError):  # the run is over, and its loop is closed
                loop.call_soon_threadsafe(loop.call_later, _SECONDS_UNTIL_STORED, self._save)

    def _save(self) -> None:
        work = self._node.work
        if work.ledger.logs.unsaved:
            work.checkpoints.unsaved[work.ledger] = None
            work.nudge()

    def _show(self, lines: list[str], level: int, tick: datetime | None) -> None:
        """A flood of lines makes one record, since a record for each would hold the flow up."""
        flow, unit = self._node.work.ledger.name, self._node.name
        facts = {"flow": flow, "unit": unit, "tick": tick.isoformat() if tick else None}
        label = " ".join(filter(None, facts.values()))
        flood = len(lines) > _MOST_RECORDS_AT_ONCE
        for text in [f"\n{label}: ".join(lines)] if flood else lines:
            log.log(level, "%s: %s", label, text, extra={"facts": facts})


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."


def is_captured(record: logging.LogRecord) -> bool:
    """Whether a record that is being handled goes to a tick's log."""
    return _writer.get() is not None and record.name != log.name


class _Capture(logging.Handler):
    """Sits on the root logger while any run is under way, and changes nothing for other records."""

    def handle(self, record: logging.LogRecord) -> bool:
        """Takes no lock, unlike the base class: writing a line logs, and so takes other locks."""
        writer, default = _writer.get(), logging.lastResort
        if writer and is_captured(record):
            # If the application's own handlers get flowkit's records, they have this one already.
            shown = log.propagate and self._has_other_handlers(record)
            try:
                writer.write(self.format(record), record.levelno, show=not shown)
            except Exception:
                self.handleError(record)
        elif default and record.levelno >= default.level and not self._has_other_handlers(record):
            default.handle(record)
        return True

    def _has_other_handlers(self, record: logging.LogRecord) -> bool:
        logger: logging.Logger | None = logging.getLogger(record.name)
        while logger and all(handler is self for handler in logger.handlers):
            logger = logger.parent
        return logger is not None


_handler, _lock = _Capture(), threading.Lock()
_runs: list[None] = []


@contextmanager
def capturing_logs() -> Iterator[None]:
    """Keep the handler on the root logger, until the last of this process's runs has ended."""
    with _lock:
        _runs.append(None)
        logging.root.addHandler(_handler)
    try:
        yield
    finally:
        with _lock:
            _runs.pop()
            if not _runs:
                logging.root.removeHandler(_handler)


@contextmanager
def showing_tick_logs() -> Iterator[None]:
    """Have a Job's INFO records made, and shown once, whatever its module did about `logging`."""

    def is_not_captured(record: logging.LogRecord) -> bool:
        return not is_captured(record)

    root = logging.getLogger()
    with ExitStack() as stack:
        if not root.handlers:
            stack.callback(root.setLevel, root.level)
            root.setLevel(min(root.level, logging.INFO))
        for handler in root.handlers:
            if getattr(handler, "stream", None) is sys.stderr:
                handler.addFilter(is_not_captured)
                stack.callback(handler.removeFilter, is_not_captured)
        yield
