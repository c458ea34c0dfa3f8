"""A real editor in a process of its own, and a client for its server."""

import asyncio
import json
import os
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

SOURCE = Path(__file__).parents[2] / "editor"
PAGE = SOURCE / "flowkit_editor" / "static"

_SERVE = """
import sys, pathlib, flowkit_editor.server
flowkit_editor.server.PAGE, path = map(pathlib.Path, sys.argv[1:3])
flowkit_editor.serve(path, port=0, open_browser=bool(sys.argv[3]), state=None)
"""


def flow_text(units, *links, **more):
    return json.dumps({"units": units, "links": links, **more}, indent=2)


class Editor:
    def __init__(self, page, path, **environment):
        search_path = os.pathsep.join([str(SOURCE), os.environ.get("PYTHONPATH", "")])
        self.process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, page, path, environment.get("BROWSER", "")],
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": search_path, **environment},
        )
        self.address = self.process.stdout.readline().split()[-1]
        self.port, self.root = urlsplit(self.address).port, urlsplit(self.address).path

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=60)
        return self.process.returncode

    def request(self, method, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.body = b"" if response.status == 101 else response.read()
            return response
        finally:
            connection.close()

    def api(self, method, path, **body):
        return json.loads(self.request(method, f"{self.root}api/{path}", json.dumps(body)).body)

    def ask(self, action, text="", **body):
        return self.api("POST", f"flows/flow.json/{action}", text=text, **body)

    def listen_until(self, condition):
        """Everything that a page would be told, once it meets the condition."""
        return asyncio.run(asyncio.wait_for(self._listen(condition), 60))

    def wait_for(self, phase):
        heard = self.listen_until(lambda heard: heard["status"]["phase"] in (phase, "failed"))
        assert heard["status"]["phase"] == phase, heard["lines"]
        return heard

    async def _listen(self, condition):
        heard = {}
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{self.address}api/flows/flow.json/live") as socket,
        ):
            async for message in socket:
                news = message.json()
                if news.get("reset"):
                    heard |= {"units": {}, "lines": []}
                heard["status"] = news.get("status") or heard["status"]
                heard["standing"] = news.get("standing") or heard["standing"]
                heard["units"] |= news.get("units", {})
                heard["lines"] += [line["text"] for line in news.get("lines", [])]
                if condition(heard):
                    return heard
        raise AssertionError("the server hung up")
