"""A pool of worker processes, each behind a pipe of its own.

multiprocessing's pool would run an embedder's main script again in each worker, and its shared
queues can hang when a worker is killed. Here a worker that dies fails one call, and a worker whose
parent dies reads the end of its pipe and exits. loky does neither: one death fails every call in
its pool, and its workers outlive a killed parent.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from flowkit.gc_tuning import collect_rarely

_PIPE_BYTES = 1024 * 1024


class ProcessPool(ThreadPoolExecutor):
    def __init__(self, size: int) -> None:
        super().__init__(size, "flowkit-pool")
        self._own = threading.local()
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._starting = threading.Lock()
        self._open = True

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return super().submit(self._exchange, pickle.dumps((fn, args, kwargs)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._starting:
            self._open = False
        for process in list(self._processes):
            process.kill()
        super().shutdown(wait, cancel_futures=cancel_futures)
        for process in list(self._processes):
            self._reap(process)

    def _exchange(self, request: bytes) -> Any:
        process = getattr(self._own, "process", None)
        if process not in self._processes:
            process = self._own.process = self._start()
        assert process and process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            succeeded, value = pickle.load(process.stdout)
        except Exception:
            self._reap(process)
            raise BrokenExecutor(f"a worker process died (status {process.returncode})") from None
        if not succeeded:
            raise value
        return value

    def _start(self) -> subprocess.Popen[bytes]:
        with self._starting:
            if not self._open:
                raise BrokenExecutor("the pool has been shut down")
            process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the parent, which lets calls finish
            )
            self._processes.add(process)
        _enlarge_pipe(process)
        return process

    def _reap(self, process: subprocess.Popen[bytes]) -> None:
        self._processes.discard(process)
        with suppress(OSError), process:
            process.kill()


def _enlarge_pipe(process: subprocess.Popen[bytes]) -> None:
    """The parent waits for the GIL after each read, so make a whole result fit in one."""
    if sys.platform == "linux" and process.stdout:
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def serve() -> None:
    collect_rarely()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to the whole service
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a user's function prints must stay out of the replies
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, args, kwargs = pickle.load(requests)
            try:
                reply = pickle.dumps((True, function(*args, **kwargs)))
            except Exception as error:
                reply = pickle.dumps((False, error))
            replies.write(reply)
            replies.flush()
    sys.stdout.flush()
    os._exit(0)
