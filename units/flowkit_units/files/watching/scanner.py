"""Looks for the files of a glob that have stopped changing."""

import os
import time

from flowkit import Context
from flowkit_units.files.reading.opening import matching
from flowkit_units.files.watching.versions import Stamp, stamp_of


class Scanner:
    """A file's own times may be those of another machine's clock, so only what is seen counts."""

    def __init__(self, ctx: Context, pattern: str, settle: float, archive: str | None) -> None:
        self._ctx, self._pattern, self._folder = ctx, pattern, str(ctx.path("").absolute())
        self._archive = archive and os.path.normpath(ctx.path(archive).absolute()) + os.sep
        self.settle = settle
        self._unchanged_since: dict[str, tuple[Stamp, float]] = {}

    def scan(self) -> dict[str, Stamp]:
        """Every file that is there, outside the archive. It blocks, and any thread may ask."""
        found = {}
        for name in matching(self._ctx, self._pattern):
            path = os.path.normpath(os.path.join(self._folder, name))  # noqa: PTH118
            if not (self._archive and path.startswith(self._archive)) and (x := stamp_of(path)):
                found[os.path.normpath(name)] = x
        return found

    def settled(self, new: dict[str, Stamp], scan_began: float) -> dict[str, Stamp]:
        """Of the new files of a scan, those that have been unchanged long enough, oldest first."""
        now, before = time.monotonic(), self._unchanged_since
        self._unchanged_since = {
            name: before[name] if name in before and before[name][0] == stamp else (stamp, now)
            for name, stamp in new.items()
        }
        oldest_first = sorted(new, key=lambda name: (new[name].modified, name))
        return {
            name: new[name]
            for name in oldest_first
            if not self.settle or scan_began - self._unchanged_since[name][1] >= self.settle
        }

    @property
    def new_files(self) -> int:
        return len(self._unchanged_since)
