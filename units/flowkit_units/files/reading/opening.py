"""Finds a Source's files, and sets the right reader on each."""

import codecs
import glob
import re
from contextlib import suppress
from typing import Any

from flowkit import Context
from flowkit_units.files.disk import reason
from flowkit_units.files.formats import Format, is_gzip, is_remote, needing_extra, why_unsupported
from flowkit_units.files.reading.blocks import Blocks, as_utf8
from flowkit_units.files.reading.csv_reader import CsvReader
from flowkit_units.files.reading.inputs import Fingerprint, InputFile, Pipe, RemoteFile
from flowkit_units.files.reading.json_reader import JsonReader
from flowkit_units.files.reading.reader import JsonLinesReader, LinesReader, Reader, Receiver
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.systems.base import Entry
from flowkit_units.files.systems.choice import FileSystems

WILDCARD = re.compile(r"[*?[]")

_READERS: dict[Format, type[Reader]] = {
    "jsonl": JsonLinesReader,
    "json": JsonReader,
    "csv": CsvReader,
    "lines": LinesReader,
}


def matching(ctx: Context, pattern: str) -> list[str]:
    """The files that a glob matches, by name. A file that is called just that is the only one."""
    if not WILDCARD.search(pattern) or ctx.path(pattern).is_file():
        return [pattern]
    names = glob.glob(pattern, root_dir=ctx.path(""), recursive=True)  # noqa: PTH207
    return sorted(name for name in names if ctx.path(name).is_file())


def listing(ctx: Context, systems: FileSystems, path: str, *, is_glob: bool) -> dict[str, Entry]:
    """As `matching`, on any file system. It is left to reading to report a missing file."""
    if is_glob and is_remote(path):
        return dict(sorted(systems.bucket.matching(path).items()))
    found = dict.fromkeys(matching(ctx, path) if is_glob else [path], Entry(0, ""))
    for name in found:
        with suppress(OSError, ValueError):
            found[name] = systems.of(name).entry(name)
    return found


def open_input(ctx: Context, systems: FileSystems, name: str) -> InputFile:
    return RemoteFile(systems.bucket, name) if is_remote(name) else InputFile(ctx.path(name))


def start_reading(
    ctx: Receiver,
    name: str,
    origin: InputFile | Pipe,
    settings: ReadsFiles,
    position: dict[str, Any] | None = None,
    *,
    follow: bool = False,
) -> Reader:
    """From the start, or from where `position_in` said that an earlier reader stood."""
    if why := why_unsupported(name, settings.format, "read"):  # named by a glob or an event
        raise ValueError(why)
    if settings.format_of(name) == "parquet":
        if follow or isinstance(origin, Pipe):
            raise ValueError("Parquet can be read only from a file that is complete.")
        return _read_parquet(ctx, name, origin, settings, position)
    is_utf8 = _is_utf8(settings)
    read = origin.read if is_utf8 else as_utf8(origin.read, settings.encoding)
    blocks = Blocks(read, ctx.limits.line_bytes)
    reader = _READERS[settings.format_of(name)](ctx, name, blocks, settings)
    if position and isinstance(origin, InputFile):
        origin.fingerprint = Fingerprint(*position["mark"])
        if is_utf8:
            blocks.offset = position["offset"]
            origin.seek(blocks.offset)
        blocks.skip_to(position["offset"])
        reader.restore(position)
    blocks.skips_hole = follow and reader.line == 1
    return reader


def _read_parquet(
    ctx: Receiver, name: str, file: InputFile, settings: ReadsFiles, position: dict[str, Any] | None
) -> Reader:
    with needing_extra("parquet"):
        from flowkit_units.files.reading.parquet_reader import ParquetReader

    reader = ParquetReader(ctx, name, file, settings)
    if position:
        reader.restore(position)
    return reader


def can_be_split(name: str, settings: ReadsFiles) -> bool:
    """Whether any line break of the file is a place to start reading."""
    is_json_lines = settings.format_of(name) == "jsonl"
    supported = not (is_remote(name) or why_unsupported(name, settings.format, "read"))
    return is_json_lines and supported and _is_utf8(settings) and not is_gzip(name)


def _is_utf8(settings: ReadsFiles) -> bool:
    return codecs.lookup(settings.encoding).name in ("utf-8", "utf-8-sig")


def position_in(file: InputFile | Pipe, reader: Reader) -> dict[str, Any]:
    return reader.position() | {"mark": file.fingerprint}


def unreadable(name: str, error: Exception) -> Exception:
    """An error of the same kind that names the file."""
    if isinstance(error, EOFError):
        return EOFError(f"cannot read all of {name}: the gzip data is cut short.")
    kind = type(error) if isinstance(error, OSError) else ValueError
    return kind(f"cannot read {name}: {reason(error)}")
