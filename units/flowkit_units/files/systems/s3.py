"""Amazon S3, and the servers that have its API."""

import fnmatch
import io
import mimetypes
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import s3fs
from fsspec.utils import glob_translate
from s3fs.utils import FileExpired

from flowkit import RunError
from flowkit_units.files.disk import reason
from flowkit_units.files.formats import S3, is_gzip
from flowkit_units.files.systems.base import Entry, Rewritten

_MARK = "flowkit-id"
_BLOCK_BYTES = 8 * 1024 * 1024
_LONGEST_KEY = 1024
_WILDCARD = re.compile(r"[*?[]")

_clients: dict[str, Any] = {}
"""A client is slow to make. fsspec's own cache would not notice a change of the AWS variables."""


class ObjectStorage:
    def __init__(self, options: Mapping[str, Any]) -> None:
        variables = {name: x for name, x in os.environ.items() if name.startswith("AWS_")}
        if (key := repr([options, variables])) not in _clients:
            uncached = {"use_listings_cache": False, "skip_instance_cache": True}
            with _translating("S3"):
                _clients[key] = s3fs.S3FileSystem(**{"max_concurrency": 4, **options, **uncached})
        self._s3 = _clients[key]

    def entry(self, path: str) -> Entry:
        with _translating(path):
            return _entry(self._s3.info(path))

    def matching(self, pattern: str) -> dict[str, Entry]:
        fixed = _WILDCARD.split(pattern)[0].rstrip(".")  # some servers refuse the prefix "a/."
        is_deep = "**" in pattern or "/" in pattern[len(fixed) :]
        matches = _regex_of(pattern).fullmatch
        return {x: entry for x, entry in self._listing(fixed, deep=is_deep).items() if matches(x)}

    def starting_with(self, start: str) -> list[str]:
        return list(self._listing(start, deep=False))

    def _listing(self, start: str, *, deep: bool) -> dict[str, Entry]:
        """s3fs's own `glob` would take a missing bucket or a refusal for an empty one."""
        folder, prefix = posixpath.split(start)
        found = []
        with _translating(folder):
            if not (deep or prefix):  # `find` would list all that is below the folder too
                with suppress(FileNotFoundError):
                    found = self._s3.ls(folder, detail=True)
            depth = 1 if prefix and not deep else None
            found = found or self._s3.find(folder, depth, prefix=prefix, detail=True).values()
        files = (x for x in found if x["type"] == "file" and not x["name"].endswith("/"))
        return {S3 + file["name"]: _entry(file) for file in files}

    def open(self, path: str) -> BinaryIO:
        return self.open_version(path)[0]

    def open_version(self, path: str) -> tuple[BinaryIO, Entry]:
        with _translating(path):
            file = self._s3.open(path, "rb", block_size=_BLOCK_BYTES)
            return io.BufferedReader(_Download(path, file)), _entry(file.details)

    def read(self, path: str) -> bytes:
        with _translating(path):
            return bytes(self._s3.cat_file(path))

    def save(self, path: str, data: bytes | bytearray) -> None:
        with _translating(path):
            self._s3.pipe_file(path, data)

    def remove(self, path: str) -> None:
        with _translating(path):
            self._s3.rm_file(path)

    def check_writable(self, path: str) -> None:
        key = path.removeprefix(S3).partition("/")[2]
        if len(key.encode()) > _LONGEST_KEY:
            raise ValueError(f"a key has at most {_LONGEST_KEY} bytes")
        if "?versionId=" in key or not all(name.strip(".") for name in key.split("/")):
            raise ValueError('a key cannot have "?versionId=", or a name that is empty or dots')

    def draft_folder(self, path: str) -> Path:
        return Path(tempfile.gettempdir())

    def put(self, draft: Path, path: str, mark: str, *, replace: bool) -> None:
        kind = "application/gzip" if is_gzip(path) else mimetypes.guess_type(path)[0]
        with _translating(path):
            self._s3.put_file(
                str(draft),
                path,
                mode="overwrite" if replace else "create",
                chunksize=max(_BLOCK_BYTES, draft.stat().st_size // 9000),  # 10,000 pieces at most
                ContentType=kind or "application/octet-stream",
                Metadata={_MARK: mark},
            )

    def mark_of(self, path: str) -> str | None:
        try:
            with _translating(path):
                return str(self._s3.metadata(path).get(_MARK, ""))
        except FileNotFoundError:
            return None


class _Download(io.RawIOBase):
    """One version of an object, whose reads fail as the other methods do."""

    def __init__(self, path: str, file: Any) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _translating(self._path):
            return int(self._file.readinto(buffer))

    def readall(self) -> bytes:
        with _translating(self._path):
            return bytes(self._file.read())


def _entry(info: dict[str, Any]) -> Entry:
    if info["type"] != "file":
        raise FileNotFoundError("it is a prefix, not an object. Add /* to it")
    return Entry(info["size"], info.get("ETag", ""))


def _regex_of(pattern: str) -> re.Pattern[str]:
    """As on a disk, only a name that the pattern starts with a dot may start with one."""
    hidden = "|".join(
        fnmatch.translate(x).removesuffix(r"\Z") for x in pattern.split("/") if x[:1] == "."
    )
    return re.compile(rf"(?!.*/(?=\.)(?!(?:{hidden or '/'})(?:/|\Z))){glob_translate(pattern)}")


@contextmanager
def _translating(path: str) -> Iterator[None]:
    """An answer about one object is an OSError. An outage stops the run, to be resumed."""
    try:
        yield
    except FileExpired:
        raise Rewritten from None
    except (FileNotFoundError, PermissionError, FileExistsError) as error:
        is_bare = reason(error).removeprefix(S3) == path.removeprefix(S3)
        raise type(error)(
            "there is no such object or bucket" if is_bare else reason(error)
        ) from None
    except Exception as error:
        answer = getattr(error.__cause__, "response", {})
        if answer.get("ResponseMetadata", {}).get("HTTPStatusCode") in (409, 412):
            raise FileExistsError(reason(error)) from None
        raise RunError(
            f"Cannot use {path}: {reason(error).rstrip('.')}. Check the server, and the AWS_* "
            'variables or "storage_options", then run again.'
        ) from error
