"""Samples the events on a run's outputs, without slowing a busy run.

An observer turns fusion off at its port, and may keep the run from using other processes. So
while a run is quiet every port has one, and while it is busy only a port that someone is looking
at does, for one batch now and then.
"""

import asyncio
import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from flowkit.engine.run import Run
from flowkit.model.graph import Endpoint, Graph
from flowkit.model.protocols import Scheduled
from flowkit.ops.activity import sent_by
from flowkit.values import Event
from flowkit_editor.messages import SAMPLES_SHOWN, Sample
from flowkit_editor.redaction import Redactor

_BUSY_EVENTS = 2000
"""A run is busy if its ports pass this many between two reports. A backfill always is."""
_QUIET_REPORTS = 8
"""A run counts as busy for this many more reports, since each change of observers recompiles it."""
_SHOWN_PER_REPORT = 1000
_SECONDS_A_BACKFILL_WAITS = 0.05
"""How long a backfill observes a port that the page shows. Observing slows it down, so a port
that rarely emits is not waited for any longer."""


def _is_made_on_demand(graph: Graph, output: Endpoint) -> bool:
    """A schedule reports outcomes only if something takes them, which a mere look must not do."""
    is_outcome = output.port in ("done", "failed", "overdue")
    is_linked = any(link.source == output for link in graph.leaving[output.unit])
    return is_outcome and isinstance(graph.units[output.unit], Scheduled) and not is_linked


class Sampler:
    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.wanted: set[str] = set()
        """The ports that someone has looked at lately. Any thread may add to it."""
        self._run = run
        self._redactor = redactor
        self._outputs = {
            f"{name}.{port}": Endpoint(name, port)
            for name, unit in run.graph.units.items()
            for port in unit.output_ports()
            if not _is_made_on_demand(run.graph, Endpoint(name, port))
        }
        self._of_parts = {
            f"{name}.{port}": [str(output) for output in outputs]
            for name, part in run.graph.parts.items()
            for port, outputs in part.outputs.items()
        }
        """The outputs of units that each output of a part stands for."""
        self._counts = dict.fromkeys(self._outputs, 0)
        self._taps: dict[str, Callable[[], None]] = {}
        self._seen: dict[str, deque[Event]] = defaultdict(partial(deque, maxlen=SAMPLES_SHOWN))
        self._ids = itertools.count()
        self._reports_until_quiet = 0
        self._tap_all()

    @property
    def busy(self) -> bool:
        return self._reports_until_quiet > 0

    def adapt(self) -> None:
        """Choose which ports to observe until the next report."""
        counts = {name: self._count(name) for name in self._outputs}
        passed = sum(counts.values()) - sum(self._counts.values())
        if self._run.mode.backfill or passed >= _BUSY_EVENTS:
            self._become_busy()
        elif self.busy:
            self._reports_until_quiet -= 1
        self._counts = counts
        if not self.busy:
            self._tap_all()
        while self.wanted:
            wanted = self.wanted.pop()
            for name in self._of_parts.get(wanted, [wanted]):
                self._tap(name)
        if self._taps and self._run.mode.backfill and passed >= _BUSY_EVENTS:
            untap = partial(self._untap, list(self._taps))
            asyncio.get_running_loop().call_later(_SECONDS_A_BACKFILL_WAITS, self._run.post, untap)

    def take(self) -> dict[str, list[Sample]]:
        """The latest of the events seen since the last time."""
        each = max(_SHOWN_PER_REPORT // max(len(self._seen), 1), 1)
        redactor = self._redactor
        samples = {
            name: [Sample(next(self._ids), redactor.fields(e)) for e in list(events)[-each:]]
            for name, events in self._seen.items()
        }
        self._seen.clear()
        for name, outputs in self._of_parts.items():
            if events := [sample for output in outputs for sample in samples.get(output, ())]:
                samples[name] = events
        return samples

    def _count(self, name: str) -> int:
        return sent_by(self._run, self._outputs[name])

    def _tap_all(self) -> None:
        for name in self._outputs:
            self._tap(name)

    def _tap(self, name: str) -> None:
        if name in self._outputs and name not in self._taps:
            self._taps[name] = self._run.observe(self._outputs[name], partial(self._note, name))

    def _note(self, name: str, batch: list[Event]) -> None:
        self._seen[name].extend(batch[-SAMPLES_SHOWN:])
        if self.busy:
            self._run.post(partial(self._untap, [name]))
        elif self._count(name) - self._counts[name] >= _BUSY_EVENTS:
            self._become_busy()

    def _become_busy(self) -> None:
        if not self.busy:
            self._run.post(partial(self._untap, list(self._taps)))
        self._reports_until_quiet = _QUIET_REPORTS

    def _untap(self, names: list[str]) -> None:
        for name in names:
            if stop_observing := self._taps.pop(name, None):
                stop_observing()
