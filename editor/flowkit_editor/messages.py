"""What the server and a worker say to each other, as lines of JSON."""

from typing import Literal

from msgspec import Struct

from flowkit.values import Problem
from flowkit_editor.redaction import Fields
from flowkit_editor.refusal import Reason

LETTERS_SHOWN = 100
SAMPLES_SHOWN = 50

Mode = Literal["run", "dry", "backfill", "replay"]
LineKind = Literal["output", "info", "warning", "error"]


class RunRequest(Struct):
    """How the page asks for a flow to be run."""

    text: str
    mode: Mode = "run"
    fresh: bool = False
    resume: bool = False
    press: str | None = None
    """A Tick whose button started the run."""
    start: str = ""
    end: str = ""
    skip: list[str] = []


# To the worker


class Job(Struct):
    path: str
    state: str
    request: RunRequest
    secret_names: list[str]
    check_resuming: bool
    """Whether another worker is running the flow, and is not to be stopped in vain."""


class Command(Struct):
    verb: Literal["go", "stop", "stop now", "press", "watch"]
    target: str = ""


# From the worker


class UnitStatus(Struct):
    received: int
    sent: dict[str, int]
    dead_letters: int
    state: Literal["idle", "working", "waiting", "listening"] = "idle"
    queued: int = 0
    next: str | None = None
    progress: tuple[float, float] | None = None
    facts: Fields = []


class Sample(Struct):
    id: int
    fields: Fields


class Letter(Struct):
    unit: str
    error: str
    exception: str
    fields: Fields
    id: str | None = None
    """None if the run has no state to keep it in."""
    time: str | None = None
    replayable: bool = False


class Ready(Struct, tag=True):
    """The flow is sound, and the worker waits for "go"."""


class Started(Struct, tag=True):
    pass


class Changes(Struct, tag=True):
    units: dict[str, UnitStatus]
    samples: dict[str, list[Sample]]
    unkept: list[Letter]


class Logged(Struct, tag=True):
    kind: LineKind
    text: str


class Ended(Struct, tag=True):
    phase: Literal["finished", "stopped", "failed"]
    message: str
    reason: Reason | None = None
    problems: list[Problem] = []


Report = Ready | Started | Changes | Logged | Ended
