"""A real Dask scheduler and two workers on loopback."""

import contextlib
import json
import subprocess
import sys
import time


@contextlib.contextmanager
def dask_cluster(folder):
    """Yields the scheduler's address, and the processes: the scheduler's, then the workers'."""
    from distributed import Client

    def dask(*arguments):
        where = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *where, "--scheduler-file", found]
        process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        running.callback(process.wait)
        running.callback(process.kill)
        return process

    found = folder / "scheduler.json"
    with contextlib.ExitStack() as running:
        scheduler = dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        while not (found.exists() and found.read_text().strip().endswith("}")):
            assert scheduler.poll() is None, "the Dask scheduler did not start"
            time.sleep(0.05)
        address = json.loads(found.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, [scheduler, *workers]
