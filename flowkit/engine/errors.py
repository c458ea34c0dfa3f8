"""Turns failures into error events, and those that nothing takes into dead letters."""

import logging
import time
import traceback
from datetime import datetime
from typing import NamedTuple

from flowkit.engine.batch import Batch, Origin
from flowkit.engine.node import Node, Worklist
from flowkit.engine.state.history import tick_time
from flowkit.model.lines import DecodedLines, place
from flowkit.store import DeadLetter
from flowkit.values import (
    Event,
    Refused,
    RunError,
    describe_error,
    made_storable,
    unpack,
)

log = logging.getLogger("flowkit")

_REPORTED_IN_FULL = 10
_SECONDS_BETWEEN_REPORTS = 1
_LONGEST_REPORT = 500


class Failure(NamedTuple):
    """What a dead letter holds besides its unit and port."""

    event: Event
    """The event as it entered the unit."""
    error: str
    exception: str
    place: str = ""
    """The file and line that the event came from, if known."""
    cause: bytes | None = None

    def as_event(self, unit: str) -> Event:
        return {**self.event, "error": self.error, "exception": self.exception, "error_unit": unit}


def read_failure(letter: DeadLetter) -> Failure:
    """A stored dead letter's contents, with any secret still concealed."""
    return Failure(**unpack(letter.body))


def explained(error: Exception) -> str:
    """For a message about why a run stopped."""
    return str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"


