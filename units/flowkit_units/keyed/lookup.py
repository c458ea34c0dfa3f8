from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from flowkit import (
    Edit,
    Event,
    FieldName,
    FieldNames,
    Loaded,
    RunError,
    Stateful,
    Table,
    did_you_mean,
    to_text,
)
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.reading.whole_file import read_rows
from flowkit_units.keyed.combining import combined
from flowkit_units.keyed.remembering import Remembering
from flowkit_units.keys import short_key, short_key_function
from flowkit_units.lists import listed


class Lookup(ReadsFiles, Remembering, Stateful):
    """Add to each event the fields of the row that has its key. Without one it leaves by `missing`.

    Rows come from a file, and from events on `update`, each of which replaces its key's row.
    An event on `remove` takes that row away. A CSV key that `types` leaves as text matches
    whatever is written the same way, such as the number 7 for the cell `7`.
    """

    key: FieldNames
    """The fields in which an event and its row agree."""
    path: Loaded[str] | None = None
    """A file of rows, read whenever the flow starts or resumes."""
    into: FieldName | None = None
    """A field for the whole row. By default its fields are added to the event's."""
    prefix: FieldName = "lookup_"
    """Put before the name of a row's field that the event has too."""

    outputs = ("out", "missing")
    needs_clock = False
    remembered_inputs = ("update", "remove")

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from super().problems()
        if not self.prefix:
            yield "prefix", 'without one, fields would be overwritten. Write one such as "lookup_".'

    def open(self) -> None:
        self._updates: Table[Any] = self.ctx.table("entries", object)
        """Each key's row, or None if the file's row was removed."""
        self._file: dict[Hashable, tuple[Any, ...]] = {}
        """Each row's values and then their names, which take less memory than a dict."""
        self._key_of, self._fields = short_key_function(self.key), listed(self.key)
        self._as_text = self._fields_matched_as_text()
        if self._as_text:
            self._key_of = self._key_as_in_csv

    def _fields_matched_as_text(self) -> set[str]:
        is_csv = self.path and self.format_of(self.path) == "csv"
        return {x for x in listed(self.key) if is_csv and self.types.get(x, "str") == "str"}

    def state_settings(self) -> Mapping[str, Any]:
        as_text = self._fields_matched_as_text()
        return {"key": [f"{x} (as text)" if x in as_text else x for x in listed(self.key)]}

    def cost_of(self, edit: Edit) -> str | None:
        return 'it forgets what came on "update" and "remove"' if "entries" in edit.held else None

    def set_aside(self, edit: Edit) -> None:
        for key in list(self._updates):
            self._updates.pop(key)

    def begin(self) -> None:
        if not self.path:
            return
        shapes: dict[tuple[str, ...], tuple[str, ...]] = {}
        for number, row in enumerate(read_rows(self.ctx, self.path, self), 1):
            try:
                key = self._key_of(row)
            except KeyError as error:
                hint = did_you_mean(field := error.args[0], row)
                raise RunError(f'{self._place(number)} has no "{field}".{hint}') from None
            names = tuple(row)
            compact = *row.values(), shapes.setdefault(names, names)
            if self._file.setdefault(key, compact) is not compact and self._row(key) != row:
                text = ", ".join(to_text(row[field]) for field in self._fields)
                clash = f'an earlier row has the key "{text}", with other values.'
                raise RunError(f"{self._place(number)}: {clash}")

    def resume(self) -> None:
        self.begin()

    def batch_in(self, events: list[Event]) -> None:
        key_of, updates, into = self._key_of, self._updates.entries, self.into
        found, missing = [], []
        for event in events:
            try:
                key = key_of(event)
            except (LookupError, ValueError, TypeError, RecursionError) as error:
                self.ctx.fail(event, error, "in")
                continue
            row = updates[key] if key in updates else self._row(key)
            if row is None:
                missing.append(event)
            elif into:
                found.append({**event, into: row})
            else:
                found.append(combined(event, row, self._fields, self.prefix))
        self.ctx.emit_batch("out", found)
        self.ctx.emit_batch("missing", missing)

    def on_update(self, event: Event) -> None:
        self._updates.put(self._key_of(event), event)

    def on_remove(self, event: Event) -> None:
        key = self._key_of(event)
        if key in self._file:
            self._updates.put(key, None)
        elif key in self._updates:
            self._updates.pop(key)

    def status(self) -> Event:
        return {"updated_keys": len(self._updates)}

    def _row(self, key: Hashable) -> Event | None:
        compact = self._file.get(key)
        return None if compact is None else dict(zip(compact[-1], compact))  # noqa: B905 - quicker

    def _place(self, row: int) -> str:
        return f"{self.ctx.name}: {self.path}, row {row}"

    def _key_as_in_csv(self, event: Event) -> Hashable:
        as_text = self._as_text
        if len(self._fields) == 1:  # the usual key, at twice the speed
            return (short_key(to_text(event[self._fields[0]])),)
        return tuple(
            [short_key(to_text(event[f]) if f in as_text else event[f]) for f in self._fields]
        )
