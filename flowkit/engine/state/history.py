"""The stored form of causes: one entry of the flow's index for each attempt at a tick.

The live run, its backfills and its reruns all write to the index of the flow's own name. An entry's
key is also the cause's id. It sorts by kind, unit, time and then the order of the attempts:

    SINGLE | RANGE   +   hash of the unit   +   time of the (last) tick   +   serial

The serial ends in two random bytes, or for a tick with a key in two bytes of that key's hash.

The failed causes and the open ones are also listed under `FAILED` and `OPEN`, followed by their id.
A cause's log is under `LOG` and its id, and `RELEASED` numbers the live ticks that ended `ok`.
`PRUNED` and the hash of a unit has the time up to which its single ticks may have been deleted.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct, field, msgpack

from flowkit.expressions import Variables
from flowkit.model.graph import Graph
from flowkit.model.protocols import Scheduled
from flowkit.model.state import Cause as PublicCause
from flowkit.model.state import Key
from flowkit.store import Store
from flowkit.values import Event, pack_struct, to_datetime, to_micros

State = Literal["running", "waiting", "ok", "handled", "failed", "skipped"]

SINGLE, RANGE, FAILED, OPEN = b"h", b"r", b"f", b"o"
LOG, LOG_GROWTH, RELEASED, PRUNED = b"l", b"g", b"e", b"p"
END = b"\xff" * 9
"""Added to a prefix, it gives a key above all that start with it."""
BACKFILL, RERUN, EARLIER = "@backfill:", "@rerun:", "@earlier:"
"""These follow a flow's name in those of its backfills, its reruns and its kept earlier runs."""


class Cause(Struct, omit_defaults=True, eq=False, gc=False):
    """One attempt at a tick, or at a range of ticks that share their outcome. Times are in µs."""

    unit: str
    """The unit that began it, followed by the port if that was one such as `done`."""
    time: int
    run: str
    """The name of the run that made this attempt."""
    run_started: int
    started: int
    """By the machine's clock, as `ended` is."""
    event: Event | None = None
    """The tick itself. A range has a `recipe`, from which its unit can make the ticks again."""
    recipe: Any = None
    size: int = 1
    first: int | None = None
    """The time of a range's first tick. `time` is that of its last."""
    key_field: str | None = None
    """The field in which its ticks have their keys, if they have any."""
    apart: dict[str, bytes] | None = None
    """In a range: by the hash of its key, the cause of its own that a tick got when it failed."""
    part_of: bytes | None = None
    """For such a cause, the id of the range."""
    repeats: bytes | None = None
    """In a rerun, the id of the attempt that this one repeats."""
    series: int = 0
    since: int | None = None
    """The id of the unbroken sequence of ticks that it is part of, and its first tick's time."""
    state: State = "running"
    ended: int | None = None

    holds: dict[str, int] = field(default_factory=dict)
    """How many of its events each unit holds."""
    timed_holds: int = 0
    """How many of those wait for a time or for other events, and not for their turn."""
    time_held: dict[str, int] = field(default_factory=dict)
    """For how long each unit has held events of it, less the present time while it still does."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    dead_letters: int = 0
    """Those that were made and not replayed. A letter that is discarded still counts."""
    letter_times: list[int | None] = field(default_factory=list)
    """In a range: the tick of each dead letter, where the failed event still had its time."""
    handled: int = 0
    errors: Sequence[Sequence[str]] = ()
    """The unit, exception and message of its first failures."""
    failures: dict[str, int] = field(default_factory=dict)
    """By unit: the failures whose events have not gone back to that unit."""
    failed_ticks: dict[str, list[int | None]] = field(default_factory=dict)
    """In a range: the ticks that have failed at each unit, where the event still had its time."""
    rows: dict[str, int] = field(default_factory=dict)
    """How many of its events each unit with an `OutputLog` has accepted."""
    excused: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each Barrier, how many of each unit's failed events have reached it."""
    barriers: dict[str, bool] = field(default_factory=dict)
    """The Barriers that have dealt with it, and whether for good."""
    replayed: bool = False
    forced: bool = False
    """Whether that replay was made with `--force`."""
    superseded: dict[str, int] | None = None
    """After a rerun of its tick: how many of the events that it then held each unit must drop."""
    reported: str = ""
    """The last outcome that its unit was told of."""
    unreleased: list[int] | None = None
    """None until subscribers are told of it, and then the ticks of a range that were left out."""

    def packed(self, variables: Variables) -> bytes:
        return pack_struct(self, ("event", "recipe", "errors"), variables.pack)

    def key_in(self, event: Event | None) -> Key | None:
        """The key of one of its ticks, or of an event that still has its tick's."""
        key = event.get(self.key_field) if event and self.key_field else None
        return key if isinstance(key, str | int) else None

    @property
    def key(self) -> Key | None:
        return self.key_in(self.event)

    def for_units(self, key: bytes) -> PublicCause:
        first = to_datetime(self.time if self.first is None else self.first)
        last = to_datetime(self.time)
        return PublicCause(key.hex(), self.unit, first, last, self.size, self.replayed)

    def local_time(self, tick: int | None = None, event: Event | None = None) -> datetime:
        """Its `time`, or a tick of its range, in the schedule's zone, which the event still has."""
        tick, values = self.time if tick is None else tick, (event or self.event or {}).values()
        local = (x for x in values if isinstance(x, datetime) and _is_at(x, tick))
        return next(local, None) or to_datetime(tick)

    def count_letter(self, tick: int | None, change: int) -> None:
        """Add a dead letter, or with -1 take away one that is being replayed."""
        self.dead_letters = max(0, self.dead_letters + change)
        if self.recipe is not None and change > 0:
            self.letter_times.append(tick)
        elif tick in self.letter_times:
            self.letter_times.remove(tick)


