"""Puts the editor on a loopback port."""

import asyncio
import signal
import threading
import webbrowser
from pathlib import Path

from aiohttp import web

from flowkit.api.loading import default_state
from flowkit.values import FlowError, Problem, RunError
from flowkit_editor.folder import LARGEST_FLOW, Folder
from flowkit_editor.guard import Guard, add_safety_headers
from flowkit_editor.refusal import Refusal
from flowkit_editor.routes import Editor

PAGE = Path(__file__).with_name("static")
_HOST = "127.0.0.1"


async def serve_until_signalled(
    path: Path, port: int, open_browser: bool, state: str | None
) -> None:
    if not (PAGE / "index.html").exists():
        raise RunError("The editor's page is not built. In a checkout: pip install ./editor")
    folder, file = _locate(path)
    first_view = "flows" if path.is_dir() and folder.flows() else "editor"
    editor = Editor(folder, file, first_view, state or str(default_state(folder.path)))
    guard = Guard()
    runner = web.AppRunner(_application(editor, guard), access_log=None, shutdown_timeout=1)
    signalled = _stop_on_signals(editor)
    await runner.setup()
    try:
        origin = await _listen(runner, port)
        print(f"The editor is at {origin}/{guard.token}/", flush=True)
        if open_browser:
            address = f"{origin}/{guard.invitation}/"
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        await signalled.wait()
    finally:
        await runner.cleanup()
        await editor.close()


def _locate(path: Path) -> tuple[Folder, str]:
    """The folder to work in, and the flow to show first."""
    path = path.resolve()
    if path.is_dir():
        return (folder := Folder(path)), folder.unused()
    try:
        if not path.parent.is_dir():
            raise Refusal(f"There is no folder {path.parent}.")
        (folder := Folder(path.parent)).read(path.name)
    except Refusal as refusal:
        raise FlowError([Problem("", refusal.message)]) from None
    return folder, path.name


def _application(editor: Editor, guard: Guard) -> web.Application:
    async def index(_: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE / "index.html")

    # A flow grows when it is escaped into a request's JSON.
    app = web.Application(middlewares=[guard.admit], client_max_size=2 * LARGEST_FLOW)
    app.on_response_prepare.append(add_safety_headers)
    root = f"/{guard.token}"
    app.add_routes(
        [*editor.routes(f"{root}/api"), web.get(f"{root}/", index), web.static(root, PAGE)]
    )
    return app


async def _listen(runner: web.AppRunner, port: int) -> str:
    try:
        await web.TCPSite(runner, _HOST, port).start()
    except OSError as error:
        advice = "Choose another with --port, or for serve with --ui-port."
        raise RunError(f"Cannot listen on port {port}: {error.strerror}. {advice}") from None
    return f"http://{_HOST}:{runner.addresses[0][1]}"


def _stop_on_signals(editor: Editor) -> asyncio.Event:
    """Each further signal hurries the flows that are still stopping."""
    signalled, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop() -> None:
        editor.stop_all()
        signalled.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))
    return signalled
