"""Finds and kills the processes that a Command started, even after flowkit itself was killed.

Each attempt has an id, which its program gets in an environment variable and hands down to all that
it starts. While the attempt is under way, a line of the unit's file holds that id and the program's
pid. The next run kills the processes of any line that it finds, before it calls the program again.
"""

import asyncio
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

ID_VARIABLE = "FLOWKIT_CALL_ID"

_LINE_BYTES = 64
_SECONDS_OF_CLOCK_ERROR = 2
"""How far off the time may be at which the system says that a process was created."""
_SECONDS_BEFORE_A_PID_RECURS = 60

Process = Any
"""A `psutil.Process`. That package is imported only when there is something to kill."""


@dataclass
class Attempt:
    id: str
    pid: int = 0
    """0 until its program has started."""
    started: float = 0
    line: int = 0
    """Its place in the unit's file."""


class Attempts:
    """Those of one unit. Without a folder the run cannot be resumed, so nothing is recorded.

    Lines are overwritten in one open file, since a file for each attempt would slow short programs.
    """

    def __init__(self, folder: Path | None, unit: str, warn: Callable[[str], None]) -> None:
        self._path, self._warn = folder and folder / f"{unit.replace('/', '.')}.running", warn
        self._file: BinaryIO | None = None
        self._lines_in_use: set[int] = set()
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        """Return once nothing that an earlier run left under way is alive."""
        async with self._opening:
            if self._path and not self._file:
                for attempt in _left_in(self._path):
                    await self._end(attempt)
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._path.unlink(missing_ok=True)
                self._file = self._path.open("xb", buffering=0)

    @contextmanager
    def recorded(self) -> Iterator[Attempt]:
        """The id is written before the program starts, so that no kill can fall between."""
        line = min(set(range(len(self._lines_in_use) + 1)) - self._lines_in_use)
        attempt = Attempt(os.urandom(16).hex(), line=line)
        self._write(line, f"{attempt.id} 0 0")
        self._lines_in_use.add(line)
        try:
            yield attempt
        finally:
            self._lines_in_use.remove(line)
            self._write(line, "")

    def started(self, attempt: Attempt, pid: int) -> None:
        attempt.pid, attempt.started = pid, time.time()
        self._write(attempt.line, f"{attempt.id} {pid} {attempt.started:.1f}")

    def close(self) -> None:
        if self._path and self._file:
            self._file.close()
            self._file = None
            if not self._lines_in_use:
                self._path.unlink(missing_ok=True)

    def _write(self, line: int, text: str) -> None:
        if self._file:
            self._file.seek(line * _LINE_BYTES)
            self._file.write(f"{text:<{_LINE_BYTES - 1}}\n".encode())

    async def _end(self, attempt: Attempt) -> None:
        alive = await asyncio.to_thread(kill_all, attempt, set())
        if alive:
            pids = ", ".join(map(str, sorted(process.pid for process in alive)))
            self._warn(f"Ending what a killed run left running, and waiting for it: pid {pids}.")
        wait = 0.02
        while alive:
            await asyncio.sleep(wait)
            alive, wait = await asyncio.to_thread(kill_all, attempt, alive), min(2 * wait, 1)


def _left_in(path: Path) -> list[Attempt]:
    # In a shared temporary folder, another user's file could name any pid.
    if not path.exists() or (hasattr(os, "getuid") and path.stat().st_uid != os.getuid()):
        return []
    lines = (line.decode(errors="replace").split() for line in path.read_bytes().splitlines())
    return [Attempt(x[0], int(x[1]), float(x[2])) for x in lines if len(x) == 3]


def kill_all(attempt: Attempt, known: set[Process]) -> set[Process]:
    """Kill an attempt's processes and those already `known`. Returns those that were alive."""
    import psutil

    facts = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            info = process.as_dict(["ppid", "environ", "create_time", "status"])
            info["session"] = _session_of(pid)
            if info["status"] != psutil.STATUS_ZOMBIE and info["session"] != _session_of(0):
                facts[process] = info
    marked = {x for x in facts if (facts[x]["environ"] or {}).get(ID_VARIABLE) == attempt.id}
    found = _with_relatives(facts, marked | _in_session(facts, attempt) | (known & facts.keys()))
    for process in found:
        with suppress(psutil.Error):  # one that runs as another user can only be waited for
            process.kill()
    return found


def _in_session(facts: dict[Process, Any], attempt: Attempt) -> set[Process]:
    """The members of the program's session, which may have cleared their environment.

    The system may since have given the pid to another program, whose session is then younger.
    """
    members = {x for x in facts if attempt.pid and facts[x]["session"] == attempt.pid}
    has_leader = any(process.pid == attempt.pid for process in members)
    slack = _SECONDS_OF_CLOCK_ERROR if has_leader else _SECONDS_BEFORE_A_PID_RECURS
    oldest = min((facts[process]["create_time"] or 0 for process in members), default=0)
    return members if -_SECONDS_BEFORE_A_PID_RECURS < oldest - attempt.started < slack else set()


def _with_relatives(facts: dict[Process, Any], found: set[Process]) -> set[Process]:
    """Add their children and the rest of their sessions, until there are no more."""
    while True:
        pids, sessions = {x.pid for x in found}, {facts[x]["session"] for x in found}
        more = {x for x, it in facts.items() if it["ppid"] in pids or it["session"] in sessions}
        if more <= found:
            return found
        found = found | more


def _session_of(pid: int) -> int:
    """0 stands for this process. Windows has no such sessions, so there each is its own."""
    if sys.platform == "win32":
        return pid or os.getpid()
    with suppress(OSError):
        return os.getsid(pid)
    return pid
