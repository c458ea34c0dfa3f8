"""Keeps a finished run's state, under a name of its own, for as long as its dead letters need it.

A replayed event must meet the totals and the keys that its own run left, not those of a new run.
"""

from functools import cache

from flowkit.engine.control.recovery import Guards
from flowkit.engine.node import Worklist
from flowkit.engine.state.format import Record
from flowkit.engine.state.history import EARLIER
from flowkit.engine.state.resume import Finished
from flowkit.engine.state.timers import TIMERS
from flowkit.model.recovery import GuardsRecovery
from flowkit.store import Archive, Store


def keep_state_for_letters(work: Worklist, finished: Finished) -> None:
    """At the start of a new run, once the units are open. The first checkpoint does the move."""
    store, name, guards = work.mode.store, work.mode.name, Guards(work)
    _remove_unneeded(store, name)

    def remembers(unit: str) -> bool:
        guard = work.nodes[unit].unit
        return guard.remembers() if isinstance(guard, GuardsRecovery) else unit in finished.stateful

    @cache
    def needs_state(unit: str) -> bool:
        return unit in work.nodes and any(map(remembers, guards.reached(frozenset([unit]))))

    own = (letter for letter in store.dead_letters(name) if letter.at >= finished.launched)
    if letters := [letter.id for letter in own if letter.port and needs_state(letter.unit)]:
        kept_as = f"{name}{EARLIER}{finished.launched:.6f}"
        work.checkpoints.next.archive = Archive(kept_as, [TIMERS], letters)


def _remove_unneeded(store: Store, name: str) -> None:
    for run in store.flows(name + EARLIER):
        record = Record.load(store, run)
        replay_was_killed = record is not None and record.replay_after_finish is not None
        if not (replay_was_killed or store.count_dead_letters(run)):
            store.remove(run)
