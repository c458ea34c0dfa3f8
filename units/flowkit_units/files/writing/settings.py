"""The settings that say how to write files, and what an edit of them costs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from flowkit import (
    Claim,
    Duration,
    Edit,
    FieldName,
    Loaded,
    Stateful,
    TemplatedText,
    Unit,
)
from flowkit_units.files.formats import (
    STANDARD_STREAM,
    Format,
    format_to_write,
    is_gzip,
    names_its_format,
    required_modules,
    why_unsupported,
)
from flowkit_units.files.parquet.type_names import SIMPLE, is_type_name


class WritesFiles(Unit, Stateful):
    path: TemplatedText = STANDARD_STREAM
    """The file, an `s3://bucket/key` URL, or `-` for standard output. Templates pick a file for
    each event, folders are made as needed, and a name that ends in `.gz` is compressed."""
    format: Format | None = None
    """By default from the extension: `.json` (one array), `.csv` or `.tsv`, `.parquet`, `lines`
    for `.txt`, and otherwise `jsonl`. `lines` writes the field `line`."""
    columns: Loaded[list[FieldName]] | None = None
    """The fields to write as CSV or Parquet, in order. By default the columns are those of the
    existing file or of the first event, and an event with any other field fails."""
    types: dict[str, str] = {}
    """The types of Parquet columns, such as `int`, `datetime`, `decimal(12,2)`, `list[str]` or
    `json`. Text that spells such a value is converted. By default the first value decides."""
    escape_formulas: bool = True
    """Whether CSV text that a spreadsheet would run as a formula, such as `=A1` or `+34 600`, gets
    a leading apostrophe. Turn it off for a file that only programs read."""
    mode: Literal["append", "replace"] = "append"
    """`replace` gathers the rows out of sight, and renames them over the file on `close`, at the
    end of the run, or when a live flow has caught up. On a fixed path each `close` ends a version.
    Otherwise later rows of that run are appended."""
    part_every: Duration = "5m"
    """Parquet and S3 cannot be appended to, so `append` writes numbered parts beside `path`. This
    is the longest that a row waits for its part."""
    storage_options: dict[str, Any] = {}
    """Options of s3fs for an `s3://` path, such as `endpoint_url`, `key` and `secret`. By default
    the usual `AWS_*` variables and files apply."""

    def format_of(self, path: str) -> Format:
        return self.format or format_to_write(path)

    def problems(self) -> Iterable[tuple[str, str]]:
        known = self.format or (format_to_write(self.path) if names_its_format(self.path) else None)
        if not self.path.strip() or self.path.endswith(("/", os.sep)):
            yield "path", 'names no file. Write one such as "out/rows.jsonl", or "-".'
        if why := why_unsupported(self.path, self.format, "write"):
            yield "path", why
        if known == "json" and is_gzip(self.path):
            yield "path", "a JSON array cannot be extended inside gzip. Write .jsonl.gz."
        if self.columns is not None and known not in ("csv", "parquet", None):
            yield "columns", f'is for CSV or Parquet, and this is written as {known}. Set "format".'
        if self.types and known not in ("parquet", None):
            yield "types", f"is for Parquet, and this is written as {known}. Convert with a Map."
        for name, written in self.types.items():
            if not is_type_name(written):
                others = "decimal(12,2) with up to 38 digits, or list[int]"
                yield f"types.{name}", f'"{written}" is not one of: {", ".join(SIMPLE)}, {others}.'
            elif self.columns and name not in self.columns:
                yield f"types.{name}", 'is not among "columns", so would not be written.'
        if self.columns is not None and not 0 < len(set(self.columns)) == len(self.columns):
            yield "columns", "must list at least one field, and none twice."

    def requires(self) -> Mapping[str, str]:
        return required_modules(self.path, self.format)

    def claims(self) -> Iterable[Claim]:
        yield Claim("path", self.path, alone=self._writes_alone(self.path))

    def _writes_alone(self, path: str) -> bool:
        return self.mode == "replace" or self.format_of(path) in ("csv", "parquet")

    def state_settings(self) -> Mapping[str, Any]:
        return {"path": self.path, "format": self.format_of(self.path), "mode": self.mode}

    def cost_of(self, edit: Edit) -> str | None:
        if "staged" in edit.held:
            return "the rows gathered so far still replace the file that they were meant for"
        if "path" in edit.changed or self.path == STANDARD_STREAM or not edit.had_events:
            return None
        if "mode" in edit.changed and self.mode == "replace":
            return "the rows that this run has appended are replaced"
        return "its files get rows in both formats" if "format" in edit.changed else None
