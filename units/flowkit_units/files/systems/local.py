"""The local disk."""

import glob
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from flowkit_units.files.disk import open_privately, sync, sync_folder
from flowkit_units.files.systems.base import Entry


class Disk:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def entry(self, path: str) -> Entry:
        stat = (self._folder / path).stat()
        return Entry(stat.st_size, str(stat.st_mtime_ns))

    def starting_with(self, start: str) -> list[str]:
        return glob.glob(f"{glob.escape(start)}*", root_dir=self._folder)  # noqa: PTH207

    def open(self, path: str) -> BinaryIO:
        return (self._folder / path).open("rb")

    def read(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    def save(self, path: str, data: bytes | bytearray) -> None:
        file = self._folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "wb", opener=open_privately) as stream:
            stream.write(data)
        sync(file)
        sync_folder(file.parent)

    def remove(self, path: str) -> None:
        (self._folder / path).unlink(missing_ok=True)

    def check_writable(self, path: str) -> None:
        file = self._folder / path
        if not os.access(self.draft_folder(path), os.W_OK):
            raise PermissionError("its folder is not writable")
        if file.exists():
            file.open("ab").close()

    def draft_folder(self, path: str) -> Path:
        folder = (self._folder / path).parent
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def put(self, draft: Path, path: str, mark: str, *, replace: bool) -> None:
        file = self._folder / path
        sync(draft)
        if replace:
            with suppress(FileNotFoundError):
                shutil.copymode(file, draft)
            draft.replace(file)
        else:
            file.hardlink_to(draft)  # unlike a rename, this never overwrites
        sync_folder(file.parent)

    def mark_of(self, path: str) -> str | None:
        """On a disk only Parquet is written whole, and that has the mark in its footer."""
        from flowkit_units.files.parquet.marks import mark_in

        with suppress(FileNotFoundError), self.open(path) as file:
            return mark_in(file)
        return None
