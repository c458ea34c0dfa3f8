"""A flow's live run and its backfill, which may run side by side, and their updates for pages."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from flowkit_editor.messages import RunRequest, UnitStatus
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.runner import EditorRunner

_SECONDS_BETWEEN_UPDATES = 0.1


class Runs:
    def __init__(self, path: Path, state: str, redactor: Redactor) -> None:
        self.live = EditorRunner(path, state, redactor)
        self.backfill = EditorRunner(path, state, redactor)
        self.shown = self.live
        """The one whose counts, events and output pages see."""

    @property
    def other(self) -> EditorRunner:
        return self.backfill if self.shown is self.live else self.live

    def turn(self) -> None:
        self.shown = self.other

    async def launch(self, request: RunRequest) -> None:
        before = self.shown
        self.shown = self.backfill if request.mode == "backfill" else self.live
        try:
            await self.shown.launch(request)
        except Refusal:
            if before.mode:
                self.shown = before
            raise

    async def updates(self) -> AsyncIterator[dict[str, Any]]:
        """Everything at first, and then what has changed. A slow reader gets fewer updates."""
        statuses, seen_units, log = None, None, None
        units: dict[str, UnitStatus] = {}
        last_line = 0
        while True:
            latest = self.shown.latest
            news: dict[str, Any] = {}
            if statuses != (now := {"status": latest.status, "other": self.other.latest.status}):
                news |= (statuses := now)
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
