"""The requests that the page makes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Struct

from flowkit.model.reference import describe_units
from flowkit.supervisor.messages import Command
from flowkit.values import FlowError, RunError
from flowkit_editor import checks, dead_letters
from flowkit_editor.flow_text import FlowText
from flowkit_editor.folder import Folder
from flowkit_editor.importing import imported
from flowkit_editor.messages import RunRequest
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.runner import EditorRunner
from flowkit_editor.runs import Runs

Body = TypeVar("Body", bound=Struct)
Answer = TypeVar("Answer")
Action = Callable[[web.Request], Awaitable[object]]


class Question(Struct):
    """Each request about a flow uses some of these."""

    text: str = ""
    version: str | None = None
    name: str = ""
    data: bytes = b""
    unit: str = ""
    port: str = ""
    letters: list[str] | None = None


class Editor:
    def __init__(self, folder: Folder, file: str, state: str) -> None:
        self._folder = folder
        self._file = file
        self._state = state
        self._redactor = Redactor()
        self._runs_by_file: dict[Path, Runs] = {}
        self._loader = ThreadPoolExecutor(1)  # loading a flow imports its modules

    def routes(self, root: str) -> list[web.RouteDef]:
        flow = f"{root}/flows/{{file}}"
        on_flow: list[Action] = [
            *(self.check, self.schedule, self.run, self.stop, self.turn, self.press),
            *(self.samples, self.letters, self.replay, self.discard),
        ]
        return [
            web.get(f"{root}/start", self._answering(self.start)),
            web.get(f"{root}/flows", self._answering(self.flows)),
            web.post(f"{root}/import", self._answering(self.convert)),
            web.get(flow, self._answering(self.read)),
            web.put(flow, self._answering(self.write)),
            web.get(f"{flow}/live", self.live),
            *(web.post(f"{flow}/{each.__name__}", self._answering(each)) for each in on_flow),
        ]

    def stop_all(self) -> None:
        for runner in self._runners():
            runner.stop()

    async def close(self) -> None:
        for runner in self._runners():
            await runner.close()

    # Files

    async def start(self, _: web.Request) -> object:
        return {"file": self._file, "catalog": await self._load(describe_units)}

    async def flows(self, _: web.Request) -> object:
        files = await asyncio.to_thread(self._folder.flows)
        return {
            "path": str(self._folder.path),
            "files": files,
            "running": [runner.path.name for runner in self._runners() if runner.mode],
            "unused": self._folder.unused(),
        }

    async def read(self, request: web.Request) -> object:
        return self._folder.read(request.match_info["file"])

    async def write(self, request: web.Request) -> object:
        asked = await _body(request, Question)
        return self._folder.write(request.match_info["file"], asked.text, asked.version)

    async def convert(self, request: web.Request) -> object:
        asked = await _body(request, Question)
        return await self._load(imported, self._folder, asked.name, asked.data)

    # Checks

    async def check(self, request: web.Request) -> object:
        flow, _ = await self._about(request)
        found = await self._load(checks.check, flow)
        # Mask messages but not unit names, which may happen to equal a secret such as a user name.
        for problem in found["problems"]:
            problem["message"] = self._redactor.text(problem["message"])
        return found | {"types": self._redactor.scrub(found["types"])}

    async def schedule(self, request: web.Request) -> object:
        flow, asked = await self._about(request)
        return self._redactor.scrub(await self._load(checks.timetable, flow, asked.unit))

    # Runs

    async def run(self, request: web.Request) -> None:
        await self._about(request)
        await self._runs(request).launch(await _body(request, RunRequest))

    async def stop(self, request: web.Request) -> None:
        self._runs(request).shown.stop()

    async def turn(self, request: web.Request) -> None:
        self._runs(request).turn()

    async def press(self, request: web.Request) -> None:
        self._runs(request).live.tell(Command("press", (await _body(request, Question)).unit))

    async def samples(self, request: web.Request) -> object:
        runner, port = self._runs(request).shown, (await _body(request, Question)).port
        runner.tell(Command("watch", port))
        return list(runner.latest.samples.get(port, ()))

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        try:
            runs = self._runs(request)
        except Refusal as refusal:
            raise web.HTTPBadRequest(text=refusal.message) from None
        socket = web.WebSocketResponse(compress=False)
        await socket.prepare(request)

        async def send_updates() -> None:
            with suppress(ConnectionError):
                async for news in runs.updates():
                    await socket.send_str(msgspec.json.encode(news).decode())

        sending = asyncio.create_task(send_updates())
        try:
            await socket.receive()  # the page says nothing until it closes
        finally:
            sending.cancel()
        return socket

    # Dead letters

    async def letters(self, request: web.Request) -> object:
        flow, _ = await self._about(request)
        total, kept = await asyncio.to_thread(dead_letters.kept, flow, self._state, self._redactor)
        latest = self._runs(request).shown.latest
        if latest.unkept:
            on_canvas = (unit for name, unit in latest.units.items() if "/" not in name)
            total += sum(unit.dead_letters for unit in on_canvas)
        return {"total": total, "letters": latest.unkept + kept}

    async def replay(self, request: web.Request) -> None:
        flow, asked = await self._about(request)
        runs = self._runs(request)
        if runs.live.mode not in (None, "run"):
            raise Refusal("Dead letters go back to the real flow. Stop this run first.")
        if not await self._load(dead_letters.post_for_replay, flow, self._state, asked.letters):
            await runs.launch(RunRequest(flow.text, "replay"))

    async def discard(self, request: web.Request) -> None:
        flow, asked = await self._about(request)
        await asyncio.to_thread(dead_letters.discard, flow, self._state, asked.letters)

    # Plumbing

    async def _about(self, request: web.Request) -> tuple[FlowText, Question]:
        asked = await _body(request, Question)
        flow = FlowText(self._folder.locate(request.match_info["file"]), asked.text)
        self._redactor.hide(flow.secret_names())
        return flow, asked

    def _runs(self, request: web.Request) -> Runs:
        path = self._folder.locate(request.match_info["file"])
        if path not in self._runs_by_file:
            self._runs_by_file[path] = Runs(path, self._state, self._redactor)
        return self._runs_by_file[path]

    def _runners(self) -> list[EditorRunner]:
        return [each for runs in self._runs_by_file.values() for each in (runs.live, runs.backfill)]

    async def _load(self, work: Callable[..., Answer], *arguments: Any) -> Answer:
        return await asyncio.get_running_loop().run_in_executor(self._loader, work, *arguments)

    def _answering(self, action: Action) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            try:
                return _json(await action(request), 200)
            except Refusal as refusal:
                answer = msgspec.to_builtins(vars(refusal))
            except (FlowError, RunError) as error:
                answer = {"message": str(error)}
            return _json(self._redactor.scrub(answer), 400)

        return handle


async def _body(request: web.Request, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(f"The request cannot be read: {error}.") from None


def _json(value: object, status: int) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
