"""The settings that say how to read a file."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from flowkit import FieldName, Loaded, Positive, Unit, Zone
from flowkit_units.files.formats import (
    Format,
    format_to_read,
    names_its_format,
    required_modules,
    why_unsupported,
)
from flowkit_units.files.reading.cells import CellType
from flowkit_units.files.tables.layout import DELIMITERS

_FOR_CSV = "types", "delimiter", "quote", "columns", "header_line", "totals", "decimal_mark"


class ReadsFiles(Unit):
    path: Loaded[str] | None
    format: Format | None = None
    """By default from the extension: `.json`, `.csv` or `.tsv`, `.parquet`, `lines` for `.txt` and
    `.log`, and otherwise `jsonl`. With `lines`, each event has the one field `line`."""
    encoding: str = "utf-8"
    """The file's text encoding, such as `cp1252` or `utf-16`."""
    types: dict[str, CellType] = {}
    """The type of each CSV column that is not text. An empty cell of such a column is null."""
    delimiter: str | None = None
    """What separates CSV cells. A comma, semicolon, tab or bar is recognised without it."""
    quote: str | None = '"'
    """What encloses a CSV cell that holds a separator or a line break. With null, quotes are
    ordinary characters, as in much TSV."""
    columns: Loaded[list[FieldName]] | None = None
    """The names of the columns of a CSV file that has no header. With `header_line`, they replace
    that header's names."""
    header_line: Positive | None = None
    """The line of the CSV header, from 1, for when the title above it is not recognised."""
    totals: Literal["fail", "skip", "keep"] = "fail"
    """What to do with a CSV row that is only a word such as `Total` and numbers, and that would
    double any sum."""
    decimal_mark: Literal[".", ","] | None = None
    """Settles CSV numbers that could be read two ways, such as `1,234`."""
    timezone: Zone | None = None
    """The zone of CSV times that have no offset. By default FLOWKIT_TIMEZONE, else UTC."""
    storage_options: dict[str, Any] = {}
    """Options of s3fs for an `s3://` path, such as `endpoint_url`, `key` and `secret`. By default
    the usual `AWS_*` variables and files apply."""

    def requires(self) -> Mapping[str, str]:
        return required_modules(self.path or "", self.format)

    def format_of(self, name: str) -> Format:
        return self.format or format_to_read(name)

    def known_format(self) -> Format | None:
        """Unless that depends on a variable, an event or what a glob matches."""
        return (
            self.format_of(self.path) if self.path and names_its_format(self.path) else self.format
        )

    def problems(self) -> Iterable[tuple[str, str]]:
        known = self.known_format()
        if self.path and (why := why_unsupported(self.path, self.format, "read")):
            yield "path", why
        try:
            "".encode(self.encoding)
        except LookupError:
            yield "encoding", f'unknown encoding "{self.encoding}". Write "utf-8" or "cp1252".'
        if self.delimiter is not None and not re.fullmatch(r'[^"\r\n]', self.delimiter):
            yield "delimiter", 'must be one character, such as ";" or "\\t", and not a quote.'
        if self.quote is not None and (
            len(self.quote) != 1 or self.quote in f"{self.delimiter or DELIMITERS}\r\n"
        ):
            yield "quote", "must be null, or one character that separates neither cells nor lines."
        if self.columns is not None and not 0 < len(set(self.columns)) == len(self.columns):
            yield "columns", "must list at least one name, and none twice."
        for setting in _FOR_CSV:
            if getattr(self, setting) != getattr(ReadsFiles, setting) and known not in (
                "csv",
                None,
            ):
                yield setting, f'is for CSV, and this is read as {known}. Set "format" to "csv".'
