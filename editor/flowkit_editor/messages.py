"""What the editor adds to the messages between a supervisor and its workers."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from flowkit.supervisor.messages import Job
from flowkit_editor.redaction import Fields

LETTERS_SHOWN = 100
SAMPLES_SHOWN = 50

Mode = Literal["run", "dry", "backfill", "rerun", "replay"]
LineKind = Literal["output", "info", "warning", "error"]


class ShownTick(Struct):
    """Names a tick as the page showed it."""

    unit: str
    time: datetime
    attempt: int = 1
    key: str | None = None


class RunRequest(Struct):
    """How the page asks for a flow to be run."""

    text: str
    mode: Mode = "run"
    fresh: bool = False
    resume: bool = False
    force: bool = False
    confirmed: bool = False
    """Whether the user has answered a refusal with the reason "confirm"."""
    press: str | None = None
    """A Tick whose button started the run."""
    start: str = ""
    end: str = ""
    skip: list[str] = []
    ticks: list[ShownTick] = []
    """Those to rerun."""


# To the worker


class EditorJob(Job, kw_only=True):
    request: RunRequest
    secret_names: list[str]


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


class Changes(Struct):
    """Comes inside an `Observed`."""

    units: dict[str, UnitStatus] = {}
    samples: dict[str, list[Sample]] = {}
    unkept: list[Letter] = []
    pressed: bool = False
    """Whether the run has just taken the event of a Tick's button."""
