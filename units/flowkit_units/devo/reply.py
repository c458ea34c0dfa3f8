"""Reads the streamed reply to a Devo query: a line of columns, then a line for each row."""

from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from flowkit import CallError, Event, Limits, from_json, to_datetime
from flowkit_units.queries import ROWS_PER_PAGE, as_events


async def pages(
    chunks: AsyncIterable[bytes], carried: Event, limits: Limits
) -> AsyncIterator[list[Event]]:
    names: list[str] = []
    times: list[int] = []
    rows: list[list[Any]] = []
    async for line in _lines(chunks, limits.response_bytes):
        match from_json(line, limits.nesting):
            case {"d": list(row)} if len(row) == len(names):
                for index in times:
                    if isinstance(row[index], int):
                        row[index] = to_datetime(row[index] * 1000)
                rows.append(row)
            case {"m": dict(columns)} if not names:
                names = sorted(columns, key=lambda name: columns[name]["index"])
                times = [i for i, name in enumerate(names) if columns[name]["type"] == "timestamp"]
            case {"e": [code, message]}:
                raise CallError(f"Devo broke off the query with error {code}: {message}")
            case _:
                raise CallError(f"Devo sent {line[:300].decode(errors='replace')} instead of a row")
        if len(rows) == ROWS_PER_PAGE:
            yield as_events(names, rows, carried)
            rows = []
    yield as_events(names, rows, carried)


async def _lines(chunks: AsyncIterable[bytes], longest: int) -> AsyncIterator[bytes]:
    """The lines that hold more than the blanks which keep the connection alive."""
    line = bytearray()
    async for chunk in chunks:
        for piece in chunk.splitlines(keepends=True):
            line += piece if line else piece.lstrip()
            if len(line) > longest:
                message = f"a row is longer than limits.response_bytes ({longest:,})"
                raise CallError(message, permanent=True)
            if line.endswith(b"\n"):
                yield bytes(line)
                line.clear()
    if line:
        yield bytes(line)
