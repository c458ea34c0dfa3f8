"""Reads files to their ends, for one `do` event after another."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from flowkit import Context, Event
from flowkit_units.files.reading.file_shards import FileShard, cut
from flowkit_units.files.reading.inputs import READ_ERRORS, Fingerprint, InputFile, Pipe, Rewritten
from flowkit_units.files.reading.opening import (
    can_be_split,
    listing,
    open_input,
    position_in,
    start_reading,
    unreadable,
)
from flowkit_units.files.reading.reader import Reader
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.systems.choice import FileSystems

_TOP_OF_FILE = {"offset": 0, "skipping": False, "line": 1, "rows": 0, "mark": Fingerprint()}


@dataclass
class _Progress:
    """How far the oldest request has got."""

    files_done: int = 0
    failures: int = 0
    rows: int = 0
    bytes_done: int = 0
    position: dict[str, Any] | None = None


class Backlog:
    def __init__(
        self, ctx: Context, settings: ReadsFiles, open_pipe: Callable[[], Pipe] | None
    ) -> None:
        self._ctx = ctx
        self._settings = settings
        self._open_pipe = open_pipe
        self._systems = FileSystems(ctx, settings.storage_options)
        self._requests = ctx.queue("requests", dict)
        self._state = ctx.table("reading", dict)
        self._progress = _Progress(**self._state.get("progress", {}))
        self._open: tuple[InputFile | Pipe, Reader] | None = None
        self.on_unreadable: Callable[[Event], object] = lambda event: None

    def __len__(self) -> int:
        return len(self._requests)

    def add(self, event: Event, path: str, *, is_glob: bool) -> None:
        request = {"event": event, "path": path, "is_glob": is_glob}
        self._requests.append(request)

    def start_again(self, request: Callable[[Event], None]) -> None:
        """After an edit: forget the position, and have each waiting event requested anew."""
        self._progress = _Progress()
        self._state.discard("files")
        self._state.discard("progress")
        for _ in range(len(self._requests)):
            request(self._requests.popleft()["event"])

    @property
    def waiting(self) -> bool:
        """Whether a pipe has nothing for now."""
        return self._open is not None and self._open[1].blocks.waiting

    def pull(self) -> bool:
        if not self._requests:
            return False
        request = self._requests.first()
        if "files" not in self._state:
            self._list_files(request)
        names = self._state["files"]["names"]
        if self._progress.files_done == len(names):
            self._conclude(request, names)
            return bool(self._requests)
        name = names[self._progress.files_done]
        try:
            self._open = self._open or self._start(name)
            self._open[1].advance()
            if self._open[1].finished:
                self._next_file()
        except READ_ERRORS as error:
            self._next_file()
            self._progress.failures += 1
            self.on_unreadable(request["event"])
            # A replay reads every file again, so it is offered only if that doubles no row.
            port = "do" if len(names) == 1 and not self._progress.rows else ""
            event = request["event"] if port else {**request["event"], "file": name}
            self._ctx.fail(event, unreadable(name, error), port)
        return not self.waiting

    def _list_files(self, request: dict[str, Any]) -> None:
        path = request["path"]
        problem: Exception = FileNotFoundError(f"no file matches {path}")
        try:
            found = listing(self._ctx, self._systems, path, is_glob=request["is_glob"])
        except READ_ERRORS as error:
            found, problem = {}, unreadable(path, error)
        size = sum(entry.size for entry in found.values())
        self._state.put("files", {"names": list(found), "bytes": size})
        if not found:
            self._ctx.fail(request["event"], problem, "do")

    def _start(self, name: str) -> tuple[InputFile | Pipe, Reader]:
        position = self._progress.position
        origin = (
            self._open_pipe() if self._open_pipe else open_input(self._ctx, self._systems, name)
        )
        try:
            fingerprint = Fingerprint(*position["mark"]) if position else None
            if fingerprint and isinstance(origin, InputFile) and not origin.fits(fingerprint):
                raise Rewritten
            return origin, start_reading(self._ctx, name, origin, self._settings, position)
        except READ_ERRORS:
            origin.close()
            raise

    def _next_file(self) -> None:
        progress = self._progress
        progress.rows, progress.bytes_done = self._rows(), self._bytes_done()
        progress.files_done += 1
        progress.position = None
        self.close()

    def _conclude(self, request: dict[str, Any], names: list[str]) -> None:
        progress, self._progress = self._progress, _Progress()
        if progress.rows or progress.failures < len(names):
            end = {**request["event"], "path": request["path"], "rows": progress.rows}
            self._ctx.emit("end", end)
        self._requests.popleft()
        self._state.discard("files")
        self._state.discard("progress")

    def next_shard(self, after: FileShard | None, events: int) -> FileShard | str | None:
        if self._open_pipe:
            return "a pipe cannot be split"
        if self._requests:
            self._requests.first()  # the shards' events follow from this request
        names = self._state["files"]["names"] if "files" in self._state else []
        if not after and self._position()["skipping"]:
            return None
        number, start, size, behind = self._place_after(after)
        if number >= len(names):
            return None
        if not can_be_split(name := names[number], self._settings):
            return (
                f"only local, uncompressed JSON Lines in UTF-8 can be split, and {name} is not that"
            )
        path, longest_line = self._ctx.path(name), self._ctx.limits.line_bytes
        with suppress(*READ_ERRORS):  # which `pull` will come to, and report
            return cut(FileShard(number, name, path, size, start, behind, longest_line), events)
        return None

    def _place_after(self, shard: FileShard | None) -> tuple[int, int, int, Fingerprint]:
        """A file's number, the offset in it, its size or 0 if unknown, and what was read of it."""
        if shard and shard.fingerprint.end < shard.size:
            return shard.number, shard.fingerprint.end, shard.size, shard.fingerprint
        if shard:
            return shard.number + 1, 0, 0, Fingerprint()
        position = self._position()
        size = self._open[0].size if self._open else 0
        return self._progress.files_done, position["offset"], size, Fingerprint(*position["mark"])

    def skip_shard(self, shard: FileShard, lines: int, rows: int) -> int:
        position = self._position()
        first_line: int = position["line"]
        position |= {"line": first_line + lines, "rows": position["rows"] + rows}
        position |= {"offset": shard.fingerprint.end, "mark": shard.fingerprint}
        self._progress.position = position
        if self._open:  # it stays open, so that reading could go on even if it were deleted
            origin = self._open[0]
            reader = start_reading(self._ctx, shard.name, origin, self._settings, position)
            self._open = origin, reader
        if shard.fingerprint.end == shard.size:
            self._next_file()
        return first_line

    def _position(self) -> dict[str, Any]:
        if self._open:
            return position_in(*self._open)
        return dict(self._progress.position or _TOP_OF_FILE)

    def _rows(self) -> int:
        return self._progress.rows + int(self._position()["rows"])

    def _bytes_done(self) -> int:
        origin = self._open[0] if self._open else None
        current: int = (
            origin.bytes_done() if isinstance(origin, InputFile) else self._position()["offset"]
        )
        return self._progress.bytes_done + current

    def flush(self) -> None:
        if self._open and not self._open_pipe:
            self._progress.position = self._position()
        if "files" in self._state:
            self._state.put("progress", asdict(self._progress))

    def progress(self) -> tuple[float, float] | None:
        total = self._state.get("files", {"bytes": 0})["bytes"]
        return (min(self._bytes_done(), total), total) if total else None

    def status(self) -> Event:
        listed = self._state["files"]["names"] if "files" in self._state else []
        names = listed[self._progress.files_done :]
        facts = {"file": names[0], "files_left": len(names), "rows": self._rows()} if names else {}
        return facts | ({"backlog": len(self)} if self._requests else {})

    def close(self) -> None:
        if self._open:
            self._open[0].close()
            self._open = None
