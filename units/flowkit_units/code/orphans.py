"""Finds and kills the processes that a Command started, even after flowkit itself was killed.

Each attempt has an id, which its program gets in an environment variable and hands down to all that
it starts. While the attempt is under way, a file named after the id holds the program's pid. The
next run kills the processes of any file that it finds, before it calls the program again.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ID_VARIABLE = "FLOWKIT_CALL_ID"

_SUFFIX = ".running"
_SECONDS_OF_CLOCK_ERROR = 2
"""How far off the time may be at which the system says that a process was created."""
_SECONDS_BEFORE_A_PID_RECURS = 60


@dataclass
class Attempt:
    id: str
    file: Path | None = None

    def started(self, pid: int) -> None:
        if self.file:
            self.file.write_bytes(b"%d" % pid)


class Attempts:
    """Those of one unit. Without a folder the run cannot be resumed, so nothing is recorded."""

    def __init__(self, folder: Path | None, unit: str, warn: Callable[[str], None]) -> None:
        self._folder, self._unit, self._warn = folder, unit, warn
        self._orphans_are_gone = False
        self._clearing = asyncio.Lock()

    @contextmanager
    def recorded(self) -> Iterator[Attempt]:
        attempt = Attempt(os.urandom(16).hex())
        if self._folder:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            attempt.file = self._folder / f"{self._unit}.{attempt.id}{_SUFFIX}"
            attempt.file.touch()  # before the program starts, so that no kill can fall between
        try:
            yield attempt
        finally:
            if attempt.file:
                attempt.file.unlink(missing_ok=True)

    async def clear_orphans(self) -> None:
        """Return once nothing that an earlier run left under way is alive."""
        async with self._clearing:
            if self._folder and not self._orphans_are_gone:
                for file in list(self._folder.glob(f"{self._unit}.*{_SUFFIX}")):
                    await self._clear(file)
                self._orphans_are_gone = True

    async def _clear(self, file: Path) -> None:
        stat, attempt_id = file.stat(), file.name.split(".")[1]
        if hasattr(os, "getuid") and stat.st_uid != os.getuid():
            return  # in a shared temporary folder, another user could name any pid
        pid, known = int(file.read_bytes() or 0), set[Any]()
        first = True
        while known := await asyncio.to_thread(kill_all, attempt_id, pid, stat.st_mtime, known):
            if first:
                pids = ", ".join(str(each) for each in sorted(x.pid for x in known))
                self._warn(
                    f"Ending what a killed run left running, and waiting for it: pid {pids}."
                )
            await asyncio.sleep(0.02 if first else 0.5)
            first = False
        file.unlink()


def kill_all(attempt_id: str, pid: int, started: float, known: set[Any]) -> set[Any]:
    """Kill an attempt's processes and those already `known`. Returns those that were alive."""
    import psutil

    attributes = ["pid", "ppid", "environ", "create_time", "status"]
    facts = {}
    for each in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(each)
            info = process.as_dict(attributes) | {"session": _session_of(each)}
            if info["status"] != psutil.STATUS_ZOMBIE and info["session"] != _session_of(0):
                facts[process] = info
    found = _members(facts, attempt_id, pid, started) | (known & facts.keys())
    found = _with_relatives(facts, found)
    for process in found:
        with suppress(psutil.Error):  # one that runs as another user can only be waited for
            process.kill()
    return found


def _members(facts: dict[Any, Any], attempt_id: str, pid: int, started: float) -> set[Any]:
    """The processes with the attempt's id, and those in its program's session, if they shed it.

    The system may since have given the pid to another process, which is then the younger.
    """
    found = {x for x in facts if (facts[x]["environ"] or {}).get(ID_VARIABLE) == attempt_id}
    session = [process for process in facts if pid and facts[process]["session"] == pid]
    has_leader = any(process.pid == pid for process in session)
    latest = started + (_SECONDS_OF_CLOCK_ERROR if has_leader else _SECONDS_BEFORE_A_PID_RECURS)
    oldest = min((facts[process]["create_time"] or latest for process in session), default=latest)
    return (
        found | set(session) if started - _SECONDS_BEFORE_A_PID_RECURS < oldest < latest else found
    )


def _with_relatives(facts: dict[Any, Any], found: set[Any]) -> set[Any]:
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
