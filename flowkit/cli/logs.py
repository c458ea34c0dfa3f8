"""Everything that is not data goes to stderr through the `flowkit` logger, as text or JSON."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import click

from flowkit.cli.text import printable

log = logging.getLogger("flowkit")

_COLOURS = {logging.WARNING: "yellow", logging.ERROR: "red"}


class _Handler(logging.Handler):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__()
        self._options = options

    def emit(self, record: logging.LogRecord) -> None:
        least = logging.WARNING if self._options.get("quiet") else logging.INFO
        if record.levelno < least and not self._options.get("debug"):
            return
        trace = ""
        if record.exc_info and self._options.get("debug"):
            trace = logging.Formatter().formatException(record.exc_info)
        spell = _as_json if self._options.get("log_format") == "json" else _as_text
        with suppress(OSError):  # a lost terminal is no reason to stop a flow
            click.echo(spell(record, trace), err=True)


def _as_text(record: logging.LogRecord, trace: str) -> str:
    head, *rest = map(printable, record.getMessage().split("\n"))
    if colour := _COLOURS.get(record.levelno):
        head = click.style(head, fg=colour)
    details = getattr(record, "details", [])
    return "\n".join([*trace.splitlines(), head, *rest, *details])


def _as_json(record: logging.LogRecord, trace: str) -> str:
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        **getattr(record, "facts", {}),
    }
    return json.dumps(entry | {"traceback": trace} if trace else entry)


@contextmanager
def to_stderr(options: Mapping[str, Any]) -> Iterator[None]:
    """Set up logging. `debug`, `quiet` and `log_format` may be added to `options` later.

    A record's `details` are further lines for people, and its `facts` further fields for JSON.
    """
    handler, level, propagate = _Handler(options), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    log.propagate = False  # a flow's own code may configure the root logger
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
