"""The runs of one flow that the editor has launched, one of each mode, and the news for pages."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, get_args

from flowkit_editor.messages import Mode, RunRequest, UnitStatus
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.runner import EditorRunner

_SECONDS_BETWEEN_UPDATES = 0.1
_SECONDS_BETWEEN_READS = 1
_SHARE_OF_TIME_FOR_READS = 0.1


class Runs:
    def __init__(self, path: Path, state: str, redactor: Redactor) -> None:
        self.runners: dict[Mode, EditorRunner] = {
            mode: EditorRunner(path, mode, state, redactor) for mode in get_args(Mode)
        }
        self.live = self.runners["run"]
        self.shown = self.live
        """The one whose counts, events and output pages see."""
        self.actions = 0
        """Goes up when a page has changed the store, so that all pages read it at once."""

    async def launch(self, request: RunRequest) -> None:
        before, self.shown = self.shown, self.runners[request.mode]
        try:
            await self.shown.launch(request)
        except Refusal:
            if self.shown.latest.status.phase == "idle" or before.child:
                self.shown = before
            raise

    async def recover(self, request: RunRequest) -> str:
        """Carry out a rerun or a replay, and say how it ended."""
        runner = self.runners[request.mode]
        try:
            return await runner.complete(request)
        finally:
            if self.shown is runner:
                self.shown = self.live

    async def updates(self, read: Callable[[], Awaitable[object]]) -> AsyncIterator[dict[str, Any]]:
        """Everything at first, and then what has changed. A slow reader gets fewer updates.

        `read` gives the flow's standing in the store. It is read after each change of a run's
        status and goes with it, so that a page never takes a run that just ended for another's.
        """
        statuses, standing, seen_units, log = None, None, None, None
        units: dict[str, UnitStatus] = {}
        last_line, actions, next_read = 0, self.actions, 0.0
        while True:
            latest = self.shown.latest
            others = [x.latest.status for x in self.runners.values() if x is not self.shown]
            news: dict[str, Any] = {}
            if statuses != (now := {"status": latest.status, "others": others}):
                news |= (statuses := now)
            if news or actions != self.actions or time.monotonic() >= next_read:
                actions, began = self.actions, time.monotonic()
                if standing != (found := await read()):
                    news["standing"] = standing = found
                pause = (time.monotonic() - began) / _SHARE_OF_TIME_FOR_READS
                next_read = began + max(pause, _SECONDS_BETWEEN_READS)
            if latest.units is not seen_units or latest.log is not log:
                seen_units, log = latest.units, latest.log
                news["reset"], units, last_line = True, {}, 0
            if changed := {k: v for k, v in latest.units.items() if v is not units.get(k)}:
                news["units"], units = changed, dict(latest.units)
            if lines := latest.log.since(last_line):
                news["lines"], last_line = lines, lines[-1].id
            if news:
                yield news
            await asyncio.sleep(_SECONDS_BETWEEN_UPDATES)
