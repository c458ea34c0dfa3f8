"""The stored form of a unit's `OutputLog`: entries of the index that has the flow's history.

    OUTPUT + hash of the output + hash of the unit                        its facts
    OUTPUT + hash of the output + hash of the unit + hash of the run      that run's stretches
    GAPS   + hash of the unit   + id of a cause                           that cause's gaps

Each run writes stretches under its own name, so runs that go on side by side lose none. A list that
has grown long is moved to a key with a suffix, so that a checkpoint never rewrites much.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from flowkit.engine.mode import Mode
from flowkit.engine.state.history import END, history_name, unit_prefix
from flowkit.model.graph import Graph
from flowkit.model.outputs import Gap, Stretch
from flowkit.store import Checkpoint

_OUTPUT, _GAPS = b"w", b"g"
_UNIT = slice(9, 17)
_LONGEST_LIST = 128
_JOINED_WITHIN = 8
"""How many of the newest stretches are tried, when one is to be extended."""

Entries = dict[bytes, bytes | None]


class OutputEntries:
    """Reads see the changes that are still to be committed."""

    def __init__(self, graph: Graph, mode: Mode, unit: str, touch: Callable[[], None]) -> None:
        self._pack, self._unpack = graph.variables.pack, graph.variables.unpack
        self._mode, self._touch = mode, touch
        self._name = history_name(mode.name)
        self._index = mode.store.index(self._name)
        self._unit, self._run = unit_prefix(b"", unit), unit_prefix(b"", mode.name)
        self._added: dict[str, list[Stretch]] = {}
        self._last_added: dict[str, list[Stretch]] = {}
        self._changes: dict[bytes, Entries] = {}
        """By the prefix of the output, as `_being_saved` is."""
        self._being_saved: dict[bytes, Entries] = {}

    def join(self, stretches: list[Stretch], new: Stretch) -> bool:
        """The ticks between two stretches of a series are taken in, unless a rerun chose them."""
        bridges = not self._mode.rerun or new.summarised
        for place in range(len(stretches) - 1, max(-1, len(stretches) - 1 - _JOINED_WITHIN), -1):
            old = stretches[place]
            if joined := _joined(old, new, bridges):
                stretches[place] = joined
                return joined != old
        stretches.append(new)
        return True

    def add(self, output: str, stretch: Stretch) -> None:
        if self._mode.durable:
            self.join(self._added.setdefault(output, []), stretch)
            self._touch()

    def stretches(self, output: str) -> list[Stretch]:
        stored = self._by_output(self._of(output).items()).get(output, [])
        return stored + self._added.get(output, [])

    def outputs(self) -> dict[str, list[Stretch]]:
        return self._by_output(self._all())

    def _by_output(self, entries: Iterable[tuple[bytes, bytes]]) -> dict[str, list[Stretch]]:
        found: dict[str, list[Stretch]] = {}
        for key, data in entries:
            if key[_UNIT] == self._unit and len(key) > _UNIT.stop:
                output, stretches = self._unpack(data)
                found.setdefault(output, []).extend(map(Stretch.restored, stretches))
        return found

    def facts(self, output: str) -> dict[str, Any] | None:
        data = self._get(prefix := unit_prefix(_OUTPUT, output), prefix + self._unit)
        return self._unpack(data) if data else None

    def set_facts(self, output: str, facts: dict[str, Any]) -> None:
        prefix = unit_prefix(_OUTPUT, output)
        self._change(prefix + self._unit, self._pack(facts))

    def forget(self, output: str | None, *, keep_new: bool) -> bool:
        """An output that is gone has lost the rows of other units too."""
        if not keep_new:
            self._added.pop(output or "", None)
        if output is None:
            keys = [key for key, _ in self._all() if key[_UNIT] == self._unit]
            self._last_added = {}
        else:
            keys = list(self._of(output))
            self._last_added.pop(output, None)
        for key in keys:
            self._change(key, None)
        return bool(keys)

    def gaps(self) -> Iterator[Gap]:
        prefix = _GAPS + self._unit
        for _, data in self._index.scan(prefix, prefix + END):
            yield from (Gap(*each) for each in self._unpack(data))

    def gap_entry(self, cause: bytes, gaps: list[Gap]) -> Entries:
        return {_GAPS + self._unit + cause: self._pack(gaps) if gaps else None}

    def _change(self, key: bytes, data: bytes | None) -> None:
        if self._mode.durable:
            self._changes.setdefault(key[: _UNIT.start], {})[key] = data
            self._touch()

    def _all(self) -> Iterable[tuple[bytes, bytes]]:
        return self._index.scan(_OUTPUT, _OUTPUT + END) if self._mode.durable else ()

    def _of(self, output: str) -> dict[bytes, bytes]:
        prefix = unit_prefix(_OUTPUT, output)
        stored: Entries = dict(self._index.scan(prefix, prefix + END) if self._mode.durable else ())
        stored |= self._being_saved.get(prefix, {}) | self._changes.get(prefix, {})
        return {key: data for key, data in stored.items() if data}

    def _get(self, prefix: bytes, key: bytes) -> bytes | None:
        for changes in (self._changes.get(prefix, {}), self._being_saved.get(prefix, {})):
            if key in changes:
                return changes[key]
        return self._index.get(key) if self._mode.durable else None

    # Checkpoints

    def flush(self) -> None:
        pass

    def snapshot(self, checkpoint: Checkpoint) -> None:
        for output, stretches in self._added.items():
            if stretches != self._last_added.get(output):
                self._store(output, stretches)
        self._last_added, self._added = self._added, {}
        self._being_saved, self._changes = self._changes, {}
        entries = checkpoint.other_indexes.setdefault(self._name, {})
        for changes in self._being_saved.values():
            # Two units may find one file removed, and neither may delete what the other adds.
            entries |= {key: x for key, x in changes.items() if x or key not in entries}

    def _store(self, output: str, added: list[Stretch]) -> None:
        """The list is read each time, since another run may have found the output removed."""
        prefix = unit_prefix(_OUTPUT, output)
        data = self._get(prefix, key := prefix + self._unit + self._run)
        stretches = list(map(Stretch.restored, self._unpack(data)[1])) if data else []
        for stretch in added:
            self.join(stretches, stretch)
        if len(stretches) > _LONGEST_LIST:
            self._change(key + os.urandom(8), self._pack([output, stretches[:-1]]))
            del stretches[:-1]
        self._change(key, self._pack([output, stretches]))

    def committed(self) -> None:
        self._being_saved = {}


def _joined(old: Stretch, new: Stretch, bridges: bool) -> Stretch | None:
    if old[3:6] != new[3:6] or old.source != new.source:
        return None
    windows = None
    if old.windows and new.windows:
        if new.windows[0] > old.windows[1] + 1 or old.windows[0] > new.windows[1] + 1:
            return None  # a window between them may be missing
        windows = min(old.windows[0], new.windows[0]), max(old.windows[1], new.windows[1])
    elif old.windows or new.windows:
        return None
    if not bridges and (new.first > old.last or old.first > new.last):
        return None
    first, last = min(old.first, new.first), max(old.last, new.last)
    key = old.key if old.key == new.key else None
    return Stretch(old.source, first, last, old.series, old.run, old.summarised, windows, key)
