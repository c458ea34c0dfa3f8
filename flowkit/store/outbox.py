"""Group commit: the messages that threads and tasks post at the same time share a transaction."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

Messages = list[tuple[str, bytes]]


class Outbox:
    def __init__(self, commit: Callable[[Messages], None]) -> None:
        self._commit = commit
        self._waiting: list[tuple[Messages, Future[None]]] = []
        self._adding, self._writing = threading.Lock(), threading.Lock()
        self._write_is_scheduled = False

    def post(self, messages: Messages) -> None:
        """Return once the messages are stored: all of them, or none."""
        stored = self._add(messages)
        self._write()
        stored.result()

    async def post_async(self, messages: Messages) -> None:
        """However many tasks are posting, they take up two of the loop's threads at most."""
        stored = self._add(messages)
        if not self._write_is_scheduled:
            self._write_is_scheduled = True
            asyncio.get_running_loop().run_in_executor(None, self._write)
        await asyncio.wrap_future(stored)

    def _add(self, messages: Messages) -> Future[None]:
        stored: Future[None] = Future()
        stored.set_running_or_notify_cancel()
        with self._adding:
            self._waiting.append((messages, stored))
        return stored

    def _write(self) -> None:
        """Store whatever has been added by the time that the last write has ended."""
        with self._writing:
            with self._adding:
                group, self._waiting, self._write_is_scheduled = self._waiting, [], False
            try:
                if messages := [each for own, _ in group for each in own]:
                    self._commit(messages)
            except BaseException as error:
                for _, stored in group:
                    stored.set_exception(error)
            else:
                for _, stored in group:
                    stored.set_result(None)
