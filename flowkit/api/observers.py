"""The observers of a flow's outputs, who may subscribe before or during a run."""

import logging
import threading
from dataclasses import dataclass, field
from functools import partial

import reactivex
from reactivex import Observable
from reactivex.abc import DisposableBase, ObserverBase
from reactivex.disposable import Disposable, MultipleAssignmentDisposable

from flowkit.engine.run import Run
from flowkit.model.graph import Endpoint
from flowkit.values import Event

log = logging.getLogger("flowkit")


@dataclass(eq=False)
class _Watch:
    output: Endpoint
    observer: ObserverBase[Event]
    tap: MultipleAssignmentDisposable = field(default_factory=MultipleAssignmentDisposable)

    def attach(self, run: Run) -> None:
        self.tap.disposable = Disposable(run.observe(self.output, self._pass_on))

    def _pass_on(self, batch: list[Event]) -> None:
        on_next = self.observer.on_next
        for event in batch:
            try:
                on_next(event)
            except Exception:
                log.exception("An observer of %s failed.", self.output)


class Observers:
    def __init__(self) -> None:
        self._watches: list[_Watch] = []
        self._run: Run | None = None
        self._lock = threading.Lock()

    def observable(self, output: Endpoint) -> Observable[Event]:
        def subscribe(observer: ObserverBase[Event], _: object = None) -> DisposableBase:
            watch = _Watch(output, observer)
            with self._lock:
                self._watches.append(watch)
                if self._run:
                    self._run.post(partial(watch.attach, self._run))
            return Disposable(partial(self._leave, watch))

        return reactivex.create(subscribe)

    def attach(self, run: Run) -> None:
        with self._lock:
            self._run = run
            for watch in self._watches:
                watch.attach(run)

    def end(self, error: Exception | None) -> None:
        """Complete every subscription, or fail it if the run could not go on."""
        with self._lock:
            watches, self._watches, self._run = self._watches, [], None
        for watch in watches:
            try:
                if error:
                    watch.observer.on_error(error)
                else:
                    watch.observer.on_completed()
            except Exception as raised:
                if raised is not error:  # an observer with no on_error raises the same error
                    log.exception("An observer of %s failed.", watch.output)

    def _leave(self, watch: _Watch) -> None:
        with self._lock:
            if watch in self._watches:
                self._watches.remove(watch)
            if self._run:
                self._run.post(watch.tap.dispose)
