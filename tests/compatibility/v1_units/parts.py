"""Units and functions that hold a run in mid-work, and then kill it, when INTERRUPT is set."""

import os
import threading
import zlib
from pathlib import Path

from flowkit import Call, Duration, Unit, duration, to_json

INTERRUPT = "INTERRUPT" in os.environ


def gate(event):
    """Is slow enough for a checkpoint to fall before the third event, and before the fourth."""
    number = event.get("n", event.get("counter"))
    if number in (3, 4):
        threading.Event().wait(None if INTERRUPT and number == 4 else 0.3)


def always_fail(event):
    with Path("attempts.txt").open("a") as attempts:
        attempts.write(f"{event['n']}\n")
    raise OSError("down")


def read_closed_file(event):
    return {"closed": Path(event["path"]).read_text().split()}


def add_items(event):
    return {"items": [event["n"]] * (2100 if event["n"] < 6 else 2)}


def echo(token):
    return f"Bearer {token}"


class Checksum(Unit):
    """Sums up its input, order included. With INTERRUPT it is full after `room` events."""

    room: int = 1

    def open(self):
        self.sums = self.ctx.table("sums", list)

    def batch_in(self, events):
        count, crc = self.sums.get("", [0, 0])
        self.sums.put("", [count + len(events), zlib.crc32(b"".join(map(to_json, events)), crc)])

    def queued(self):
        return 10**9 if INTERRUPT and self.sums.get("", [0])[0] >= self.room else 0

    def finish(self):
        self.ctx.emit("out", {self.ctx.name: self.sums.pop("")})


class Pages(Call):
    async def perform(self, event):
        async def pages():
            yield [{"i": number % 100} for number in range(1100)]

        return pages()


class Streak(Unit):
    pause: Duration

    def open(self):
        self.lengths = self.ctx.table("lengths", int)

    def on_in(self, event):
        self.lengths.put(event["user"], self.lengths.get(event["user"], 0) + 1)
        self.ctx.set_timer(event["user"], self.ctx.now() + duration(self.pause))

    def timer(self, key):
        self.ctx.emit("out", {"user": key, "length": self.lengths.pop(key)})


class KillAfterCommit(Unit):
    """Ends the process between the commit that has the third row and the writes that follow it."""

    armed = False

    def on_in(self, event):
        self.armed = INTERRUPT and event["n"] == 3
        self.ctx.emit("out", event)

    def flush(self):
        if self.armed:
            self.ctx.after_commit(lambda: os._exit(9))


class CountRuns(Unit):
    def open(self):
        self.tables = [self.ctx.table("runs", int, lasting=True), self.ctx.table("runs", int)]

    def begin(self):
        for table in self.tables:
            table.put("", table.get("", 0) + 1)
        self.ctx.emit("out", {"runs": [table[""] for table in self.tables]})