class Failures:
    def __init__(self, work: Worklist) -> None:
        self._work = work
        self._graph, self._mode, self._variables = work.graph, work.mode, work.graph.variables
        self.letters: list[Event] = []
        """This invocation's dead letters, masked. Those past the limit are only in the store."""
        self.made = 0
        self.kept = 0
        """How many the flow has in all."""
        self.alerts: list[Batch] = []
        """Copies of the new dead letters, which are still to be delivered to `on_error`."""
        self.refusal = ""
        """Why a unit first turned away the events of a replay, if one has."""
        self._last_report = 0.0
        self._unreported = 0
        self._traced = 0

    @property
    def at_limit(self) -> bool:
        return bool(self.made) and self.kept >= self._graph.limits.dead_letters

    def fail(
        self, node: Node, port: str, event: Event, error: BaseException, line: Event | None = None
    ) -> None:
        """`line` is the event from which this one was made, in the batch being handled."""
        if self._mode.dry_run and self._lacks_a_result(node, error):
            return
        failure = Failure(event, describe_error(error), type(error).__name__)
        batch = node.handling
        if isinstance(batch, DecodedLines):
            number = batch.number_of(event if line is None else line)
            failure = failure._replace(place=self.place(batch.block.file, number))
        self.route(node, port, failure, node.origin)
        if self._traced < _REPORTED_IN_FULL and log.isEnabledFor(logging.DEBUG):
            self._traced += 1
            trace = self._variables.scrub("".join(traceback.format_exception(error)))
            log.debug("Failure at %s:\n%s", node.name, trace.rstrip())

    def place(self, file: str, number: int | None) -> str:
        return "" if number is None else place(file, number)

    def caught(self, node: Node, port: str, event: Event, error: Exception) -> None:
        """What a unit's hook raised fails its event, unless it says that the run cannot go on."""
        if isinstance(error, RunError):
            raise error
        self.fail(node, port, event, error)

    def route(self, node: Node, port: str, failure: Failure, origin: Origin) -> None:
        """Send a failure out by `error`, and keep it if nothing is linked there."""
        failure = failure._replace(error=self._variables.scrub(failure.error))
        origin = self._work.ledger.set_apart(self._when_it_failed(origin), failure.event)
        errors = node.ports["error"]
        errors.emit([failure.as_event(node.name)], origin._replace(failed_at=node.name))
        if not errors.targets:
            self.reject(node, port, failure, origin)
        elif cause := self._work.ledger.fail(
            origin.cause, node.name, failure.exception, failure.error, failure.event
        ):
            cause.handled += 1

    def reject(self, node: Node, port: str, failure: Failure, origin: Origin) -> None:
        """Make a dead letter."""
        origin, tick = self._work.ledger.set_apart(origin, failure.event), None
        if cause := self._work.ledger.fail(
            origin.cause, node.name, failure.exception, failure.error, failure.event
        ):
            cause.count_letter(in_range := tick_time(self._graph, cause, failure.event), 1)
            if cause.recipe is None or in_range is not None:
                tick = cause.local_time(in_range, failure.event)
        event, checkpoints = failure.as_event(node.name), self._work.checkpoints
        failure = failure._replace(place=failure.place or origin.place, cause=origin.cause)
        self.made += 1
        self.kept += 1
        checkpoints.record.dead_letters += 1
        if not self._mode.durable or self.made <= self._graph.limits.dead_letters:
            self.letters.append(self._variables.scrub(event))
        node.counters["dead_letters"] += 1
        node.touch()
        if self._mode.durable:
            body = self._variables.pack(
                failure._replace(event=made_storable(failure.event))._asdict()
            )
            checkpoints.next.dead_letters.append(DeadLetter(0, node.name, port, time.time(), body))
        if self._graph.on_error and node.name not in self._graph.alert_branch:
            self.alerts.append(Batch.of([event], self._when_it_failed(origin)))
        self._report(node, failure, tick)

    def refuse(self, node: Node, port: str, events: list[Event], reason: str) -> None:
        """Keep a replay's events as dead letters, which `error` does not take, or stop the run."""
        reason, cause = self._variables.scrub(reason), self._work.ledger.get(node.origin.cause)
        if not (self._mode.replay or (cause and cause.replayed)):
            raise Refused(f"{node.name}: {reason}")
        self.refusal = self.refusal or f"{node.name}: {reason}"
        for event in events:
            self.reject(node, port, Failure(event, reason, "Refused"), node.origin)

    def _when_it_failed(self, origin: Origin) -> Origin:
        """A failure in a catch-up happens now, so alerts and retries after it take real time."""
        return origin if origin.time is None or self._mode.backfill else origin._replace(time=None)

    def resolve(self, letter: int, key: bytes | None, event: Event) -> None:
        """Delete a dead letter with the checkpoint that holds the effects of its replay."""
        checkpoints = self._work.checkpoints
        checkpoints.next.resolved.append(letter)
        checkpoints.record.dead_letters = max(0, checkpoints.record.dead_letters - 1)
        self.kept -= 1
        if cause := self._work.ledger.change(key):
            cause.count_letter(tick_time(self._graph, cause, event), -1)

    def _lacks_a_result(self, node: Node, error: BaseException) -> bool:
        """In a dry run a call gives no result, so its absence is no fault of the flow."""
        if type(error) is not KeyError or not error.args:
            return False
        graph = self._graph
        before = (graph.units[name] for name in graph.upstream(node.name))
        if all(getattr(unit, "result_field", 0) != error.args[0] for unit in before):
            return False
        if not node.counters["not_rehearsed"]:
            log.warning('%s needs "%s", which a dry run does not have.', node.name, error.args[0])
        node.counters["not_rehearsed"] += 1
        return True

    def _report(self, node: Node, failure: Failure, tick: datetime | None) -> None:
        now = time.monotonic()
        too_soon = now - self._last_report < _SECONDS_BETWEEN_REPORTS
        if too_soon and self.made > _REPORTED_IN_FULL:
            self._unreported += 1
            return
        where = self._variables.scrub(failure.place) or (tick and f"tick {tick.isoformat()}")
        others = f" [and {self._unreported:,} more]" if self._unreported else ""
        text = f"{failure.exception}: {failure.error[:_LONGEST_REPORT]}"
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
        unit = f"{node.name} ({where})" if where else node.name
        log.warning("Dead letter at %s: %s%s", unit, shown, others)
        self._last_report, self._unreported = now, 0
