"""What a file's name says about its contents."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Literal

from flowkit import Context

Format = Literal["jsonl", "json", "csv", "lines", "parquet"]

STANDARD_STREAM = "-"
S3 = "s3://"

_BY_EXTENSION: dict[str, Format] = {
    ".json": "json", ".csv": "csv", ".tsv": "csv", ".txt": "lines", ".parquet": "parquet",
    ".pq": "parquet",
}  # fmt: skip
_BINARY = {
    ".avro", ".orc", ".arrow", ".feather", ".xlsx", ".xlsm", ".xlsb", ".ods",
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
_BUCKET_AND_KEY = re.compile(r"s3://([\w.-]|#\{[^{}]*\})+(/[^/]|(?<=\})\Z)")
_PACKAGING = re.compile(r"([.-][\d.-]+)?(\.gz)?$")


def is_gzip(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".gz")


def is_remote(path: str) -> bool:
    return path.startswith(S3)


def location(ctx: Context, path: str) -> str:
    """The path as another program would need it."""
    return path if is_remote(path) or path == STANDARD_STREAM else str(ctx.path(path).absolute())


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
    if is_remote(path) and not _BUCKET_AND_KEY.match(path):
        return (
            f'flowkit cannot {verb} this URL. Write it as "s3://bucket/key", with a fixed bucket. '
            'Credentials go in "storage_options".'
        )
    path = without_templates(path).removeprefix(S3)
    if url := _URL_SCHEME.search(path):
        way_out = "Use Http" if url[1].startswith("http") else f"Give a local path or {S3}"
        return f"flowkit cannot {verb} {url[0]} URLs as files. {way_out} instead."
    suffix, by_name = extension(path), format_to_write(path)
    if suffix in _BINARY and not (format and verb == "read"):
        return f"flowkit cannot {verb} {suffix} files. Use .csv, .jsonl, .json, .parquet or .gz."
    misleads = format and (format == "parquet") != (by_name == "parquet")
    if verb == "write" and misleads and suffix in (*_BY_EXTENSION, ".jsonl", ".ndjson"):
        return f"flowkit cannot write {format} under the extension {suffix}. Change either."
    if (format or by_name) == "parquet" and (is_gzip(path) or path == STANDARD_STREAM):
        return (
            f'flowkit cannot {verb} Parquet as a stream or in gzip. Use a name such as "a.parquet".'
        )
    if suffix in _OTHER_TEXT and not format:
        return (
            f'flowkit cannot {verb} {suffix} files as such. Set "format" to "lines" or "csv" to '
            f"{verb} it as that, or use .csv, .jsonl or .json."
        )
    return None


def names_its_format(path: str) -> bool:
    """Whether a setting's extension is fixed, and not left to a variable, an event or a glob."""
    return not re.search(r"[}*?\]][^./]*(\.gz)?$", path)


def required_modules(path: str, format: Format | None) -> dict[str, str]:
    """The optional modules that a path needs, each with the extra that installs it."""
    needed = {"pyarrow": "parquet"} if (format or format_to_write(path)) == "parquet" else {}
    return needed | ({"s3fs": "s3"} if is_remote(path) else {})


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """For an import that only a variable, a glob or an event shows to be needed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ValueError(
            f'it needs the module {error.name}. Install flowkit with its "{extra}" extra.'
        ) from None
