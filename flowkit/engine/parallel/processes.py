"""The other processes that a run may use: a pool on this machine, or a Dask cluster."""

import importlib
import os
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from flowkit.engine.mode import Mode
from flowkit.values import RunError

T = TypeVar("T")

_TRIES = 3
_MOST_UNASKED = 8  # past this the parent, which writes everything, cannot keep up


class Processes:
    def __init__(self, mode: Mode, folder: Path) -> None:
        self._cluster = mode.cluster
        self._folder = str(folder)
        self.asked = bool(mode.cluster) or (mode.workers or 1) > 1
        """Whether the user asked for workers, and so for their own functions to run there."""
        self.size = mode.workers or min(_usable_cores(), _MOST_UNASKED)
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
        """Start the workers, and say whether one is up. Until then the parent does better alone."""
        if not self._warm_ups:
            self._warm_ups = [self.start().submit(_import_engine) for _ in range(self.size)]
        return any(each.done() for each in self._warm_ups)

    def submit(self, call: Callable[[], T]) -> Future[T]:
        return self.start().submit(call_pickled, self._folder, pickled(call))

    def offload(self, call: Callable[[], T]) -> T:
        """Block until a worker has made the call, trying another if one dies."""
        for _ in range(_TRIES - 1):
            try:
                return self.submit(call).result()
            except BrokenExecutor:
                continue
        return self.submit(call).result()

    def close(self) -> None:
        self._resources.close()

    def _pool(self) -> Executor:
        from flowkit.engine.parallel.pool import ProcessPool

        pool = ProcessPool(self.size)
        self._resources.callback(pool.shutdown, cancel_futures=True)
        return pool

    def _connect(self, address: str) -> Executor:
        try:
            from distributed import Client

            client = Client(address, timeout=10, set_as_default=False)
        except ImportError:
            raise RunError(
                '--cluster needs the "cluster" extra: pip install ".[cluster]".'
            ) from None
        except (OSError, ValueError) as error:
            advice = 'Start it with "dask scheduler", and give the address that it prints.'
            raise RunError(f"Cannot reach the Dask scheduler at {address}. {advice}") from error
        self._resources.callback(client.close)
        self.size = max(sum(client.nthreads().values()), 2)
        executor: Executor = client.get_executor(pure=False)
        return executor


def pickled(value: object) -> bytes:
    """Functions and classes that a worker cannot import, as in a notebook, travel whole."""
    import cloudpickle

    data: bytes = cloudpickle.dumps(value)
    return data


def call_pickled(folder: str, call: bytes) -> Any:
    """What a worker runs. Modules beside the flow must be importable before the call is read."""
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        return pickle.loads(call)()
    except (Exception, SystemExit) as error:
        raise _sendable(error) from None


def _import_engine() -> None:
    importlib.import_module("flowkit.engine.parallel.worker")


def _sendable(error: BaseException) -> Exception:
    """Many exceptions cannot be unpickled, which would look like the worker's death."""
    try:
        if isinstance(twin := pickle.loads(pickle.dumps(error)), Exception):
            return twin
    except Exception:
        pass
    return RuntimeError(f"{type(error).__name__}: {error}")


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
