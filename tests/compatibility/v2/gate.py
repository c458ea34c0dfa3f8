import os
import threading


def let_through(row):
    if row["n"] > 3 and "GATE_IS_SHUT" in os.environ:
        threading.Event().wait()
