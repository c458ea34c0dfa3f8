"""The quick way for a session's usual event: plain values, in order, inside its key's last session.

Any other event is handed, with nothing changed, to the Window's general way.
"""

from collections.abc import Hashable, Sequence
from typing import Any

from flowkit_units.keyed.micros import FOREVER, LAST, micros
from flowkit_units.keyed.progress import Progress
from flowkit_units.keys import joint_identity
from flowkit_units.window.sessions import Sessions

_SOURCE = """\
_micros = {self}.micros({time}, {self}.zone)
if {self}.newest <= _micros <= {self}.high and {guard}:
    _key = {self}.identity([{keys}])
    _cell = {self}.cells[_key][0][-1]
    if _cell[-2] <= _micros < _cell[-1]:
        {states} = {next_states}
        {self}.prolong(_key, _micros)
        {self}.newest = {self}.taken = _micros
        continue
"""


class SessionShortcut:
    """No event that it takes is before the mark, so the session that holds it is still open."""

    micros, identity = staticmethod(micros), staticmethod(joint_identity)
    timed = True

    def __init__(self, sessions: Sessions, progress: Progress) -> None:
        self._sessions, self._progress = sessions, progress
        self.zone, self.prolong = sessions.zone, sessions.prolong
        self.cells: dict[Hashable, Any] = {}
        self.newest = self.high = FOREVER
        self.taken: int | None = None

    def aim(self, time: Any) -> None:
        self.cells, self.newest = self._sessions.cells, self._progress.mark
        self.high = min(self._progress.plausible, LAST - self._sessions.layout.gap)

    def release(self) -> int | None:
        """Take no more events until the next `aim`, and give the newest time of those taken."""
        taken, self.taken, self.newest = self.taken, None, FOREVER
        return taken

    def source(self, own_name: str, variables: Sequence[str]) -> str:
        """For the Feed, whose values are the time, the key's and the aggregates' arguments."""
        first_argument = 1 + len(self._sessions.layout.key)
        states, quick = self._sessions.aggregates.quick("_cell", variables[first_argument:])
        return _SOURCE.format(
            self=own_name,
            time=variables[0],
            keys=", ".join(variables[1:first_argument]),
            guard=quick.guard,
            states=states,
            next_states=quick.next,
        )
