"""Tells the server, a few times a second, what has changed in a run."""

import asyncio
from contextlib import suppress

import msgspec

from flowkit.engine.run import Run
from flowkit.ops.activity import Activity, activity, dead_letters_of
from flowkit.supervisor.messages import Observed
from flowkit.supervisor.worker.channel import Channel
from flowkit.values import Event
from flowkit_editor.messages import LETTERS_SHOWN, Changes, Letter, UnitStatus
from flowkit_editor.redaction import Redactor
from flowkit_editor.unit_status import with_parts
from flowkit_editor.worker.sampler import Sampler

_SECONDS_BETWEEN_REPORTS = 0.25
_ADDED_BY_FAILURE = ("error", "exception", "error_unit")


class Reporter:
    def __init__(self, run: Run, channel: Channel, redactor: Redactor) -> None:
        self.sampler = Sampler(run, redactor)
        self._run = run
        self._channel = channel
        self._redactor = redactor
        self._reported: dict[str, UnitStatus] = {}
        self._letters_reported = 0
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._keep_reporting())

    def finish(self) -> None:
        if self._task:
            if not self._task.cancel():
                self._task.result()  # raises what ended it
            self._report(live=False)

    def send(self, changes: Changes) -> None:
        self._channel.send(Observed(msgspec.Raw(msgspec.json.encode(changes))))

    async def _keep_reporting(self) -> None:
        while True:
            self._report(live=True)
            await asyncio.sleep(_SECONDS_BETWEEN_REPORTS * (2 if self.sampler.busy else 1))
            self.sampler.adapt()

    def _report(self, *, live: bool) -> None:
        now = {name: self._status(name, each, live) for name, each in activity(self._run).items()}
        now = with_parts(self._run.graph, now)
        units = {name: each for name, each in now.items() if each != self._reported.get(name)}
        self._reported = now
        samples, letters = self.sampler.take(), self._unkept_letters()
        if units or samples or letters:
            self.send(Changes(units, samples, letters))

    def _status(self, name: str, doing: Activity, live: bool) -> UnitStatus:
        sent = {port: count for port, count in doing.sent.items() if count}
        status = UnitStatus(doing.received, sent, doing.dead_letters)
        if not live:
            return status
        if doing.working or doing.received != self._reported.get(name, status).received:
            status.state = "working"
        elif doing.next_due:
            status.state, status.next = "waiting", doing.next_due.isoformat()
        elif doing.listening:
            status.state = "listening"
        status.queued = doing.queued
        with suppress(Exception):  # a unit's own hooks must not stop a run by being watched
            status.progress = doing.unit.progress()
            if not self.sampler.busy:  # a unit may have to count its backlog
                status.facts = self._redactor.fields(doing.unit.status())
        return status

    def _unkept_letters(self) -> list[Letter]:
        if self._run.mode.durable:
            return []
        new = dead_letters_of(self._run)[self._letters_reported : LETTERS_SHOWN]
        self._letters_reported += len(new)
        return list(map(self._letter, new))

    def _letter(self, failed: Event) -> Letter:
        event = {name: value for name, value in failed.items() if name not in _ADDED_BY_FAILURE}
        error = self._redactor.text(failed["error"])
        fields = self._redactor.fields(event)
        return Letter(failed["error_unit"], error, failed["exception"], fields)
