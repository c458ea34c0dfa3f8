"""Picks the file system for a path."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from flowkit import Context
from flowkit_units.files.formats import is_remote, needing_extra
from flowkit_units.files.systems.base import Bucket, FileSystem
from flowkit_units.files.systems.local import Disk


class FileSystems:
    def __init__(self, ctx: Context, storage_options: Mapping[str, Any]) -> None:
        self._disk, self._options = Disk(ctx.path("")), storage_options

    def of(self, path: str) -> FileSystem:
        return self.bucket if is_remote(path) else self._disk

    def exists(self, path: str) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return bool(self.of(path).entry(path))
        return False

    @cached_property
    def bucket(self) -> Bucket:
        with needing_extra("s3"):
            from flowkit_units.files.systems.s3 import ObjectStorage

        return ObjectStorage(self._options)
