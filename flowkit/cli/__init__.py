"""The `flowkit` command. This module imports almost nothing before it has set signal handlers."""

import io
import os
import signal
import sys
from collections.abc import Callable

from flowkit.cli.exits import defer_to_exit, interrupted


def main() -> None:
    # An exception in the middle of an import may be swallowed or reworded, so leave without one.
    _on_signals(lambda *_: os._exit(interrupted(sys.argv[1:])))
    defer_to_exit()
    from flowkit.cli.group import flowkit
    from flowkit.gc_tuning import collect_rarely

    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by whoever started the process
            setattr(sys, name, open(os.devnull, "r+", encoding="utf-8"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows has another default
    collect_rarely()
    try:
        flowkit(prog_name="flowkit", obj=lambda: _on_signals(signal.default_int_handler))
    finally:
        _on_signals(signal.SIG_DFL)


def _on_signals(handler: Callable[..., object] | signal.Handlers) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:  # a shell's background job ignores SIGINT
            signal.signal(number, handler)
