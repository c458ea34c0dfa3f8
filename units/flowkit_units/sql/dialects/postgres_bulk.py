"""Sends many rows to PostgreSQL, in the quickest way that their table and their values allow.

COPY                 new rows of an ordinary table
INSERT ... unnest    an upsert, or a table that COPY would refuse, of built-in types
INSERT ... VALUES    any other rows, and a single one
"""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import lru_cache
from itertools import islice
from typing import Any

from flowkit_units.sql.dialects.dialect import Dialect, Load
from flowkit_units.sql.dialects.json_rows import json_array, json_rows
from flowkit_units.sql.dialects.postgres_catalog import PostgresLayout

_VALUES_PER_STATEMENT = 4096
_ROWS_PER_PART = 1024
# With these options, CSV reads a row as JSON spells it.
_AS_IN_JSON = r"(FORMAT csv, ESCAPE E'\\', NULL 'null')"


def insert(link: Dialect, load: Load) -> None:
    layout = load.layout
    assert isinstance(layout, PostgresLayout)
    if layout.takes_copy and not load.key and load.size > 1:
        _copy(link, load)
        return
    head, tail = link.insert_clauses(load)
    # The fitters let a value into an identity column only if that is in the key.
    head += " OVERRIDING SYSTEM VALUE" if load.target.key else ""
    statements = [each for part in _with_distinct_keys(load) for each in _sources(part, layout)]
    with link.raw.pipeline() if len(statements) > 1 else nullcontext():
        link.on_sent()
        for source, values in statements:
            link.execute(f"{head} {source} {tail}", values)


def _copy(link: Dialect, load: Load) -> None:
    """The rows go in parts, so that the server reads one while the next is being spelled."""
    names = ", ".join(link.quote(column.name) for column in load.columns)
    sql, done = f"COPY {link.table(load.target)} ({names}) FROM STDIN", 0
    with link.cursor.copy(f"{sql} {_AS_IN_JSON}") as copy:
        while done < load.size:
            part = load.part(done, done + _ROWS_PER_PART)
            if (data := json_rows(part.values, b"\n")) is None:
                break
            copy.write(data + b"\n")
            link.on_sent()
            done += part.size
    if done < load.size:
        with link.cursor.copy(sql) as copy:
            for row in load.part(done, load.size).rows():
                copy.write_row(row)


def _with_distinct_keys(load: Load) -> Iterator[Load]:
    """Cuts the rows where a key comes again, since one statement may update a row only once."""
    parts = [load.values[load.columns.index(column)] for column in load.key]
    keys = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
    start, seen = 0, set[Any]()
    for place, key in enumerate(keys if len(set(keys)) < len(keys) else ()):
        if key in seen:
            yield load.part(start, place)
            start, seen = place, set()
        seen.add(key)
    yield load.part(start, load.size) if start else load


def _sources(load: Load, layout: PostgresLayout) -> Iterator[tuple[str, list[Any]]]:
    """The middle of each INSERT that the rows need, and its values."""
    types = [layout.array_types.get(column.name) for column in load.columns]
    if load.size > 1 and all(types):
        arrays = [f"{{{x.decode()}}}" for column in load.values if (x := json_array(column))]
        if len(arrays) == len(types):
            # In the select list, unlike in FROM, `unnest` does not first copy its array.
            items = (f"unnest(${number}::{each})" for number, each in enumerate(types, 1))
            yield f"SELECT {', '.join(items)}", arrays
            return
    most = max(1, _VALUES_PER_STATEMENT // len(load.columns))
    for start in range(0, load.size, most):
        part = load.part(start, start + most)
        yield f"VALUES {_markers(part.size, len(load.columns))}", part.flat()


@lru_cache(maxsize=32)
def _markers(rows: int, width: int) -> str:
    numbers = (f"${number + 1}" for number in range(rows * width))
    return ",".join(f"({','.join(islice(numbers, width))})" for _ in range(rows))
