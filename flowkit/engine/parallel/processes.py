"""The other processes that a run may use: a pool on this machine, or a Dask cluster."""

import importlib
import os
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from flowkit.engine.mode import Mode
from flowkit.engine.parallel.cluster import Cluster
from flowkit.model.registry import module_folders, use_module_folders

T = TypeVar("T")

_TRIES = 3
_MOST_DEFAULT_WORKERS = 8  # the parent, which writes all output, cannot keep up with more
_SECONDS_BETWEEN_CHECKS = 0.5


class Reply(NamedTuple):
    """What a call returned or raised. The call's own error is kept apart from the transport's."""

    value: Any
    error: Exception | None = None


class Processes:
    def __init__(self, mode: Mode, folder: Path) -> None:
        self._cluster = mode.cluster
        self._folder = str(folder)
        self.asked = bool(mode.cluster) or (mode.workers or 1) > 1
        """Whether the user asked for workers, and so for their own functions to run there."""
        self.size = mode.workers or min(_usable_cores(), _MOST_DEFAULT_WORKERS)
        self._executor: Executor | None = None
        self._warm_ups: list[Future[None]] = []
        self._starting = threading.Lock()
        self._resources = ExitStack()

    def start(self) -> Executor:
        with self._starting:
            if self._executor is None:
                self._executor = self._connect(self._cluster) if self._cluster else self._pool()
            return self._executor

    def warm(self) -> bool:
        """Start the workers, and say whether one is up. Until then, the parent is faster alone."""
        if not self._warm_ups:
            self._warm_ups = [self.start().submit(_import_engine) for _ in range(self.size)]
        return any(each.done() for each in self._warm_ups)

    def submit(self, call: Callable[[], Any]) -> Future[Reply]:
        return self.start().submit(call_pickled, self._folder, module_folders(), pickled(call))

    def poll(self, future: Future[Reply], seconds: float) -> Reply | None:
        """The reply, if it comes in time. Raises a RunError if the cluster has been lost."""
        is_done = wait([future], timeout=seconds).done or future.done()
        if isinstance(self._executor, Cluster):
            self._executor.check(future if is_done else None)
        return future.result() if is_done else None

    def offload(self, call: Callable[[], T]) -> T:
        """Block until a worker has made the call, trying another if one dies."""
        for _ in range(_TRIES - 1):
            try:
                return self._call(call)
            except BrokenExecutor:
                continue
        return self._call(call)

    def close(self) -> None:
        self._resources.close()

    def _call(self, call: Callable[[], T]) -> T:
        future = self.submit(call)
        while not (reply := self.poll(future, _SECONDS_BETWEEN_CHECKS)):
            pass
        if reply.error is not None:
            raise reply.error
        return cast(T, reply.value)

    def _pool(self) -> Executor:
        from flowkit.engine.parallel.pool import ProcessPool

        pool = ProcessPool(self.size)
        self._resources.callback(pool.shutdown, cancel_futures=True)
        return pool

    def _connect(self, address: str) -> Executor:
        cluster = self._resources.enter_context(Cluster(address))
        self.size = max(cluster.threads, 2)
        return cluster


def pickled(value: object) -> bytes:
    """Functions and classes that a worker cannot import, as in a notebook, are pickled by value."""
    import cloudpickle

    data: bytes = cloudpickle.dumps(value)
    return data


def call_pickled(folder: str, modules: dict[str, str], call: bytes) -> Reply:
    """What a worker runs. Modules beside the flow must be importable before the call is read."""
    if folder not in sys.path:
        sys.path.insert(0, folder)
    use_module_folders(modules)
    try:
        return Reply(pickle.loads(call)())
    except (Exception, SystemExit) as error:
        return Reply(None, _sendable(error))


def _import_engine() -> None:
    importlib.import_module("flowkit.engine.parallel.worker")


def _sendable(error: BaseException) -> Exception:
    """Many exceptions cannot be unpickled, and the parent would take that for a dead worker."""
    try:
        if isinstance(copy := pickle.loads(pickle.dumps(error)), Exception):
            return copy
    except Exception:
        pass
    return RuntimeError(f"{type(error).__name__}: {error}")


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
