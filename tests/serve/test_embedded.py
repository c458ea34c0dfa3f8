"""The supervisor on an event loop that it shares, as it does with the editor's server."""

import asyncio
import time
from types import SimpleNamespace

from flowkit.supervisor import poller
from flowkit.supervisor.folder import Supervisor
from flowkit.supervisor.served_flow import ServedFlow
from tests.cli.helpers import YEARLY
from tests.serve.folder import in_a_row


def test_an_idle_flow_is_woken_only_when_the_clock_jumps(folder, monkeypatch):
    folder.write("a", in_a_row(Yearly=YEARLY))
    told = []

    class Overheard(ServedFlow):
        def tell(self, command):
            told.append(command.verb)
            super().tell(command)

    async def serve():
        state = str(folder.path / "state.db")
        supervisor = Supervisor(folder.path, state, drain=1)
        supervisor.flow_type = Overheard
        serving = asyncio.create_task(supervisor.serve())
        flows = supervisor.flows.values()
        while not any(flow.note.state == "running" and not flow.has_new_topics for flow in flows):
            await asyncio.sleep(0.05)
        told.clear()
        await asyncio.sleep(1)
        assert told == []
        resumed = SimpleNamespace(time=lambda: time.time() + 3600, monotonic=time.monotonic)
        monkeypatch.setattr(poller, "time", resumed)
        while told != ["wake"]:
            await asyncio.sleep(0.05)
        supervisor.stop()
        await serving

    asyncio.run(asyncio.wait_for(serve(), 60))
    assert folder.workers() == []
