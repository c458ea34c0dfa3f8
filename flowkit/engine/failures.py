"""Turns failures into error events, and those that nothing takes into dead letters."""

import logging
import time
import traceback
from typing import TYPE_CHECKING, Any, NamedTuple

from flowkit.engine.lines import DecodedLines, place
from flowkit.engine.node import Node
from flowkit.store import DeadLetter
from flowkit.values import Event, RunError, check_storable, describe_error, unpack

if TYPE_CHECKING:
    from flowkit.engine.dataflow import Dataflow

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

    def as_event(self, unit: str) -> Event:
        return {**self.event, "error": self.error, "exception": self.exception, "error_unit": unit}


def read_failure(letter: DeadLetter) -> Failure:
    """A stored dead letter's contents, with any secret still concealed."""
    return Failure(**unpack(letter.body))


def explained(error: Exception) -> str:
    """For a message about why a run stopped."""
    return str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"


class Failures:
    def __init__(self, flow: "Dataflow") -> None:
        self._flow = flow
        self._variables = flow.graph.variables
        alert = flow.graph.on_error
        self.alert_branch = {alert.unit} | flow.graph.downstream(alert.unit) if alert else set()
        self.letters: list[Event] = []
        """This invocation's dead letters, masked. Those past the limit are only in the store."""
        self.made = 0
        self.unstored: list[DeadLetter] = []
        self.already_kept = 0
        self.replayed = 0
        self.replaying_from = ""
        """The place of the dead letter that is going through the flow again."""
        self._alerts: list[Event] = []
        self._last_report = 0.0
        self._unreported = 0
        self._traced = 0

    @property
    def at_limit(self) -> bool:
        kept = self.already_kept - self.replayed + self.made
        return bool(self.made) and kept >= self._flow.graph.limits.dead_letters

    def fail(
        self, node: Node, port: str, event: Event, error: BaseException, origin: Event | None = None
    ) -> None:
        """`origin` is the event from which this one was made, in the batch being handled."""
        if self._flow.options.dry_run and self._lacks_a_result(node, error):
            return
        failure = Failure(event, describe_error(error), type(error).__name__)
        self.route(node, port, failure, event if origin is None else origin)
        if self._traced < _REPORTED_IN_FULL and log.isEnabledFor(logging.DEBUG):
            self._traced += 1
            trace = self._variables.scrub("".join(traceback.format_exception(error)))
            log.debug("Failure at %s:\n%s", node.name, trace.rstrip())

    def caught(self, node: Node, port: str, event: Event, error: Exception) -> None:
        """What a unit's hook raised fails its event, unless it says that the run cannot go on."""
        if isinstance(error, RunError):
            raise error
        self.fail(node, port, event, error)

    def route(self, node: Node, port: str, failure: Failure, origin: Event) -> None:
        failure = failure._replace(error=self._variables.scrub(failure.error))
        errors = node.ports["error"]
        self._flow.emit(errors, failure.as_event(node.name))
        if not errors.targets:
            batch = self._flow.current_batch
            if isinstance(batch, DecodedLines) and (number := batch.number_of(origin)):
                failure = failure._replace(place=place(batch.block.file, number))
            self.keep(node, port, failure)

    def keep(self, node: Node, port: str, failure: Failure) -> None:
        """Make a dead letter."""
        event = failure.as_event(node.name)
        failure = failure._replace(place=failure.place or self.replaying_from)
        self.made += 1
        if not self._flow.options.durable or self.made <= self._flow.graph.limits.dead_letters:
            self.letters.append(self._variables.scrub(event))
        node.counters["dead_letters"] += 1
        node.touch()
        if self._flow.options.durable:
            body = self._variables.pack(failure._replace(event=_storable(failure.event))._asdict())
            self.unstored.append(DeadLetter(0, node.name, port, time.time(), body))
        if self.alert_branch and node.name not in self.alert_branch:
            self._alerts.append(event)
        self._report(node, failure)

    def take_alerts(self) -> list[Event]:
        """The copies that are owed to the flow's `on_error`."""
        alerts, self._alerts = self._alerts, []
        return alerts

    def _lacks_a_result(self, node: Node, error: BaseException) -> bool:
        """A call that was only rehearsed leaves its result out, through no fault of the flow."""
        if type(error) is not KeyError or not error.args:
            return False
        graph = self._flow.graph
        before = (graph.units[name] for name in graph.upstream(node.name))
        if all(getattr(unit, "result_field", 0) != error.args[0] for unit in before):
            return False
        if not node.counters["not_rehearsed"]:
            log.warning('%s needs "%s", which a dry run does not have.', node.name, error.args[0])
        node.counters["not_rehearsed"] += 1
        return True

    def _report(self, node: Node, failure: Failure) -> None:
        now = time.monotonic()
        too_soon = now - self._last_report < _SECONDS_BETWEEN_REPORTS
        if too_soon and self.made > _REPORTED_IN_FULL:
            self._unreported += 1
            return
        where = f" ({self._variables.scrub(failure.place)})" if failure.place else ""
        others = f" [and {self._unreported:,} more]" if self._unreported else ""
        text = f"{failure.exception}: {failure.error[:_LONGEST_REPORT]}"
        shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
        log.warning("Dead letter at %s%s: %s%s", node.name, where, shown, others)
        self._last_report, self._unreported = now, 0


def _storable(event: Event) -> Event:
    """The event, with any value that cannot be stored turned into text."""

    def kept(value: Any) -> Any:
        try:
            check_storable({"event": {"field": value}})
        except ValueError:
            import reprlib

            return reprlib.repr(value)
        return value

    return {str(key).encode(errors="replace").decode(): kept(item) for key, item in event.items()}
