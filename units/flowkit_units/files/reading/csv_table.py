"""The columns of a CSV file that is being read: what each record is, and its cells' types."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from flowkit import Event, did_you_mean, zone
from flowkit_units.files.reading.cells import Cells
from flowkit_units.files.reading.reader import NOT_TEXT
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.tables.layout import Layout, quoting_of, read_records, unique_names
from flowkit_units.files.tables.rows import (
    extent,
    is_header_again,
    is_totals,
    is_value,
    may_be_merged,
    suspect_starts,
)

if TYPE_CHECKING:
    from _csv import Reader

find_undecoded = re.compile("[\udc80-\udcff]").search


class CsvTable:
    """The methods that judge a record take its cells as `row`, and its text as `record`."""

    def __init__(self, layout: Layout, settings: ReadsFiles) -> None:
        self.layout = layout
        self._settings = settings
        self.cells = Cells(zone(settings.timezone), settings.decimal_mark, layout.delimiter)
        written = (settings.header_line and settings.columns) or layout.names
        if len(written) != len(layout.names):
            raise ValueError(
                f'"columns" has {len(written)} names, and the header has {len(layout.names)}.'
            )
        # A column that `types` names in other letter case takes that spelling.
        names = unique_names(written)
        spelt = {name.casefold(): name for name in settings.types if name not in names}
        self.names = [spelt.pop(name.casefold(), name) for name in names]
        self._unnamed = [own for own, name in zip(self.names, written, strict=True) if not name]
        self.suspects = suspect_starts(tuple(layout.names)).union(layout.titles)
        """A row of the right width that starts with none of these is data."""
        for name in settings.types:
            if name not in self.names:
                hint = did_you_mean(name, self.names) or f" It has: {', '.join(self.names)}."
                raise ValueError(f'"types" names "{name}", which is not in the header.{hint}')

    def records(self, lines: Iterable[str]) -> "Reader":
        layout, quote = self.layout, self._settings.quote
        return read_records(lines, layout.delimiter, quote, padded=layout.padded, strict=True)

    def has_stray_quotes(self, row: list[str], record: str) -> bool:
        """Whether two quotes seem to have merged several rows. A `quote` that is set is trusted."""
        doubted = record.count('"') == 2 and "quote" not in self._settings.given_settings()
        return doubted and may_be_merged(row, self.layout.delimiter, len(self.names))

    def is_header(self, row: list[str], record: str, *, starts_file: bool) -> bool:
        """Where a byte-order mark shows that another file starts, its names may all be new."""
        if is_header_again(row, self.layout.names):
            return not self._is_marked_as_data(record)
        if not starts_file or self._settings.columns or self.is_filler(row, record):
            return False
        return extent(row) >= len(self.names) and not any(map(is_value, row))

    def continued_by(self, header: list[str]) -> "CsvTable":
        """The table below a later header, which may have the columns in another order, or more."""
        spelt = {name.casefold(): name for name in self.layout.names}
        names = [cell.strip() for cell in header[: extent(header)]]
        names = [
            name if name in spelt.values() else spelt.get(name.casefold(), name) for name in names
        ]
        if names == self.layout.names:
            return self
        if self._settings.header_line and self._settings.columns:
            raise ValueError('a later header has other columns, so "columns" cannot name them.')
        table = CsvTable(self.layout._replace(names=names), self._settings)
        table.cells = self.cells
        return table

    def is_filler(self, row: list[str], record: str) -> bool:
        """Whether the record is blank, a comment, a title again, or totals to be skipped."""
        layout, quote = self.layout, self._settings.quote
        if not "".join(row).strip():
            return not (quote and quote in record and len(row) >= len(self.names))
        if layout.commented and record.startswith("#"):
            return record[1:2] in "# " or len(row) != len(self.names)
        if extent(row) <= layout.titles.get(row[0].strip(), 0):
            return True
        return self._settings.totals == "skip" and self._is_totals(row, record)

    def fault_in(self, row: list[str], record: str) -> str | None:
        width = len(self.names)
        if find_undecoded(record):
            return NOT_TEXT
        if len(row) < width or "".join(row[width:]).strip():
            cells = "1 cell" if len(row) == 1 else f"{len(row)} cells"
            named_by = '"columns"' if self._settings.columns else "the header"
            return f"the row has {cells}, and {named_by} has {width}."
        if self._settings.totals == "fail" and self._is_totals(row, record):
            return 'this looks like a row of totals. Set "totals" to "skip", or to "keep".'
        return None

    def _is_totals(self, row: list[str], record: str) -> bool:
        return is_totals(row) and not self._is_marked_as_data(record)

    def _is_marked_as_data(self, record: str) -> bool:
        """A Sink quotes only the first cell of a row that could be taken for a header or totals."""
        quoting = quoting_of(record, self._settings.quote)
        return quoting != self.layout.quoting and (len(self.names) == 1 or quoting == "start")

    def convert(self, events: list[Event], lines: list[int]) -> dict[int, str]:
        """Give the events their types, a column at a time. Return the faults, by first line."""
        faults: dict[int, str] = {}
        types, trusted = self._settings.types, self.cells.trusts_point
        texts = {name: [event[name] for event in events] for name in types}
        columns = {name: self.cells.column(types[name], texts[name]) for name in types}
        if self.cells.trusts_point != trusted:  # what a later column showed applies to all
            columns = {name: self.cells.column(types[name], texts[name]) for name in types}
        for name, (values, wrong) in columns.items():
            for event, value in zip(events, values, strict=True):
                event[name] = value
            for line, cell in zip(lines, texts[name], strict=True) if wrong else ():
                if cell in wrong:
                    faults.setdefault(line, f'column "{name}": {wrong[cell]}')
        for name in self._unnamed:
            for event in events:
                if event[name] == "":
                    del event[name]
        return faults
