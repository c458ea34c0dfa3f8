"""Seeded flows whose results depend on time, and the different ways to run them.

Every event has a `time`, a key `k` and a number `n`. Units mix `n` in ways that depend on the order
of their input, so that an event out of place changes all that follows.
"""

import asyncio
import random
from datetime import timedelta

from flowkit import Call, Flow, RunError, Unit, duration, instant
from flowkit.api.launch import new_run
from flowkit.engine.clock import SECOND, FakeClock, VirtualClock
from flowkit.engine.mode import Mode
from flowkit.store import open_store
from flowkit.testing import Bench
from flowkit_units import (
    Dedupe,
    Delay,
    Filter,
    Generator,
    Join,
    Map,
    Reducer,
    Scheduler,
    Window,
)

START = instant("2026-01-01T00:00:00Z")
END = START + timedelta(seconds=90)
LONG_AFTER = timedelta(hours=3)


class Killed(RunError):
    pass


class Record(Unit):
    """Keeps its events in a table, so that a kill takes back those that were not committed."""

    needs_clock = False
    seen = {}
    """What each Record held when its run closed."""
    chance = None
    """While set, a random.Random that now and then checkpoints or kills the run."""

    def open(self):
        self.events = self.ctx.table("events", dict)

    def on_in(self, event):
        self.events.put(len(self.events), self.noted(event))
        draw = Record.chance.random() if Record.chance else 1
        if draw < 0.02:
            raise Killed("killed")
        if draw < 0.2:
            self.ctx.request_checkpoint()

    def noted(self, event):
        return event

    def close(self):
        Record.seen[self.ctx.name] = [self.events[n] for n in range(len(self.events))]


class RecordWithTime(Record):
    def noted(self, event):
        return {**event, "arrived": self.ctx.now()}


class Stamp(Unit):
    def on_in(self, event):
        self.ctx.emit("out", {**event, "time": self.ctx.now()})


class Debounce(Unit):
    """Emits the sum of a key's numbers once the key has been quiet for a while."""

    after: str

    def open(self):
        self.sums = self.ctx.table("sums", int)

    def on_in(self, event):
        key = str(event["k"])
        self.sums.put(key, self.sums.get(key, 0) + event["n"])
        self.ctx.set_timer(key, self.ctx.now() + duration(self.after))

    def timer(self, key):
        self.ctx.emit("out", {"time": self.ctx.now(), "k": int(key), "n": self.sums.pop(key)})


class Flaky(Call):
    """Fails the first attempts of every fifth event."""

    failures: int

    def open(self):
        self.attempts = self.ctx.table("attempts", int)

    async def perform(self, event):
        made = self.attempts.get(event["serial"], 0)
        if event["serial"] % 5 == 0 and made < self.failures:
            self.attempts.put(event["serial"], made + 1)
            raise ConnectionError("try again")
        return event


