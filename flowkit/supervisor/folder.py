"""The supervisor of a folder: a served flow for each flow file, kept apart from the others."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from flowkit.ops.flow_files import (
    flow_files,
    is_flow_file,
    json_files,
    name_in,
    owner_first,
    same_name,
)
from flowkit.store import Store, canonical, open_store
from flowkit.supervisor.files import FileWatch
from flowkit.supervisor.messages import Job, Ready
from flowkit.supervisor.poller import Poller
from flowkit.supervisor.reporting import NoteWriter
from flowkit.supervisor.served_flow import ServedFlow

log = logging.getLogger("flowkit")

_SECONDS_BETWEEN_SCANS = 0.5
_SECONDS_TO_WAIT_FOR_EARLIER_FLOWS = 30
_PATIENCE_SECONDS = 5


class Supervisor:
    """It sets no signal handlers and only logs, so it can share an event loop with a server."""

    flow_type: type[ServedFlow] = ServedFlow

    def __init__(
        self,
        folder: Path,
        state: str,
        *,
        drain: float,
        variables: Mapping[str, str] = {},
        vars_files: Iterable[Path] = (),
        debug: bool = False,
    ) -> None:
        self.folder, self.drain = folder.absolute(), drain
        self.on_stdout: Callable[[bytes], None] = lambda lines: None
        """Gets whole lines of what the flows print."""
        self.job = Job(
            path="",
            state=canonical(state),
            variables=dict(variables),
            vars_files=[str(file.absolute()) for file in vars_files],
            check_resuming=True,
            served=True,
            debug=debug,
        )
        self.flows: dict[str, ServedFlow] = {}
        """By the name of each one's file."""
        self.notes = NoteWriter()
        self._other_files: dict[str, FileWatch] = {}
        self._stopping = asyncio.Event()
        self._folder_is_readable = True

    async def serve(self) -> None:
        """Until `stop` has been called, and every flow's process has ended."""
        state = self.job.state
        with await asyncio.to_thread(open_store, state, patience=_PATIENCE_SECONDS) as store:
            for path in await asyncio.to_thread(self._first_files, store):
                self._add(path)
            log.info("Serving the flows in %s, with the state in %s.", self.folder, store.name)
            chores = [
                Poller(store, self.flows.values()).poll_until_cancelled(),
                self._scan_until_cancelled(),
            ]
            tasks = [asyncio.create_task(each) for each in (*chores, self._stopping.wait())]
            writing = asyncio.create_task(self.notes.write_until_closed(store))
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*(flow.close() for flow in self.flows.values()))
                self.notes.close()
                await writing

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        """The first time is graceful, the second gives up on calls, and the third kills."""
        self._stopping.set()
        for flow in self.flows.values():
            flow.stop()

    # Following the folder

    def _first_files(self, store: Store) -> list[Path]:
        """In the order in which they get a name or a port that several want."""
        flows = {path: name_in(path) or path.stem for path in flow_files(self.folder)}
        return owner_first(flows, lambda path: store)

    def _add(self, path: Path) -> None:
        if not self.stopping:
            self.flows[path.name] = flow = self.flow_type(path, self)
            flow.update()

    async def _scan_until_cancelled(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SCANS)
            try:
                names = json_files(self.folder)
            except OSError as error:
                if self._folder_is_readable:
                    log.warning("Cannot read the folder, so its flows run on: %s", error)
                self._folder_is_readable = False
            else:
                self._folder_is_readable = True
                self._scan(names)

    def _scan(self, names: list[str]) -> None:
        for name, flow in list(self.flows.items()):
            if flow.note.state == "removed":
                flow.stop()
                del self.flows[name]
            else:
                flow.follow_edits()
        self._other_files = {
            name: self._other_files.get(name) or FileWatch([str(self.folder / name)])
            for name in names
            if name not in self.flows
        }
        for name, watch in self._other_files.items():
            if watch.may_have_changed() and is_flow_file(self.folder / name):
                self._add(self.folder / name)

    # For the served flows

    def clash(self, flow: ServedFlow, wanted: Ready) -> str:
        for other in self.flows.values():
            for held in other.claims() if other is not flow else ():
                if held.name == wanted.name:
                    return same_name(wanted.name, other.path)
                for setting, port in wanted.ports.items():
                    if port in held.ports.values():
                        return (
                            f"{setting}: {other.path.name} listens on port {port} too, and each "
                            "flow has a process of its own. Choose another port."
                        )
        return ""

    async def wait_for_earlier_flows(self, flow: ServedFlow) -> None:
        """So that which flow gets a port does not depend on which is quicker to load."""
        flows = list(self.flows.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_WAIT_FOR_EARLIER_FLOWS):
                for earlier in flows[: flows.index(flow)]:
                    await earlier.first_check.wait()
