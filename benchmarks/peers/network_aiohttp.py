"""The aiohttp scripts that a user would write instead of a Webhook or an Http unit.

Usage: network_aiohttp.py receive|call|answer PORT. `answer` is the API that `call` calls.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import aiohttp

job, port = sys.argv[1], int(sys.argv[2])


def serve(handler):
    from aiohttp import web

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


def receive():
    """Like a Webhook, it answers only once the event is on disk."""
    from aiohttp import web

    async def take(request):
        out.write(json.dumps(await request.json()) + "\n")
        out.flush()
        os.fsync(out.fileno())
        return web.json_response({"accepted": True}, status=202)

    with Path("out.jsonl").open("a") as out:
        serve(take)


def answer():
    from aiohttp import web

    async def describe(request):
        return web.json_response({"path": request.path, "in_stock": True})

    serve(describe)


async def call():
    async def work():
        for event in events:
            async with session.get(f"http://127.0.0.1:{port}/{event['n']}") as reply:
                reply.raise_for_status()
                body = await reply.json()
            result = {"status": reply.status, "headers": dict(reply.headers), "body": body}
            out.write(json.dumps(event | {"result": result}) + "\n")

    with Path("in.jsonl").open() as lines, Path("out.jsonl").open("w") as out:
        events = map(json.loads, lines)
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(work() for _ in range(10)))


{"receive": receive, "answer": answer, "call": lambda: asyncio.run(call())}[job]()