class Plan:
    """A random flow. It prints as its units and links."""

    def __init__(self, seed, *, calls, ordered=True):
        self.random, self.calls, self.ordered = random.Random(seed), calls, ordered
        self.units, self.links, self.outputs = {}, [], []
        self.retries = False
        for _ in range(self.random.randint(1, 3)):
            self.source()
        kinds = [self.delay, self.join, self.window, self.dedupe, self.reducer, self.own, self.some]
        for _ in range(self.random.randint(1, 5)):
            self.random.choice(kinds + [self.call] * 2 * calls)()
        linked = {link.split(" -> ")[0] for link in self.links}
        for output in [each for each in self.outputs if each not in linked]:
            self.add(self.random.choice([Record, RecordWithTime])(), output)

    def flow(self):
        flow = Flow("timed")
        for name, unit in self.units.items():
            flow.add(name, unit)
        return flow.link(*self.links)

    def __repr__(self):
        return "\n".join([*(f"{name} = {unit}" for name, unit in self.units.items()), *self.links])

    @property
    def has_races(self):
        """Whether results of calls meet each other. Those of one instant come in any order."""
        graph = self.flow().draft.check()
        calls = [name for name, unit in self.units.items() if isinstance(unit, Call)]
        after = {*calls}.union(*map(graph.downstream, calls))
        return any(sum(x.source.unit in after for x in xs) > 1 for xs in graph.arriving.values())

    def add(self, unit, *inputs):
        name = f"{type(unit).__name__}{len(self.units)}"
        self.units[name] = unit
        self.links += [f"{output} -> {name}" for output in inputs]
        return name

    def pick(self):
        """One of the outputs so far, or two. The newest is the likeliest, which makes chains."""
        choices = self.outputs + self.outputs[-1:] * 2
        return sorted(set(self.random.choices(choices, k=self.random.choice([1, 1, 2]))))

    def also(self, port):
        self.links.append(f"{self.random.choice(self.outputs)} -> {port}")

    def millis(self):
        """Results of calls that end at the same instant may come in any order, so avoid that."""
        return self.random.randrange(1, 1000) if self.calls else 0

    def span(self, most=12):
        return f"{self.random.randint(1, most) * 1000 + self.millis()}ms"

    def maybe(self, value):
        return self.random.choice([value, None])

    # The kinds of unit

    def source(self):
        step = self.random.choice([2, 3, 5, 10, 15])
        if self.random.random() < (0.2 if self.calls else 0.5) and not (self.calls and self.units):
            unit = Scheduler(cron=f"*/{step} * * * * *", start=START, end=END)
        else:
            start = START + timedelta(
                seconds=self.random.randrange(step), milliseconds=self.millis()
            )
            unit = Generator(every=f"{step}s", start=start, end=END)
        fields = {"k": f"counter % {self.random.randint(1, 3)}", "n": f"counter + {step}"}
        self.outputs.append(self.add(Map(set=fields), self.add(unit)))

    def delay(self):
        by = self.random.choice([self.span(), f"{{{{ n % 4 * 3000 + {self.millis()} }}}}ms"])
        key = self.maybe("k")
        name = self.add(Delay(by=by, key=key), *self.pick())
        if key and self.maybe(True):
            self.also(f"{name}.cancel")
        self.outputs.append(name)

    def join(self):
        name = self.add(Join(key="k", within=self.span(), time_field=self.maybe("time")))
        self.also(f"{name}.left")
        self.also(f"{name}.right")
        pairs = Map(set={"n": "(n * 3 + right_n) % 101"}, keep=["time", "k", "n"])
        self.outputs += [f"{name}.unmatched", self.add(pairs, name)]

    def window(self):
        size = self.random.choice([4, 10, 20])
        shapes = [
            {"size": f"{size}s"},
            {"size": f"{size}s", "slide": f"{size // 2}s"},
            {"gap": self.span()},
            {"count": 3},
        ]
        settings = self.random.choice(shapes) | {
            "time_field": self.random.choice(["time"] * 3 + [None])
        }
        settings |= self.random.choice([{}, {"idle": None}, {"idle": self.span()}])
        aggregate = {"sum": "sum(n)", "last": "last(n)"}
        name = self.add(Window(key="k", aggregate=aggregate, **settings), *self.pick())
        self.add(Record(), f"{name}.late")
        self.outputs.append(self.add(Map(set={"time": "end", "n": "sum + last"}), name))

    def dedupe(self):
        unit = Dedupe(key="k", within=self.span(), time_field=self.maybe("time"))
        name = self.add(unit, *self.pick())
        self.outputs += [f"{name}.duplicate", name]

    def reducer(self):
        update = {"mix": "(mix * 3 + n) % 101"}
        unit = Reducer(
            key="k", initial={"mix": 0}, update=update, forget_after=self.maybe(self.span())
        )
        name = self.add(unit, *self.pick())
        if self.maybe(True):
            self.also(f"{name}.reset")
        self.outputs.append(self.add(Map(set={"n": "mix"}), name))

    def own(self):
        unit = self.random.choice([Stamp(), Debounce(after=self.span())])
        self.outputs.append(self.add(unit, *self.pick()))

    def some(self):
        self.outputs.append(self.add(Filter(when="n % 3 != 0"), *self.pick()))

    def call(self):
        failures = self.random.randint(0, 2)
        self.retries |= bool(failures)
        numbered = Reducer(initial={"serial": 0}, update={"serial": "serial + 1"})
        concurrency = self.random.choice([1, 1, 3])
        unit = Flaky(
            failures=failures,
            ordered=self.ordered,
            # Calls for several keys that start at one instant may end in any order.
            concurrency=1 if self.ordered == "k" else concurrency,
            retry={"max_retries": 2, "delay": self.span(5)},
        )
        self.outputs.append(self.add(unit, self.add(numbered, *self.pick())))


# Ways to run a plan. Each gives what the Records hold at the end.


def live(plan):
    with Bench(plan.flow(), at=START) as bench:
        return _finished(bench)


def with_downtime(plan, chance):
    with Bench(plan.flow(), at=START) as bench:
        while bench.now < END:
            bench.advance(_up_to(30, chance))
            if bench.now < END:
                # A retry that is made up for takes real time, which would delay the live ticks.
                bench.restart(after=LONG_AFTER if plan.retries else _up_to(40, chance))
        return _finished(bench)


def under_due(plan, chance, *, kills=False):
    with open_store(":memory:") as store:
        now = START
        for _ in range(1000):
            mode = Mode(store, True, "timed", clock=FakeClock(now), due=True)
            result = _launch(plan, mode, chance if kills else None)
            if result and result.finished:
                return _recorded()
            # A call that is made live and killed has no time to go back to, so miss every instant.
            now += _up_to(40, chance) + timedelta(microseconds=kills)
    raise AssertionError("the flow never finished")


def as_a_backfill(plan, chance=None):
    with open_store(":memory:") as store:
        while True:
            mode = Mode(store, True, "timed", clock=_NoWaits(START), backfill=(START, END))
            if result := _launch(plan, mode, chance):
                assert result.finished
                return _recorded()


class _NoWaits(VirtualClock):
    """A backfill's clock on which every retry is due as soon as it is looked at."""

    _real_time = 0

    def real_time(self):
        _NoWaits._real_time += 3600 * SECOND
        return _NoWaits._real_time


def _up_to(seconds, chance):
    return timedelta(seconds=chance.randrange(seconds), milliseconds=chance.choice([0, 500]))


def _launch(plan, mode, chance):
    """The result of one invocation, or None if it was killed."""
    Record.chance = chance
    try:
        result = asyncio.run(new_run(plan.flow().draft.check(), mode).execute())
    except Killed:
        return None
    finally:
        Record.chance = None
    assert not result.dead_letters
    return result


def _finished(bench):
    bench.advance(LONG_AFTER)
    assert not bench.dead_letters
    assert bench.finish()
    return _recorded()


def _recorded():
    seen, Record.seen = Record.seen, {}
    return seen
