"""What a supervisor and a worker say to each other, as lines of JSON."""

from typing import Any, Literal

from msgspec import Raw, Struct

from flowkit.values import Problem

Sources = dict[str, bytes | None]
"""The contents of a flow's file and of those that it includes. See `pinning`."""

SECONDS_TO_CHECKPOINT = 10
"""A worker is ended by force if it is still there this long after its calls were given up."""


# To the worker


class Job(Struct, kw_only=True):
    """The first message: what to run."""

    path: str
    state: str
    sources: Sources = {}
    """What to use in place of the files as they are now."""
    variables: dict[str, str] = {}
    """Those that the flow does not declare are ignored."""
    vars_files: list[str] = []
    resume: bool = False
    check_resuming: bool = False
    """Whether to try loading the state before `Ready`, so that no run is stopped in vain."""
    served: bool = False
    """Whether the worker stands by if the flow runs elsewhere, and is told of news in the store."""
    debug: bool = False


class Command(Struct):
    """
    | `verb` | has the worker |
    |---|---|
    | go | run the flow that it has checked |
    | stop | stop the sources, and give calls `seconds` to end |
    | drain | run on until no call is under way, for `seconds` at most, and then stop |
    | go on | forget a drain |
    | wake | look at the store and the clock |
    | measure | report `Measured` |

    A subclass of `Worker` may know more.
    """

    verb: str
    target: str = ""
    seconds: float = 0


# From the worker


class Loaded(Struct, tag=True):
    """What loading the flow has read, whether or not that went well."""

    sources: Sources
    fingerprints: dict[str, str]
    """Of those files, and of the Python modules that came from the flow's folder."""


class Ready(Struct, tag=True):
    """The flow is sound, and the worker waits for "go"."""

    name: str
    endless: bool
    ports: dict[str, int] = {}
    """The ports that it will listen on, by `Unit.setting`."""
    warnings: list[Problem] = []


class StandingBy(Struct, tag=True):
    pass


class Started(Struct, tag=True):
    invocation: str


class Subscribed(Struct, tag=True):
    """Asks for "wake" whenever one of these topics changes."""

    topics: list[str]


class Logged(Struct, tag=True):
    level: int
    text: str
    facts: dict[str, Any] = {}


class Family(Struct, array_like=True):
    """A Prometheus metric, and the name, labels and value of each of its samples."""

    name: str
    documentation: str
    type: str
    samples: list[tuple[str, dict[str, str], float]]


class Measured(Struct, tag=True):
    families: list[Family]
    fault: str


class Observed(Struct, tag=True):
    """Whatever else a subclass of `Worker` has to say."""

    json: Raw


class Ended(Struct, tag=True):
    """The last report."""

    phase: Literal["finished", "stopped", "failed", "killed"]
    message: str
    reason: Literal["problems", "resume", "refused", "confirm"] | None = None
    problems: list[Problem] = []


Report = Loaded | Ready | StandingBy | Started | Subscribed | Logged | Measured | Observed | Ended
