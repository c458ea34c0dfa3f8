"""`send` and `publish`: straight to a run of this process where that is safe, else by the store."""

import asyncio
from collections.abc import Iterator, Sequence, ValuesView
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from flowkit.model.copies import copied_event
from flowkit.model.topics import topic_problems
from flowkit.ops.stored import StoredFlow
from flowkit.store import Store
from flowkit.store.outbox import Messages
from flowkit.values import Event, FlowError, Problem, check_storable

if TYPE_CHECKING:
    from flowkit.ops.host import Host


class Sender:
    """The engine is imported only by the methods that need it, so that `history` starts quickly."""

    @property
    def _stored(self) -> StoredFlow:
        raise NotImplementedError

    def _host(self) -> "Host | None":
        """The flow's run in this process, if there is one."""
        from flowkit.ops.host import leaders

        return leaders.get((self._stored.location, self._stored.name))

    def send(self, input: str, event: Any) -> None:
        """Hand a copy of an event, or of each in a list, to an input such as `"Remind.in"`.

        With state, all are stored when this returns, whether or not the flow is running. From
        inside the flow they are stored by its next checkpoint.
        """
        host = self._host()
        if host and host.takes_events:
            host.send(input, [copied_event(event)] if type(event) is dict else _events_in(event))
        else:
            store, messages = self._addressed(input, event)
            store.outbox.post(messages)
            self._wake()

    async def send_async(self, input: str, event: Any) -> None:
        """`send`, without blocking the event loop."""
        host = self._host()
        if host and host.takes_events:
            await host.room()
            host.send(input, _events_in(event))
        else:
            store, messages = await asyncio.to_thread(self._addressed, input, event)
            await store.outbox.post_async(messages)
            self._wake()

    def publish(self, topic: str, event: Any) -> None:
        """Give an event, or each in a list, to every Subscribe to a topic, as safely as `send`."""
        from flowkit.engine.control.messages import packed_event

        with _refusing(f'cannot publish to "{topic}"'):
            for problem in topic_problems(topic):
                raise ValueError(problem)
            messages = [(topic, packed_event(each)) for each in _events_in(event)]
        host = self._host()
        if host and host.takes_events:
            host.publish(messages)
        else:
            self._stored_for_sending().store().outbox.post(messages)

    def _stored_for_sending(self) -> StoredFlow:
        return self._stored

    def _addressed(self, input: str, event: Any) -> tuple[Store, Messages]:
        from flowkit.engine.control.messages import event_messages

        target, stored = self._stored.input(input), self._stored_for_sending()
        with _refusing(f'cannot send to "{input}"'):
            events = _events_in(event)
            try:
                messages = event_messages(stored.name, str(target), events)
            except ValueError:  # its place is counted within one message
                check_storable(events if len(events) > 1 else events[0])
                raise
        return stored.store(), messages

    def _wake(self) -> None:
        if host := self._host():
            host.wake()


def _events_in(given: Any) -> list[Event]:
    is_text = isinstance(given, str | bytes)
    if isinstance(given, Sequence | Iterator | ValuesView) and not is_text:
        return list(map(copied_event, given))
    return [copied_event(given)]


@contextmanager
def _refusing(where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FlowError([Problem(where, str(error))]) from None
