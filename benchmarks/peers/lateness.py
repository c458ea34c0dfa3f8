"""Prints how many ticks many per-second schedules gave, and their median and p99 lateness."""

import asyncio
import logging
import statistics
import sys
import time

WARM_UP = 2
late = []
first = last = float("inf")


def note(scheduled):
    now, due = time.time(), scheduled.timestamp()
    if first <= due < last:
        late.append(now - due)


async def watch(count, span):
    """Until every tick of the span has come, or a minute after its end."""
    global first, last
    first = int(time.time()) + 1 + WARM_UP
    last = first + span
    while len(late) < count * span and time.time() < last + 60:
        await asyncio.sleep(0.25)


async def with_flowkit(count, span):
    from flowkit import Flow, Unit
    from flowkit_units import Scheduler

    class Note(Unit):
        def on_in(self, event):
            note(event["time"])

    flow, keyed = Flow("lateness").add("Note", Note()), "key" in library
    if keyed:
        flow.add("Each", Scheduler(key="id", cron_field="cron")).link("Each -> Note")
    for number in range(0 if keyed else count):
        flow.add(f"S{number}", Scheduler(cron="* * * * * *")).link(f"S{number} -> Note")
    async with flow.running(state=".flowkit/state.db"):
        for number in range(count if keyed else 0):
            flow.send("Each.do", {"id": number, "cron": "* * * * * *"})
        await watch(count, span)


async def with_apscheduler(count, span):
    from apscheduler.events import EVENT_JOB_EXECUTED
    from apscheduler.executors.debug import DebugExecutor
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    # Jobs are in memory, and none is dropped for being late. By default they run on threads.
    scheduler = AsyncIOScheduler(
        executors={"default": DebugExecutor()} if "inline" in library else {},
        job_defaults={"misfire_grace_time": None, "coalesce": False},
        timezone="UTC",
    )
    logging.disable()  # it would log each job that overlaps, or that the shutdown cancels
    scheduler.add_listener(lambda event: note(event.scheduled_run_time), EVENT_JOB_EXECUTED)
    for _ in range(count):
        scheduler.add_job(lambda: None, "cron", second="*")
    scheduler.start()
    await watch(count, span)
    scheduler.shutdown(wait=False)


library, count, span = sys.argv[1:]
race = with_flowkit if library.startswith("flowkit") else with_apscheduler
asyncio.run(race(int(count), int(span)))
print([len(late), statistics.median(late), statistics.quantiles(late, n=100)[98]])
