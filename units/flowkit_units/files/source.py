import asyncio
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from flowkit import (
    BeginsCauses,
    Duration,
    Edit,
    Event,
    Stateful,
    TemplatedText,
    VersionedInput,
    duration,
)
from flowkit_units.files.disk import is_stream
from flowkit_units.files.formats import (
    STANDARD_STREAM,
    is_gzip,
    is_remote,
    why_unsupported,
    without_templates,
)
from flowkit_units.files.reading.backlog import Backlog
from flowkit_units.files.reading.file_shards import FileShard
from flowkit_units.files.reading.follower import Follower
from flowkit_units.files.reading.inputs import Pipe
from flowkit_units.files.reading.opening import WILDCARD, listing
from flowkit_units.files.reading.settings import ReadsFiles
from flowkit_units.files.systems.choice import FileSystems

if TYPE_CHECKING:
    from flowkit_units.files.watching.watcher import Watcher

_POLL = timedelta(milliseconds=100)
_MODES = {"follow", "watch"}
_HOW_IT_IS_READ = "follow", "watch", "encoding", "delimiter", "quote", "columns", "header_line"


class Source(ReadsFiles, Stateful, VersionedInput, BeginsCauses):
    """Read events from files or standard input, at the start or for each event on `do`.

    After the last row, `end` gives that event with `path` and `rows`. A row that cannot be read
    leaves by `error` with `file`, `line` and `text`, and the other rows go on.
    """

    path: TemplatedText
    """A file, a glob such as `logs/**/*.jsonl.gz`, either of those after `s3://bucket/`, or `-`
    for standard input. Templates read the `do` event."""
    follow: bool = False
    """Keep reading as lines are added, through rotation and truncation. There is no `end`."""
    watch: bool = False
    """Keep taking the files that appear under the glob, each once, as a tick with its own `end`."""
    settle: Duration = "2s"
    """With `watch`, how long a file must be unchanged before it is read."""
    archive: str | None = None
    """With `watch`, a folder to which a file is moved once its work has ended well."""
    autostart: bool | None = None
    """Whether to read at the start. By default it does unless `do` is linked."""

    outputs = ("out", "end")
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if not self.path.strip():
            yield "path", 'is empty. Write a file, a glob, or "-" for standard input.'
        yield from super().problems()
        if self.follow and (self.known_format() == "json" or is_gzip(self.path)):
            yield "follow", "needs a file that grows by lines, which JSON and gzip files do not."
        if self.follow and (self.known_format() == "parquet" or is_remote(self.path)):
            yield "follow", "needs a file that grows by lines, which Parquet and S3 do not have."
        if self.watch:
            yield from self._watch_problems()
        elif self.archive is not None or self.settle != Source.settle:
            yield "settle" if self.archive is None else "archive", 'has no use without "watch".'

    def _watch_problems(self) -> Iterable[tuple[str, str]]:
        if self.follow:
            yield "watch", 'reads whole files, and "follow" reads files that grow. Remove one.'
        if self.autostart is False:
            yield "autostart", 'with "watch" it always starts by itself. Use "flowkit pause".'
        if "{{" in self.path or "://" in self.path or self.path == STANDARD_STREAM:
            yield "path", 'with "watch" it must be a local glob, such as "in/*.csv".'
        if self.archive is not None and (not self.archive or re.search(r"\{\{|://", self.archive)):
            yield "archive", 'must be a local folder, such as "done".'

    def endless(self) -> bool:
        return self.follow or self.watch

    def open(self) -> None:
        ctx = self.ctx
        ctx.track_ticks()
        self._path = ctx.template(self.path, "path")
        # `problems` saw the path before its variables were filled in.
        written = str(ctx.template(without_templates(self.path)).render({}))
        if why := why_unsupported(written, self.format, "read"):
            raise ValueError(why)
        if self.follow and is_remote(written):
            raise ValueError("an object in S3 does not grow, so cannot be followed.")
        self._wildcards = len(WILDCARD.findall(written))
        self._pipe_path = None if written == STANDARD_STREAM else ctx.path(written)
        self._piped = self._path.constant and (not self._pipe_path or is_stream(self._pipe_path))
        self._loop: asyncio.AbstractEventLoop | None = None
        self._paused = asyncio.Event()
        self._files: Follower | Backlog
        if self.follow and not self._piped:
            self._files = Follower(ctx, self)
        else:
            self._files = Backlog(ctx, self, self._open_pipe if self._piped else None)
        self._watcher = self._open_watcher(written) if self.watch else None

    def _open_watcher(self, pattern: str) -> "Watcher":
        from flowkit_units.files.watching.watcher import Watcher

        assert isinstance(self._files, Backlog)
        archive = self.archive and self.ctx.template(self.archive, "path").render({})
        settle = duration(self.settle).total_seconds()
        return Watcher(self.ctx, self._files, pattern, settle, archive)

    def begin(self) -> None:
        if self.autostart and not self.watch:
            self._start_by_itself()

    def _start_by_itself(self) -> None:
        if not self.follow:
            self.ctx.begin_cause({})
        self._start({})

    def _start(self, event: Event) -> None:
        try:
            self.on_do(event)
        except Exception as error:
            self.ctx.fail(event, error, "do")

    def on_do(self, event: Event) -> None:
        if self._watcher:
            self._watcher.read_again(event)
            return
        if self.follow and self.ctx.backfill:
            return
        path = self._path.render(event)
        if self._wildcards and len(WILDCARD.findall(path)) > self._wildcards:
            raise ValueError(f'the event adds a wildcard to the glob, which makes it "{path}".')
        self._files.add(event, path, is_glob=bool(self._wildcards))
        self.ctx.wake()

    def pull(self) -> bool | datetime:
        if (self._watcher or self._files).pull():
            return True
        self._paused.set()
        unwatched = isinstance(self._files, Backlog) and self._files.waiting and not self._loop
        return self.ctx.now() + _POLL if unwatched else False

    async def serve(self) -> None:
        files = self._files
        if self._watcher:
            await self._watcher.serve()
        elif isinstance(files, Follower):
            while not self.ctx.due:
                await asyncio.sleep(_POLL.total_seconds())
                if files.has_news():
                    self.ctx.wake()
        elif self._piped:
            self._loop = asyncio.get_running_loop()
            while len(files):
                self._paused.clear()
                await self._paused.wait()
            self._loop = None

    def behind(self) -> bool:
        return self._watcher is not None and self._watcher.behind()

    def begins_causes(self) -> bool:
        return self.watch

    def tick_ended(self, cause: str, tick: Event, state: str, seconds: float) -> None:
        if self._watcher and state != "failed":
            self._watcher.ended_well(cause, tick)

    def tick_redone(self, cause: str, tick: Event) -> None:
        if self._watcher:
            self._watcher.ended_well(cause, tick, by_rerun=True)

    def _open_pipe(self) -> Pipe:
        def on_data() -> None:
            if loop := self._loop:
                with suppress(RuntimeError):  # the loop has just closed
                    loop.call_soon_threadsafe(self.ctx.wake)

        return Pipe(self._pipe_path, on_data, wait=bool(self.ctx.backfill))

    def next_shard(self, after: FileShard | None, size: int) -> FileShard | str | None:
        if isinstance(self._files, Follower):
            return "a file that is followed cannot be split"
        return self._files.next_shard(after, size)

    def skip_shard(self, shard: FileShard, lines: int, events: int) -> int:
        assert isinstance(self._files, Backlog)
        return self._files.skip_shard(shard, lines, events)

    def queued(self) -> int:
        return len(self._files) if isinstance(self._files, Backlog) else 0

    def flush(self) -> None:
        self._files.flush()
        if self._watcher:
            self._watcher.flush()

    def progress(self) -> tuple[float, float] | None:
        return self._files.progress()

    def status(self) -> Event:
        return self._files.status() | (self._watcher.status() if self._watcher else {})

    def close(self) -> None:
        self._loop = None
        self._files.close()

    # New runs and edits

    def input_version(self) -> str | None:
        if self._piped or self.watch or not self._path.constant:
            return None
        with suppress(OSError, ValueError):  # reading will report it
            systems, path = FileSystems(self.ctx, self.storage_options), self._path.render({})
            found = listing(self.ctx, systems, path, is_glob=bool(self._wildcards))
            files = [(name, *entry) for name, entry in found.items() if entry.version]
            return hashlib.sha256(ascii(files).encode()).hexdigest() if files else None
        return None

    def state_settings(self) -> Mapping[str, Any]:
        settings = {"path": os.path.normpath(self.path), "format": self.format_of(self.path)}
        return settings | {name: getattr(self, name) for name in _HOW_IT_IS_READ}

    def cost_of(self, edit: Edit) -> str | None:
        if self.watch and edit.changed == {"path"}:
            return (
                "it reads again any file to which the new path gives another name"
                if "taken" in edit.held
                else None
            )
        starts_again = edit.changed & _MODES or (self.autostart and "path" in edit.changed)
        if not (edit.held & {"paths", "reading"} or (starts_again and edit.had_events)):
            return None
        if "{{" in self.path and "paths" in edit.held and edit.changed & {"path", "follow"}:
            return 'it forgets the files that it follows, until the next "do"'
        if "path" in edit.changed:
            return "it leaves the old path, and reads the new one from its start"
        return "it reads from the start again, which repeats rows"

    def set_aside(self, edit: Edit) -> None:
        if self.watch and edit.changed == {"path"}:
            return
        files = self._files
        needs_new_start = not self.watch and bool(edit.changed & {"path", *_MODES})
        if isinstance(files, Backlog):
            for name in edit.held.intersection(Follower.TABLES):
                self.ctx.table(name, object).drop()
        elif needs_new_start:
            files.forget_paths()
        if "requests" in edit.held:
            backlog = files if isinstance(files, Backlog) else Backlog(self.ctx, self, None)
            begins_to_watch = self.watch and "watch" in edit.changed
            backlog.start_again((lambda event: None) if begins_to_watch else self._start)
        elif needs_new_start:
            was_started = "paths" in edit.held or ("follow" in edit.changed and edit.had_events)
            if self.autostart or (was_started and self._path.constant):
                self._start_by_itself()
        if isinstance(files, Follower):
            files.forget_positions(keep_matching=edit.changed == {"path"})
