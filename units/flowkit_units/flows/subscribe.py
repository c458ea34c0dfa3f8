import asyncio
import logging
from collections.abc import Iterable
from typing import Annotated

from flowkit import Event, FieldName, MakesFields, Unit, topic_problems
from flowkit_units.lists import listed

_MESSAGES_AT_ONCE = 512
_TICKS_OF = "@ticks:"
"""Before a flow's name, it names that flow's ticks. They are numbered apart from its messages."""


class Subscribe(Unit):
    """Emit the messages of some topics, each once and each topic in order.

    Messages are kept for 7 days, and a new subscriber starts at the oldest. A flow that finishes
    with no dead letters publishes `flow` and `time` to the topic of its own name. One that never
    finishes gives them for each of its live ticks that ends `ok`, unless it has its own Publish
    to that topic.
    """

    topics: Annotated[list[str] | str, MakesFields()]
    """The names of the topics."""
    topic_field: FieldName | None = None
    """A field to set to the message's topic."""

    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if not listed(self.topics):
            yield "topics", 'the list is empty. Name a topic, such as "orders".'
        for topic in listed(self.topics):
            for problem in topic_problems(topic):
                yield "topics", problem

    def open(self) -> None:
        self._positions = self.ctx.table("positions", int, lasting=True)
        self._behind = True
        self._backlog: int | None = None
        """Kept up by `serve`, so that `status` need not hold a running flow up for the store."""

    def behind(self) -> bool:
        return self._behind

    def status(self) -> Event:
        backlog = self._unread(self._read_up_to()) if self._backlog is None else self._backlog
        return {"backlog": backlog}

    async def serve(self) -> None:
        wait_for_more = self.ctx.watch(listed(self.topics))
        while True:
            self._behind = any([await self._read(feed) for feed in self._read_up_to()])
            if self._behind:
                continue
            self._backlog = 0
            if self.ctx.due:
                return
            await wait_for_more()

    def _read_up_to(self) -> dict[str, int]:
        feeds = (feed for topic in listed(self.topics) for feed in (topic, _TICKS_OF + topic))
        return {feed: self._positions.get(feed, 0) for feed in feeds}

    def _unread(self, positions: dict[str, int]) -> int:
        unread = 0
        for feed, after in positions.items():
            topic = feed.removeprefix(_TICKS_OF)
            count = self.ctx.backlog if feed == topic else self.ctx.released_backlog
            unread += count(topic, after)
        return unread

    async def _read(self, feed: str) -> bool:
        """Emit a batch, and say whether more may be waiting."""
        topic, position = feed.removeprefix(_TICKS_OF), self._positions.get(feed, 0)
        fetch = self.ctx.messages if feed == topic else self.ctx.released
        messages = await fetch(topic, position, _MESSAGES_AT_ONCE)
        if not messages:
            return False
        self._behind = True
        self._backlog = await asyncio.to_thread(self._unread, self._read_up_to())
        await self.ctx.room()
        if position and (expired := messages[0][0] - position - 1):
            self.ctx.count("expired", expired)
            self.ctx.log(f'{expired:,} messages of "{topic}" expired unread.', logging.WARNING)
        events = [event for _, event in messages]
        if self.topic_field:
            events = [{**event, self.topic_field: topic} for event in events]
        self._positions.put(feed, messages[-1][0])
        self.ctx.emit_batch("out", events)
        return len(messages) == _MESSAGES_AT_ONCE
