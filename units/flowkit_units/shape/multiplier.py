"""What Split and Repeater share: making many events of one, no faster than the flow takes them."""

from dataclasses import dataclass

from flowkit import Event, Unit

_AT_ONCE = 30_000
"""How many events a batch may turn into directly. The rest waits in the queue."""
_PER_PULL = 2048


@dataclass
class Expansion:
    """An event that is still to be made into others."""

    event: Event
    count: int
    made: int = 0


class Multiplier(Unit):
    def count_of(self, event: Event) -> int:
        """How many events this one makes. Raises if it can make none."""
        raise NotImplementedError

    def parts_of(self, event: Event, start: int, stop: int) -> list[Event]:
        raise NotImplementedError

    def open(self) -> None:
        self._queue = self.ctx.queue("queue", Expansion)
        self._backlog = sum(each.count - each.made for each in self._queue)

    def batch_in(self, events: list[Event]) -> None:
        made: list[Event] = []
        for event in events:
            try:
                count = self.count_of(event)
                if not self._backlog and len(made) + count <= _AT_ONCE:
                    made += self.parts_of(event, 0, count)
                elif count:
                    self._queue.append(Expansion(event, count))
                    self._backlog += count
            except Exception as error:
                self.ctx.fail(event, error, "in")
        self.ctx.emit_batch("out", made)
        if self._backlog:
            self.ctx.wake()

    def start_again(self) -> None:
        """Take the waiting events anew, after an edit that changes what each is made into."""
        self._backlog = 0
        for _ in range(len(self._queue)):
            self.batch_in([self._queue.popleft().event])

    def pull(self) -> bool:
        room = _PER_PULL
        while self._queue and room > 0:
            oldest = self._queue.first()
            start, stop = oldest.made, min(oldest.count, oldest.made + room)
            try:
                self.ctx.emit_batch("out", self.parts_of(oldest.event, start, stop))
            except (LookupError, TypeError) as error:  # the settings were edited while it waited
                self.ctx.fail(oldest.event, error, "in")
                stop = oldest.count
            oldest.made = stop
            self._backlog -= stop - start
            room -= stop - start
            if stop == oldest.count:
                self._queue.popleft()
            else:
                self._queue.save(0)
        return bool(self._backlog)

    def queued(self) -> int:
        return self._backlog

    def status(self) -> Event:
        return {"backlog": self._backlog}
