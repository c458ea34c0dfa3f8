"""Finds what log rotation has made of a file."""

import re
from contextlib import suppress
from pathlib import Path

from flowkit_units.files.disk import neighbours, renamed
from flowkit_units.files.formats import is_gzip
from flowkit_units.files.reading.inputs import READ_ERRORS, Fingerprint, InputFile, fingerprint_at

_LONGEST_COUNTER = 4


def archives(path: Path) -> list[Path]:
    """Such as `app.log.2.gz`, `app.log-20260301` and `app.1.log`, the newest first."""
    pattern, ages = _archive_name(path), {}
    for other, _ in neighbours(path):
        if found := pattern.fullmatch(other.name):
            digits = re.sub(r"\D", "", found[1] or found[2])
            # Counters grow with age, and dates with youth.
            ages[other] = int(digits) if len(digits) <= _LONGEST_COUNTER else -int(digits)
    return sorted(ages, key=ages.__getitem__)


def _archive_name(path: Path) -> re.Pattern[str]:
    stamp = r"[._-](\d[\dT._-]*)"
    name, stem, suffix = map(re.escape, (path.name, path.stem, path.suffix))
    return re.compile(rf"(?:{name}{stamp}|{stem}{stamp}{suffix})(?:\.gz)?")


def is_copy_of(file: InputFile, path: Path) -> bool:
    """Whether `path` is named as an archive of the file, and holds nothing that the file lacks."""
    if path.name.startswith(file.path.stem) and _archive_name(file.path).fullmatch(path.name):
        with suppress(*READ_ERRORS), path.open("rb") as copy:
            return path.parent == file.path.parent and file.fits(
                fingerprint_at(copy, path.stat().st_size)
            )
    return False


def find_again(path: Path, inode: int, fingerprint: Fingerprint) -> InputFile | None:
    """The file that was being read at `path`: there still, renamed, copied or compressed."""
    same_inode = renamed(path, inode)
    candidates = [same_inode] if same_inode else []
    if fingerprint.end:  # or any file would fit
        candidates += [path, *archives(path)]
    return next(
        filter(None, (_if_fitting(candidate, fingerprint) for candidate in candidates)), None
    )


def rotated_unseen(path: Path, being_read: list[InputFile], since: int) -> list[Path]:
    """The files that came and went at `path` after a time in nanoseconds, the oldest first."""
    inodes = {file.inode for file in being_read}
    deleted = [
        file.fingerprint for file in being_read if file.fingerprint.end and not file.stat().st_nlink
    ]
    unseen: list[Path] = []
    for archive in archives(path):
        with suppress(OSError):
            stat = archive.stat()
            if stat.st_ino in inodes or any(_fits(archive, fingerprint) for fingerprint in deleted):
                break
            if stat.st_mtime_ns > since:
                unseen.append(archive)
    return unseen[::-1]


def _if_fitting(path: Path, fingerprint: Fingerprint) -> InputFile | None:
    with suppress(*READ_ERRORS):
        file = open_to_follow(path)
        with suppress(*READ_ERRORS):
            if file.fits(fingerprint):
                return file
        file.close()
    return None


def _fits(path: Path, fingerprint: Fingerprint) -> bool:
    if file := _if_fitting(path, fingerprint):
        file.close()
    return file is not None


def open_to_follow(path: Path) -> InputFile:
    return InputFile(path, growing=not is_gzip(path))
