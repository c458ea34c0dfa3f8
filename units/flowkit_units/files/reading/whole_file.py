"""Reads every row of a file in one go, with the readers that a Source uses."""

from collections.abc import Iterator
from contextlib import closing

from flowkit import Context, DecodedLines, Event, Limits, Lines, RunError
from flowkit_units.files.reading.inputs import READ_ERRORS
from flowkit_units.files.reading.opening import open_input, start_reading, unreadable
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.systems.choice import FileSystems


def read_rows(ctx: Context, name: str, settings: ReadsFiles) -> Iterator[Event]:
    """Raises RunError unless all can be read: a table with rows missing gives wrong answers."""
    rows = _Rows(ctx.limits)
    try:
        with closing(open_input(ctx, FileSystems(ctx, settings.storage_options), name)) as file:
            reader = start_reading(rows, name, file, settings)
            while not (reader.finished or rows.failure):
                reader.advance()
                if reader.rows > ctx.limits.keys:
                    raise ValueError(f"it has more than {ctx.limits.keys:,} rows (limits.keys)")
                yield from rows.events
                rows.events.clear()
    except READ_ERRORS as error:
        rows.fail({}, unreadable(name, error))
    if rows.failure:
        raise RunError(f"{ctx.name}: {rows.failure}")


class _Rows:
    """Keeps what a Source would emit."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.events: list[Event] = []
        self.failure: BaseException | None = None

    def emit_batch(self, port: str, events: list[Event]) -> None:
        self.events += events

    def emit_lines(self, port: str, lines: Lines) -> int:
        decoded = DecodedLines(lines, self.limits.nesting, self.fail)
        self.events += filter(None, decoded)
        return len(decoded)

    def fail(self, event: Event, error: BaseException) -> None:
        self.failure = self.failure or error
