"""Polls the store for all the served flows at once, so that their idle processes need not wake."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection

from flowkit.ops.serving import read_restart, restart_topic_of
from flowkit.store import Store, StoreError
from flowkit.supervisor.messages import Command
from flowkit.supervisor.served_flow import ServedFlow

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_POLLS = 0.4
_CLOCK_JUMP_SECONDS = 0.25
_WAKE = Command("wake")


class Poller:
    def __init__(self, store: Store, flows: Collection[ServedFlow]) -> None:
        self._store, self._flows = store, flows
        self._topics: set[str] = set()
        self._read_versions: Callable[[], dict[str, object]] = dict
        self._versions: dict[str, object] = {}
        self._free: set[str] = set()
        self._clock_offset = time.time() - time.monotonic()

    async def poll_until_cancelled(self) -> None:
        complaint = ""
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
            self._notice_clock_jump()
            try:
                await self._poll()
                complaint = ""
            except StoreError as error:
                if str(error) != complaint:
                    log.warning("%s", complaint := str(error))

    def _notice_clock_jump(self) -> None:
        """Sleeps follow the monotonic clock, which a suspend stops and a time change leaves."""
        offset = time.time() - time.monotonic()
        if abs(offset - self._clock_offset) > _CLOCK_JUMP_SECONDS:
            self._clock_offset = offset
            for flow in self._flows:
                flow.tell(_WAKE)

    async def _poll(self) -> None:
        flows = {flow.reporting.name: flow for flow in self._flows if flow.reporting.name}
        topics = set(map(restart_topic_of, flows)).union(*(x.topics for x in self._flows))
        if topics != (known := self._topics):
            self._read_versions = self._store.versions(topics)
        waiting = {name for name, flow in flows.items() if flow.note.state == "standing by"}
        versions, held = await asyncio.to_thread(self._read, waiting)
        before, self._versions, self._topics = self._versions, versions, topics
        # A lease is free for a moment while its holder applies an edit, which is no takeover.
        for name in self._free & (free := waiting - held):
            flows[name].tell(_WAKE)
        self._free = free
        changed = {topic for topic in versions if versions[topic] != before.get(topic)}
        for flow in flows.values():
            # A topic may have changed between the worker's last look and its subscription.
            if flow.has_new_topics or not changed.isdisjoint(flow.topics):
                flow.has_new_topics = False
                flow.tell(_WAKE)
        # A request that was there when its topic was first read is an old one.
        if changed := changed & known:
            for name in (each for each in flows if restart_topic_of(each) in changed):
                flows[name].restart(resume=await asyncio.to_thread(read_restart, self._store, name))

    def _read(self, waiting: set[str]) -> tuple[dict[str, object], set[str]]:
        return self._read_versions(), self._store.running_among(waiting)
