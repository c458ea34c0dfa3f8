"""Garbage collection for processes that are flowkit's own. An embedder's is left alone."""

import atexit
import gc


def collect_rarely() -> None:
    """Events are many and seldom form cycles, so looking for garbage often only costs time."""
    gc.freeze()
    atexit.register(gc.freeze)  # nor need the process look before it exits
    bytes(1 << 22)  # having freed a block this large, glibc stops trimming its heap for each batch
    gc.set_threshold(50_000, 20, 20)
