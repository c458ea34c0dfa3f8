"""The requests that the page makes."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from aiohttp import web
from msgspec import Struct

from flowkit.model.reference import describe_units
from flowkit.values import FlowError, RunError
from flowkit_editor import checks
from flowkit_editor.console import Console
from flowkit_editor.flow_text import FlowText
from flowkit_editor.folder import Folder
from flowkit_editor.importing import imported
from flowkit_editor.redaction import Redactor
from flowkit_editor.refusal import Refusal
from flowkit_editor.requests import Action, body_of, flow_of

Answer = TypeVar("Answer")


class Question(Struct):
    """Each request about a flow uses some of these."""

    text: str = ""
    version: str | None = None
    name: str = ""
    data: bytes = b""
    unit: str = ""


class Editor:
    def __init__(self, folder: Folder, file: str, first_view: str, state: str) -> None:
        self._folder = folder
        self._file = file
        self._first_view = first_view
        self._redactor = Redactor()
        self._loader = ThreadPoolExecutor(1)  # loading a flow imports its modules
        self._console = Console(folder, state, self._loader, self._redactor)

    def routes(self, root: str) -> list[web.RouteDef]:
        flow = f"{root}/flows/{{file}}"
        on_flow: list[Action] = [self.check, self.schedule, *self._console.actions()]
        return [
            web.get(f"{root}/start", self._answering(self.start)),
            web.get(f"{root}/flows", self._answering(self.flows)),
            web.get(f"{root}/overview", self._answering(self._console.overview)),
            web.post(f"{root}/import", self._answering(self.convert)),
            web.get(flow, self._answering(self.read)),
            web.put(flow, self._answering(self.write)),
            web.get(f"{flow}/live", self._console.live),
            *(web.post(f"{flow}/{each.__name__}", self._answering(each)) for each in on_flow),
        ]

    def stop_all(self) -> None:
        for runner in self._console.runners():
            runner.stop()

    async def close(self) -> None:
        for runner in self._console.runners():
            await runner.close()

    # Files

    async def start(self, _: web.Request) -> object:
        catalog = await self._load(describe_units)
        return {"file": self._file, "view": self._first_view, "catalog": catalog}

    async def flows(self, _: web.Request) -> object:
        files = await asyncio.to_thread(self._folder.flows)
        return {
            "path": str(self._folder.path),
            "files": files,
            "unused": self._folder.unused(),
        }

    async def read(self, request: web.Request) -> object:
        return self._folder.read(request.match_info["file"])

    async def write(self, request: web.Request) -> object:
        asked = await body_of(request, Question)
        return self._folder.write(request.match_info["file"], asked.text, asked.version)

    async def convert(self, request: web.Request) -> object:
        asked = await body_of(request, Question)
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

    # Plumbing

    async def _about(self, request: web.Request) -> tuple[FlowText, Question]:
        flow = await flow_of(request, self._folder, self._redactor)
        return flow, await body_of(request, Question)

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


def _json(value: object, status: int) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type="application/json")
