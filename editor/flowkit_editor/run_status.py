"""What is known of a flow's latest run."""

from collections import defaultdict, deque
from functools import partial
from typing import Literal

from msgspec import Struct

from flowkit_editor.log_buffer import LogBuffer
from flowkit_editor.messages import SAMPLES_SHOWN, Changes, Letter, Mode, Sample, UnitStatus
from flowkit_editor.redaction import Redactor

Phase = Literal[
    "idle", "starting", "running", "applying", "stopping", "finished", "stopped", "failed"
]


class Status(Struct, frozen=True):
    phase: Phase = "idle"
    mode: Mode = "run"
    text: str = ""
    launch: int = 0
    """Tells one run from the next, so that a late Stop ends no other than the one it was for."""
    urgency: int = 0
    """How many times it has been told to stop."""
    before: str | None = None
    """The text that ran until the last edit was applied."""
    failure: str | None = None


class RunStatus:
    def __init__(self, mode: Mode, redactor: Redactor) -> None:
        self.status = Status(mode=mode)
        self.log = LogBuffer(redactor)
        self.begin_run()

    def begin_run(self) -> None:
        self.units: dict[str, UnitStatus] = {}
        self.samples: dict[str, deque[Sample]] = defaultdict(partial(deque, maxlen=SAMPLES_SHOWN))
        self.unkept: list[Letter] = []
        """The dead letters of a run that has no store."""

    def apply(self, changes: Changes) -> None:
        self.units.update(changes.units)
        self.unkept += changes.unkept
        for port, samples in changes.samples.items():
            self.samples[port].extend(samples)
