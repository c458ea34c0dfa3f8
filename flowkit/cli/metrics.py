"""Serves Prometheus metrics and a health check over HTTP."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from aiohttp import web

from flowkit.engine.run import Run
from flowkit.ops.metrics import Measurement, fault_of, metrics_of
from flowkit.values import RunError


async def measure_runs(runs: Sequence[Run]) -> Measurement:
    faults = {run.mode.name: fault for run in runs if (fault := fault_of(run))}
    return Measurement(list(metrics_of(runs)), faults)


@asynccontextmanager
async def serving_metrics(
    measure: Callable[[], Awaitable[Measurement]], host: str, port: int
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=(await measure()).exposition(), headers=headers)

    async def health(_: web.Request) -> web.Response:
        faults = [f"{flow}: {fault}\n" for flow, fault in (await measure()).faults.items()]
        return web.Response(text="".join(faults) or "ok\n", status=503 if faults else 200)

    application = web.Application()
    application.add_routes([web.get("/metrics", metrics), web.get("/healthz", health)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            reason = f"{error.strerror}. Give --metrics another port."
            raise RunError(f"metrics cannot be served on {host}:{port}: {reason}") from error
        yield
    finally:
        await runner.cleanup()