class _Sized(Struct):
    size: int = 1


def size_of(stored: bytes) -> int:
    """The `size` of a stored cause, without the cost of decoding its recipe."""
    return msgpack.decode(stored, type=_Sized).size


def _is_at(time: datetime, micros: int) -> bool:
    """With `==`, a time in the hour that daylight saving repeats equals none of another zone."""
    return time.tzinfo is not None and to_micros(time) == micros


def history_name(run: str) -> str:
    """The name of the flow whose index has the history of a live run, a backfill or a rerun."""
    for mark in (BACKFILL, RERUN, EARLIER):
        run = run.partition(mark)[0]
    return run


def original_name(run: str) -> str:
    """The name that a run had before a new one took its place."""
    return run.partition(EARLIER)[0]


def letter_owners(store: Store, run: str) -> list[str]:
    """The names under which the dead letters of a cause with this `run` may be kept."""
    return [run, *store.flows(run + EARLIER)]


def count_letters(store: Store, run: str) -> int:
    return sum(map(store.count_dead_letters, letter_owners(store, run)))


@lru_cache(maxsize=65536)
def unit_prefix(kind: bytes, unit: str) -> bytes:
    return kind + hashlib.blake2b(unit.encode(), digest_size=8).digest()


def key_hash(key: Key | None) -> bytes:
    """Eight bytes. 42 and "42" have the same, since a command line cannot tell them apart."""
    return hashlib.blake2b(str(key).encode(errors="surrogatepass"), digest_size=8).digest()


def id_ending(key: Key | None) -> bytes:
    """How the ids of a key's causes end, so that others need not be decoded to find them."""
    return key_hash(key)[:2]


def time_key(time: int) -> bytes:
    return (time + 2**63).to_bytes(8)


def time_of(key: bytes) -> int:
    """The time in a cause's id."""
    return int.from_bytes(key[9:17]) - 2**63


def serial_of(key: bytes) -> bytes:
    """The part of a cause's id that sorts by when it began."""
    return key[17:25]


def open_prefix(run: str) -> bytes:
    return unit_prefix(OPEN, run)


def tick_time(graph: Graph, cause: Cause, event: Event) -> int | None:
    """Which tick of a range an event follows from, if it still has that tick's time.

    Ticks with keys share their time, so it says nothing of them: see `Ledger.set_apart`.
    """
    if cause.key_field:
        return None
    unit = graph.units.get(cause.unit)
    time = event.get(unit.clock_field() or "") if isinstance(unit, Scheduled) else None
    if cause.first is None or not (isinstance(time, datetime) and time.tzinfo):
        return None
    return to_micros(time) if cause.first <= to_micros(time) <= cause.time else None
