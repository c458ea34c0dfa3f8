"""Takes events, triggers, replays and pauses from the store, where any process may leave them.

The checkpoint that holds a message's effects also deletes it, so each acts exactly once. Messages
are read a page at a time, and events wait for room as a source's do, so a backlog stays stored.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from flowkit.engine.control import messages
from flowkit.engine.control.messages import Instruction, Replayed, Request, Sent
from flowkit.engine.control.pause import Pause, pause_topic_of
from flowkit.engine.control.shared_changes import SharedChanges
from flowkit.engine.control.thread_queue import ThreadQueue, is_an_entrance, takes_input
from flowkit.engine.dispatch import Dispatcher
from flowkit.engine.errors import Failure
from flowkit.engine.progress.alarms import schedule_of
from flowkit.model.graph import Endpoint
from flowkit.model.protocols import Scheduled
from flowkit.values import Event

log = logging.getLogger("flowkit")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
"""The seconds between two looks in the store. They grow while nothing is found."""
_MESSAGES_AT_ONCE = 4096
_BYTES_AT_ONCE = 1024 * 1024


class _Fetched(NamedTuple):
    message: int
    instruction: Instruction | None


class ControlTopic:
    def __init__(self, flow: Dispatcher, thread_queue: ThreadQueue) -> None:
        self._flow, self._thread_queue = flow, thread_queue
        self._checkpoints = flow.work.checkpoints
        self._topic = messages.control_topic_of(flow.mode.name)
        self.pause, self._shared = Pause(flow), SharedChanges(flow)
        self.topics = [self._topic, pause_topic_of(flow.mode.name), *self._shared.topics]
        """All those in which `fetch` looks."""
        self.on_request: Callable[[Request], object] = self._decline
        self.last_stored = self.last_delivered = self._last_fetched = 0
        """Ids of messages."""
        self._last_at_start: int | None = None
        self._fetched: deque[_Fetched] = deque()
        self._replayed: set[int] = set()
        self._looking, self._look_now = asyncio.Lock(), asyncio.Event()
        self._in_use = flow.mode.durable
        self._woken = False

    def wake(self) -> None:
        """From any thread of this process: say that something has been stored."""
        self._in_use = True
        if (loop := self._thread_queue.loop) and not self._woken:
            self._woken = True
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(self._look_now.set)

    @property
    def waits_for_room(self) -> bool:
        first = self._fetched[0].instruction if self._fetched else None
        if not isinstance(first, Sent) or self._flow.mode.replay:  # a replay makes no room
            return False
        node = self._flow.nodes.get(first.target.partition(".")[0])
        return node is not None and not takes_input(node)

    @property
    def catching_up(self) -> bool:
        """Whether what was stored before the start is still coming, which timers must wait for."""
        is_behind = self.last_delivered < (self._last_at_start or 0) and not self.waits_for_room
        return is_behind or self._shared.catching_up

    # Reading

    async def fetch(self) -> bool:
        """Look in the store, and say whether anything can be delivered."""
        if self._in_use:
            async with self._looking:
                self._woken = False
                found = await asyncio.to_thread(self._read, has_page=bool(self._fetched))
                page, self.last_stored, other_news = found
                if page:
                    self._fetched += page
                    self._last_fetched = page[-1].message
                if page or other_news:
                    self._flow.work.nudge()
        return (bool(self._fetched) and not self.waits_for_room) or self._shared.waiting

    async def watch(self) -> None:
        pause = longest = self._flow.mode.polling.pause(_LONGEST_PAUSE)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._look_now.wait()
            self._look_now.clear()
            pause = _SHORTEST_PAUSE if await self.fetch() else 2 * pause
            pause = pause if pause < _LONGEST_PAUSE else longest
            if self.last_stored - self._last_fetched < 64:
                await asyncio.sleep(_SHORTEST_PAUSE)  # so that single events share a checkpoint

    def _read(self, *, has_page: bool) -> tuple[list[_Fetched], int, bool]:
        """A page unless one is still undelivered, the newest id, and if there is other news."""
        store, name, last = self._flow.mode.store, self._flow.mode.name, self._last_fetched
        page: list[_Fetched] = []
        if not has_page:
            for message in store.messages(self._topic, last, _MESSAGES_AT_ONCE, _BYTES_AT_ONCE):
                last = message.id
                for each in messages.instructions_in(message.body, store, name):
                    page.append(_Fetched(last, _merged(page, each)))
                if not page or page[-1].message != last:  # its letters have been discarded
                    page.append(_Fetched(last, None))
        more = store.backlog(self._topic, last) if page or has_page else 0
        return page, last + more, self.pause.read() | self._shared.look()

    # Delivering

    def deliver(self) -> None:
        """Hand over what was fetched, as far as there is room."""
        self.pause.apply()
        self._shared.deliver()
        if self._last_at_start is None:
            self._last_at_start = self.last_stored
        if not self._fetched or self._checkpoints.behind:
            return
        before = self.last_delivered
        self._expect_events()
        while self._fetched and not self.waits_for_room:
            self.last_delivered, instruction = self._fetched.popleft()
            self._follow(instruction)
        if self.last_delivered > before:
            self._checkpoints.next.consumed.append((self._topic, self.last_delivered))
            self._checkpoints.requested = True
        if self.last_delivered < self.last_stored:
            if not self._fetched:
                self._look_now.set()
        elif not self._thread_queue.held_open:
            self._thread_queue.end_input()

    def _expect_events(self) -> None:
        """Keep units from taking their input to have ended while more of it is in the store."""
        nodes = self._flow.nodes
        sent = (x.instruction for x in self._fetched if isinstance(x.instruction, Sent))
        names = {each.target.partition(".")[0] for each in sent} & nodes.keys()
        if self._last_fetched < self.last_stored:
            names |= {name for name, node in nodes.items() if is_an_entrance(node)}
        for name in names:
            nodes[name].fed_from_outside = True

    def _follow(self, instruction: Instruction | None) -> None:
        flow = self._flow
        match instruction:
            case Sent(target, events):
                if found := self._input(target, events):
                    flow.inject(found, events)
            case Replayed():
                self._replay(instruction)
            case messages.Trigger(unit, time):
                self._trigger(unit, time)
            case messages.Superseded(cause, mended):
                flow.completion.outcomes.supersede(cause, mended=mended)
                flow.drain()
            case messages.Discarded(count):
                flow.failures.kept -= count
            case Request() if instruction.invocation == self._checkpoints.record.invocation:
                self.on_request(instruction)

    def _decline(self, request: Request) -> None:
        name = self._flow.mode.name
        error = f'The process that runs "{name}" takes no requests. Give connect() the flow.'
        self._checkpoints.next.messages.append(
            messages.answer_message(name, request, {"error": error})
        )

    def _trigger(self, unit: str, time: int) -> None:
        node = self._flow.nodes.get(unit)
        if not (node and isinstance(node.unit, Scheduled)):
            log.warning("%s was triggered, but this flow has no such schedule.", unit)
        elif problem := node.unit.trigger_problem():
            log.warning("%s was triggered, but %s", unit, problem)
        else:
            schedule_of(node).trigger(time)
            self._flow.drain()

    def _replay(self, replayed: Replayed) -> None:
        flow, letter, cause = self._flow, replayed.letter, replayed.cause
        event = flow.graph.variables.reveal(replayed.event)
        target = self._input(replayed.target, [event] if letter is None else [])
        if target is None or letter in self._replayed:
            return
        if letter is not None:
            self._replayed.add(letter)
            flow.drain()
            flow.failures.resolve(letter, cause, event)
            flow.completion.outcomes.reopen(cause, force=replayed.force)
        failed_at = target.unit if cause else ""
        flow.inject(target, [event], cause=cause, failed_at=failed_at, place=replayed.place)

    def _input(self, target: str, events: list[Event]) -> Endpoint | None:
        """If the flow has no such input, the events become dead letters."""
        flow = self._flow
        try:
            return flow.graph.input(target)
        except ValueError as error:
            anyone = next(iter(flow.nodes.values()), None)
            for event in events if anyone else ():
                assert anyone
                failure = Failure(event, f"cannot deliver to {target}: {error}", "ValueError")
                flow.failures.reject(anyone, "", failure, anyone.origin)
            return None


def _merged(page: list[_Fetched], new: Instruction) -> Instruction:
    """If the page ends with events for the same input, take them off it, to go with the new."""
    last = page[-1].instruction if page else None
    if not (isinstance(new, Sent) and isinstance(last, Sent) and new.target == last.target):
        return new
    if len(last.events) >= messages.EVENTS_AT_ONCE:
        return new
    page.pop()
    last.events.extend(new.events)
    return last
