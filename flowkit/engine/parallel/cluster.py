"""A Dask cluster as an executor."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

from flowkit.values import RunError

_CONNECT_SECONDS = 10


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        self._address = address
        try:
            from distributed import Client

            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except ImportError:
            raise RunError(
                '--cluster needs the "cluster" extra: pip install ".[cluster]".'
            ) from None
        except (OSError, ValueError) as error:
            advice = 'Start it with "dask scheduler", and give the address that it prints.'
            raise RunError(f"Cannot reach the Dask scheduler at {address}. {advice}") from error
        self.threads: int = sum(self._client.nthreads().values())
        self._executor: Executor = self._client.get_executor(pure=False)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.check()
        return self._executor.submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Closing cancels an attempt to reconnect, which Dask would log with a traceback.
        logger = logging.getLogger("distributed.client")
        logger.addFilter(_is_not_a_cancellation)
        try:
            self._client.close()
        finally:
            logger.removeFilter(_is_not_a_cancellation)

    def check(self, future: Future[Any] | None = None) -> None:
        """Raise if the connection is lost, or if its loss is what ended a future.

        Dask cancels the futures that it knows of then, and never completes those that are
        submitted while it tries to reconnect.
        """
        try:
            ended_by = future.exception() if future and future.done() else None
        except CancelledError as error:
            ended_by = error
        if self._client.status != "running" or isinstance(ended_by, CancelledError | OSError):
            advice = "Run again once it is back, or without --cluster."
            raise RunError(f"Lost the connection to the Dask cluster at {self._address}. {advice}")


def _is_not_a_cancellation(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
