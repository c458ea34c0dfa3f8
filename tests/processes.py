"""Waiting for a condition, and running the real `flowkit` command in a process of its own."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager


def eventually(condition, seconds=60, pause=0.01):
    """Wait until `condition()` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def json_lines(path):
    """The whole lines of a file that may not exist yet, or may be half written."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def command(*arguments):
    return [sys.executable, "-m", "flowkit", *map(str, arguments)]


def flowkit(*arguments, code=0, **options):
    """Run the command to its end, and check its exit code. `options` go to `subprocess.run`."""
    ran = subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=150, **options
    )
    assert ran.returncode == code, ran.stderr
    return ran


@contextmanager
def running(*arguments, **options):
    """The command's process, killed on leaving the block. `options` go to `subprocess.Popen`."""
    with subprocess.Popen(command(*arguments), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()
