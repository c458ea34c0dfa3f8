"""The requests by which the page runs a flow, reads its store and steers it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Struct

from flowkit.store import Store
from flowkit.supervisor.messages import Command
from flowkit.values import FlowError, RunError
from flowkit_editor import dead_letters, standing, ticks
from flowkit_editor.flow_text import FlowText
from flowkit_editor.folder import Folder
from flowkit_editor.messages import Mode, RunRequest, ShownTick
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.requests import Action, body_of, flow_of
from flowkit_editor.runner import EditorRunner
from flowkit_editor.runs import Runs
from flowkit_editor.stored import ShownFlow

Answer = TypeVar("Answer")


class Order(Struct):
    """Each request uses some of these."""

    flow: str = ""
    """The name under which the page showed the flow."""
    mode: Mode = "run"
    launch: int | None = None
    """The `Status.launch` that the page showed."""
    urgency: int = 1
    unit: str = ""
    port: str = ""
    letters: list[str] = []
    force: bool = False


class Console:
    def __init__(self, folder: Folder, state: str, loader: Executor, redactor: Redactor) -> None:
        self._folder, self._state, self._loader, self._redactor = folder, state, loader, redactor
        self._runs_by_file: dict[Path, Runs] = {}

    def actions(self) -> list[Action]:
        """Those on one flow."""
        return [
            *(self.run, self.stop, self.hurry, self.turn, self.press, self.samples),
            *(self.pause, self.unpause, self.trigger),
            *(self.history, self.tick, self.backfills, self.rerun),
            *(self.letters, self.replay, self.discard),
        ]

    def runners(self) -> list[EditorRunner]:
        return [each for runs in self._runs_by_file.values() for each in runs.runners.values()]

    async def overview(self, _: web.Request) -> object:
        arguments = self._folder.path, self._state, self._redactor
        flows = await asyncio.wrap_future(self._loader.submit(standing.of_folder, *arguments))
        return {"path": str(self._folder.path), "flows": flows}

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        try:
            runs = self._runs(request)
        except Refusal as refusal:
            raise web.HTTPBadRequest(text=refusal.message) from None
        socket = web.WebSocketResponse(compress=False, max_msg_size=request.client_max_size)
        await socket.prepare(request)
        text = ""
        with suppress(Refusal):
            text = self._folder.read(request.match_info["file"]).text

        async def read() -> object:
            try:
                return await self._visit(runs, FlowText(runs.live.path, text), standing.standing)
            except (FlowError, RunError) as error:
                return {"unreadable": self._redactor.text(str(error))}

        async def send_updates() -> None:
            with suppress(ConnectionError):
                async for news in runs.updates(read):
                    await socket.send_str(msgspec.json.encode(news).decode())

        sending = asyncio.create_task(send_updates())
        try:
            async for message in socket:  # the page sends the flow's text after each edit
                text = str(message.data)
        finally:
            sending.cancel()
        return socket

    # The editor's own runs

    async def run(self, request: web.Request) -> None:
        wish, runs = await body_of(request, RunRequest), self._runs(request)
        if wish.mode in ("rerun", "replay"):
            raise Refusal(f"A {wish.mode} has a request of its own.")
        await flow_of(request, self._folder, self._redactor)
        if wish.mode == "run" and await self._runs_elsewhere(request):
            raise Refusal("Another process is running this flow. Stop it there first.")
        await runs.launch(wish)

    async def stop(self, request: web.Request) -> None:
        if runner := await self._runner_meant(request):
            runner.stop_with((await body_of(request, Order)).urgency)

    async def hurry(self, request: web.Request) -> None:
        if runner := await self._runner_meant(request):
            runner.hurry()

    async def turn(self, request: web.Request) -> None:
        runs = self._runs(request)
        runs.shown = runs.runners[(await body_of(request, Order)).mode]

    async def press(self, request: web.Request) -> None:
        order, runs = await body_of(request, Order), self._runs(request)
        flow = await flow_of(request, self._folder, self._redactor)
        mode: Mode = "dry" if order.mode == "dry" else "run"
        if mode == "run" and await self._runs_elsewhere(request):
            await self._act(request, lambda shown, _: shown.connection.send(order.unit, {}))
            return
        async with runs.runners[mode].pressing:
            if not await runs.runners[mode].press(order.unit):
                await runs.launch(RunRequest(flow.text, mode, press=order.unit))

    async def samples(self, request: web.Request) -> object:
        runner, port = self._runs(request).shown, (await body_of(request, Order)).port
        runner.tell(Command("watch", port))
        return list(runner.latest.samples.get(port, ()))

    # Steering, whoever runs the flow

    async def pause(self, request: web.Request) -> None:
        await self._act(request, lambda flow, _: flow.connection.pause())

    async def unpause(self, request: web.Request) -> None:
        await self._act(request, lambda flow, _: flow.connection.unpause())

    async def trigger(self, request: web.Request) -> object:
        unit = (await body_of(request, Order)).unit or None
        return await self._act(request, lambda flow, _: flow.connection.trigger(unit))

    # History

    async def history(self, request: web.Request) -> object:
        return await self._look(request, ticks.grid, await body_of(request, ticks.GridRequest))

    async def tick(self, request: web.Request) -> object:
        return await self._look(request, ticks.in_full, await body_of(request, ShownTick))

    async def backfills(self, request: web.Request) -> object:
        return await self._look(request, ticks.listed_backfills)

    async def rerun(self, request: web.Request) -> str:
        wish = await body_of(request, RunRequest)
        wish.mode = "rerun"
        await self._refuse_if_renamed(request)
        return await self._runs(request).recover(wish)

    # Dead letters

    async def letters(self, request: web.Request) -> object:
        """Those of a run without state are never mixed with the store's."""
        latest = self._runs(request).shown.latest
        if latest.unkept or latest.status.mode == "dry":
            on_canvas = (unit for name, unit in latest.units.items() if "/" not in name)
            total = sum(unit.dead_letters for unit in on_canvas)
            return {"total": total, "ids": [], "letters": latest.unkept}
        return await self._look(request, dead_letters.kept)

    async def replay(self, request: web.Request) -> object:
        order = await body_of(request, Order)
        flow = await self._refuse_if_renamed(request)
        outcome = await self._act(request, dead_letters.post_for_replay, order.letters, order.force)
        if outcome.pop("idle"):
            wish = RunRequest(flow.text, "replay", force=order.force)
            outcome["ended"] = await self._runs(request).recover(wish)
        return outcome

    async def discard(self, request: web.Request) -> int:
        return await self._act(
            request, dead_letters.discard, (await body_of(request, Order)).letters
        )

    # Plumbing

    def _runs(self, request: web.Request) -> Runs:
        path = self._folder.locate(request.match_info["file"])
        if path not in self._runs_by_file:
            self._runs_by_file[path] = Runs(path, self._state, self._redactor)
        return self._runs_by_file[path]

    async def _runner_meant(self, request: web.Request) -> EditorRunner | None:
        """None if the run that the page showed has since given way to another."""
        order = await body_of(request, Order)
        runner = self._runs(request).runners[order.mode]
        return runner if order.launch in (None, runner.latest.status.launch) else None

    async def _runs_elsewhere(self, request: web.Request) -> bool:
        def is_running(flow: ShownFlow, store: Store) -> bool:
            return store.running(flow.name)

        live = self._runs(request).live
        return not live.busy and await self._look(request, is_running) and not live.busy

    async def _refuse_if_renamed(self, request: web.Request) -> FlowText:
        """A worker finds the state by the name in the text, which must be the one that is shown."""
        flow = await flow_of(request, self._folder, self._redactor)
        if (name := await self._look(request, lambda shown, _: shown.name)) != flow.state_name():
            raise Refusal(f'The flow runs as "{name}". Give it that name again first.')
        return flow

    async def _look(
        self, request: web.Request, operation: Callable[..., Answer], *more: Any
    ) -> Answer:
        flow = await flow_of(request, self._folder, self._redactor)
        name = (await body_of(request, Order)).flow
        return await self._visit(self._runs(request), flow, operation, *more, name=name)

    async def _act(
        self, request: web.Request, operation: Callable[..., Answer], *more: Any
    ) -> Answer:
        try:
            return await self._look(request, operation, *more)
        finally:
            self._runs(request).actions += 1

    async def _visit(
        self,
        runs: Runs,
        flow: FlowText,
        operation: Callable[..., Answer],
        *more: Any,
        name: str = "",
    ) -> Answer:
        name = name or runs.live.state_name
        shown = ShownFlow(flow, self._state, name, self._loader, self._redactor)
        return await asyncio.to_thread(shown.visit, operation, *more)
