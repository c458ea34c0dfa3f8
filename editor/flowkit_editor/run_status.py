"""What is known of a flow's latest run."""

from collections import defaultdict, deque
from functools import partial
from typing import Literal

from msgspec import Struct

from flowkit_editor.log_buffer import LogBuffer
from flowkit_editor.messages import SAMPLES_SHOWN, Changes, Letter, Mode, Sample, UnitStatus
from flowkit_editor.redaction import Redactor

Phase = Literal["idle", "starting", "running", "stopping", "finished", "stopped", "failed"]


class Status(Struct, frozen=True):
    phase: Phase = "idle"
    mode: Mode = "run"
    text: str = ""


class RunStatus:
    def __init__(self, redactor: Redactor) -> None:
        self.status = Status()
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
