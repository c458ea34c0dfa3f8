"""Gives a run's output to Python code without losing any, when the run has state.

An observer is told of an event before the next checkpoint, whether or not its reader has got that
far. So the reader is made a call of the flow instead: an event stays in the checkpoint until the
reader asks for the next one.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from flowkit.model.call import Call
from flowkit.model.graph import Endpoint, Graph, Link
from flowkit.values import Event

Offer = Callable[[Iterator[Event]], object]
"""Called on the engine's thread. Any thread may iterate, and no more comes until it has ended."""


class Reader(Call):
    needs_clock = False

    def streaks(self) -> bool:
        return True

    async def perform(self, event: Event) -> None:
        await self.perform_streak(event, lambda _: None)

    async def perform_streak(self, event: Event, go_on: Callable[[Any], Event | None]) -> None:
        taken: Future[None] = Future()
        taken.set_running_or_notify_cancel()

        def events(following: Event | None) -> Iterator[Event]:
            while following is not None:
                yield following
                following = go_on(None)
            taken.set_result(None)

        vars(self)["offer"](events(event))
        if not taken.done():
            await asyncio.wrap_future(taken)


def with_reader(graph: Graph, output: Endpoint, offer: Offer) -> Graph:
    name = "Reader"
    while name in graph.units:
        name += "_"
    units = {**graph.units, name: Reader().with_attributes(offer=offer)}
    return replace(graph, units=units, links=[*graph.links, Link(output, Endpoint(name, "in"))])
