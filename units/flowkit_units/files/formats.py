"""What a file's name says about its contents."""

import re
from pathlib import PurePath
from typing import Literal

Format = Literal["jsonl", "json", "csv", "lines"]

STANDARD_STREAM = "-"

_BY_EXTENSION: dict[str, Format] = {".json": "json", ".csv": "csv", ".tsv": "csv", ".txt": "lines"}
_BINARY = {
    ".parquet", ".pq", ".avro", ".orc", ".arrow", ".feather", ".xlsx", ".xlsm", ".xlsb", ".ods",
    ".numbers", ".docx", ".pdf", ".dbf", ".db", ".sqlite", ".sqlite3", ".duckdb", ".h5", ".hdf5",
    ".npy", ".npz", ".pkl", ".pickle", ".msgpack", ".bson", ".cbor", ".zip", ".tar", ".tgz", ".7z",
    ".rar", ".bz2", ".xz", ".lzma", ".zst", ".zstd", ".lz4", ".br", ".snappy",
}  # fmt: skip
"""Text must never be written under these extensions."""
_OTHER_TEXT = {
    ".xml", ".html", ".htm", ".yaml", ".yml", ".toml", ".ini", ".md", ".sql", ".xls", ".tab",
    ".psv",
}  # fmt: skip
"""These are not JSON Lines, but `format` can say how to treat them. Many an .xls export is TSV."""
_URL_SCHEME = re.compile(r"([\w+.-]*)://")
_PACKAGING = re.compile(r"([.-][\d.-]+)?(\.gz)?$")


def is_gzip(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".gz")


def extension(path: str | PurePath) -> str:
    """In lower case, and without what rotation and compression add: `a.log.2.gz` has `.log`."""
    return PurePath(_PACKAGING.sub("", str(path).lower(), count=1)).suffix


def format_to_write(path: str | PurePath) -> Format:
    return _BY_EXTENSION.get(extension(path), "jsonl")


def format_to_read(path: str | PurePath) -> Format:
    """Anyone's log is lines, while one that flowkit writes keeps every field."""
    return "lines" if extension(path) == ".log" else format_to_write(path)


def without_templates(path: str) -> str:
    """What the flow's author wrote, with a placeholder for whatever an event fills in."""
    return re.sub(r"\{\{.*?\}\}", "x", path)


def why_unsupported(path: str, format: Format | None, verb: Literal["read", "write"]) -> str | None:
    """The message for a URL, or for a name that promises a format which flowkit does not have."""
    path = without_templates(path)
    if url := _URL_SCHEME.search(path):
        way_out = "Use Http for that" if url[1].startswith("http") else "Give a local path"
        return f"flowkit cannot {verb} {url[0]} URLs as files. {way_out}."
    suffix = extension(path)
    if suffix in _BINARY and not (format and verb == "read"):
        return f"flowkit cannot {verb} {suffix} files. Use .csv, .jsonl or .json, or gzip (.gz)."
    if suffix in _OTHER_TEXT and not format:
        return (
            f'flowkit cannot {verb} {suffix} files as such. Set "format" to "lines" or "csv" to '
            f"{verb} it as that, or use .csv, .jsonl or .json."
        )
    return None


def names_its_format(path: str) -> bool:
    """Whether a setting's extension is fixed, and not left to a variable, an event or a glob."""
    return not re.search(r"[}*?\]][^./]*(\.gz)?$", path)
