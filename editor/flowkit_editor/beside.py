"""The editor beside `flowkit serve`, in a process of its own, since it imports the flows' code."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from flowkit.values import FlowError, RunError


@asynccontextmanager
async def editor_beside(folder: Path, *, port: int, state: str) -> AsyncIterator[str]:
    """Gives the line that has the address. The editor ends with the block, or with this process."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", __name__),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,  # so that Ctrl-C reaches the supervisor alone
    )
    assert process.stdin and process.stdout
    # The state's address may hold a password, so it stays off the command line.
    process.stdin.write(json.dumps([str(folder), port, state]).encode() + b"\n")
    try:
        line = (await process.stdout.readline()).decode().strip()
        if "http://" not in line:
            raise RunError(line or "the editor did not start.")
        draining = asyncio.create_task(_drain(process.stdout))
        yield line
        draining.cancel()
    finally:
        process.stdin.close()
        await process.wait()


async def _drain(output: asyncio.StreamReader) -> None:
    """A flow's module may print as it is imported, and a full pipe would stop the editor."""
    while await output.read(2**16):
        pass


def _main() -> None:
    from flowkit_editor import serve

    def stop_with_the_supervisor() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as pipe:
            pipe.read()
        os.kill(os.getpid(), signal.SIGTERM)  # `raise_signal` would not wake the main thread

    folder, port, state = json.loads(sys.stdin.readline())
    threading.Thread(target=stop_with_the_supervisor, daemon=True).start()
    try:
        serve(Path(folder), port=port, open_browser=False, state=state)
    except (FlowError, RunError) as error:
        print(error)


if __name__ == "__main__":
    _main()
