"""A unit's timers, or the events that it holds until an instant.

New timers are kept in a heap. A checkpoint sorts them into pages, each of which is one entry of the
store's ordered index, under the position of its first timer. When that timer fires, the page is
deleted and its other timers go back into the heap. So pages may overlap in time, and only the
earliest need to be in memory.

A timer with a key has a page to itself. It also has a second entry, under a hash of the key, by
which it is found to be replaced or cancelled.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import count, groupby, repeat
from typing import Any, NamedTuple

from flowkit.engine.batch import Origin
from flowkit.engine.state.table import Encode, too_many_keys
from flowkit.model.state import Span
from flowkit.store import Index

Position = tuple[int, int]
"""A timer's instant and serial number, which is the order in which timers fire."""
Timer = tuple[int, int, str | None, Any, Any, Origin | None]
"""Its instant, serial number, key, value and note, and the origin of any event that it holds."""

TIMERS = b"t"
"""Starts every timer's entry in the index."""
_BY_TIME, _BY_KEY = b"0", b"1"
_FIRST_POSITION = (-(2**63), 0)
_TIMERS_PER_PAGE = 256
_BYTES_PER_PAGE = 64 * 1024
_PAGES_PER_READ = (2, 16, 128, 128)
"""Reads start small, since a page may be large, and go on until they have a page's worth."""
_KEPT_IN_MEMORY = 4096


class TimerCounts(NamedTuple):
    """What a checkpoint stores about the timers as a whole."""

    size: int = 0
    last_serial: int = 0
    latest: int = _FIRST_POSITION[0]
    """No timer is set for later than this."""


def timers_prefix(unit: str, name: str = "") -> bytes:
    """Where in the index a unit's timers are: all of them, or the set with this name."""
    return TIMERS + _hashed(unit) + (_hashed(name)[:4] if name else b"")


class Timers:
    def __init__(
        self,
        counts: TimerCounts,
        limit: int,
        index: Index | None,
        prefix: bytes,
        decode: Callable[[bytes], Any],
    ) -> None:
        self._size, self._last_serial, self._latest = counts
        self._limit, self._index, self._prefix, self._decode = limit, index, prefix, decode
        self._unstored: list[Timer] = []
        """A heap of the timers that are in no page."""
        self._cancelled: set[int] = set()
        """The serial numbers of cancelled timers that are still in that heap."""
        self._pages: dict[Position, list[Timer]] = {}
        """The stored pages that are in memory."""
        self._page_order: list[Position] = []
        """A heap of their positions, which may still have those of deleted pages."""
        self._keyed: dict[str, Timer | Position] = {}
        """The timers with keys that this process has come across. A stored one is its position."""
        self._knows_all_keys = not self._size
        self._unread: Position | None = _FIRST_POSITION if self._size else None
        """The store may have pages from here on that are not in memory."""
        self._deleting: dict[bytes, None] = {}
        """Entries that the next checkpoint deletes."""
        self._being_deleted: dict[bytes, None] = {}
        """Entries that the checkpoint under way deletes. Until it ends, reads still find them."""

    def __len__(self) -> int:
        return self._size

    def counts(self) -> TimerCounts:
        return TimerCounts(self._size, self._last_serial, self._latest)

    def set(
        self,
        at: int,
        key: str | None,
        value: Any = None,
        note: Any = None,
        origin: Origin | None = None,
    ) -> None:
        """Any timer with the same key must have been cancelled."""
        timer = at, self._admit(1, at), key, value, note, origin
        heappush(self._unstored, timer)
        if key is not None:
            self._keyed[key] = timer

    def set_all(self, instants: list[int], values: list[Any], origin: Origin | None) -> None:
        """Set a timer with no key for each value, or raise and set none."""
        serials, nothing = count(self._admit(len(values), max(instants))), repeat(None)
        for timer in zip(instants, serials, nothing, values, nothing, repeat(origin), strict=False):
            heappush(self._unstored, timer)

    def cancel(self, key: str) -> Origin | None:
        """Returns the origin of the event that the timer held, if it held one."""
        if not (found := self._keyed.pop(key, None) or self._stored_position(key)):
            return None
        self._size -= 1
        if len(found) == 2:
            return self._take_page(found)[0][-1]
        self._cancelled.add(found[1])
        if 2 * len(self._cancelled) > len(self._unstored) + 1024:
            self._drop_cancelled()
        return found[-1]

    def earliest(self) -> int | None:
        timer = self._first()
        return timer[0] if timer else None

    def pop_due(self, until: int) -> Iterator[Timer]:
        while (timer := self._first()) and timer[0] <= until:
            if self._unstored and self._unstored[0] is timer:
                heappop(self._unstored)
            else:
                for later in self._take_page(timer[:2])[1:]:
                    heappush(self._unstored, later)
            self._size -= 1
            if timer[2] is not None:
                del self._keyed[timer[2]]
            yield timer

    def next_has_key(self) -> bool:
        timer = self._first()
        return timer is not None and timer[2] is not None

    def span(self) -> Span | None:
        first = self.earliest()
        return None if first is None else (first, self._latest)

    def _admit(self, number: int, latest: int) -> int:
        """Count new timers in, and return the serial number of the first."""
        if self._size + number > self._limit:
            raise too_many_keys(self._limit)
        self._size += number
        self._last_serial += number
        if latest > self._latest:
            self._latest = latest
        return self._last_serial - number + 1

    def _first(self) -> Timer | None:
        unstored, order = self._unstored, self._page_order
        while self._cancelled and unstored[0][1] in self._cancelled:
            self._cancelled.remove(heappop(unstored)[1])
        first = unstored[0] if unstored else None
        while True:
            if order and (first is None or order[0] < first):
                if page := self._pages.get(order[0]):
                    first = page[0]
                else:
                    heappop(order)
                    continue
            if not self._unread or (first and first < self._unread):
                return first
            self._read_more()
            first = unstored[0] if unstored else None

    def _drop_cancelled(self) -> None:
        self._unstored = [each for each in self._unstored if each[1] not in self._cancelled]
        heapify(self._unstored)
        self._cancelled = set()

    # Pages

    def _keep_page(self, page: list[Timer]) -> Position:
        position, key = page[0][:2], page[0][2]
        self._pages[position] = page
        heappush(self._page_order, position)
        if key is not None:
            self._keyed[key] = position
        return position

    def _take_page(self, position: Position) -> list[Timer]:
        """Delete a page, and return its timers."""
        entry = self._entry_at(position)
        if not (page := self._pages.pop(position, None)):
            assert self._index
            page = _page_from(self._decode(self._index.get(entry) or b""))
        self._deleting[entry] = None
        if (key := page[0][2]) is not None:
            self._deleting[self._entry_of(key)] = None
        return page

    # Reading the store

    def _stored_position(self, key: str) -> Position | None:
        if self._knows_all_keys or self._is_deleted(entry := self._entry_of(key)):
            return None
        assert self._index
        found = self._index.get(entry)
        return None if found is None else _position_in(found)

    def _read_more(self) -> None:
        assert self._index
        timers = 0
        for pages in _PAGES_PER_READ:
            if not self._unread or timers >= _TIMERS_PER_PAGE:
                break
            start, stop = self._entry_at(self._unread), self._prefix + _BY_KEY
            found = self._index.scan(start, stop, pages + 1)
            self._unread = _position_in(found.pop()[0]) if len(found) > pages else None
            for entry, data in found:
                if _position_in(entry) not in self._pages and not self._is_deleted(entry):
                    self._keep_page(page := _page_from(self._decode(data)))
                    timers += len(page)
        self._knows_all_keys |= self._unread is None

    def _is_deleted(self, entry: bytes) -> bool:
        return entry in self._deleting or entry in self._being_deleted

    # Checkpoints

    def take_changes(self, encode: Encode) -> dict[bytes, bytes | None]:
        changes: dict[bytes, bytes | None] = dict(self._deleting)
        self._being_deleted, self._deleting = self._deleting, {}
        self._drop_cancelled()
        timers, self._unstored = sorted(self._unstored), []
        keyless = [timer for timer in timers if timer[2] is None]
        pages = [[timer] for timer in timers if timer[2] is not None]
        pages += _in_pieces(keyless, _TIMERS_PER_PAGE)
        while pages:
            data = encode(_stored_page(page := pages.pop()))
            if len(data) > _BYTES_PER_PAGE and len(page) > 1:
                pages += _in_pieces(page, max(1, len(page) * _BYTES_PER_PAGE // (2 * len(data))))
                continue
            changes[self._entry_at(position := self._keep_page(page))] = data
            if (key := page[0][2]) is not None:
                changes[self._entry_of(key)] = _packed(position)
        return changes

    def committed(self) -> None:
        """Drop from memory the pages that are furthest from being due."""
        self._being_deleted = {}
        crowded = sum(map(len, self._pages.values())) > 2 * _KEPT_IN_MEMORY
        if not crowded and len(self._page_order) <= 2 * len(self._pages):
            return
        self._page_order, timers = sorted(self._pages), 0
        for place, position in enumerate(self._page_order if crowded else ()):
            if timers >= _KEPT_IN_MEMORY:
                self._unread = min(position, self._unread or position)
                del self._page_order[place:]
                break
            timers += len(self._pages[position])
        self._pages = {position: self._pages[position] for position in self._page_order}

    def _entry_at(self, position: Position) -> bytes:
        return self._prefix + _BY_TIME + _packed(position)

    def _entry_of(self, key: str) -> bytes:
        return self._prefix + _BY_KEY + _hashed(key)


def _in_pieces(timers: list[Timer], size: int) -> list[list[Timer]]:
    return [timers[start : start + size] for start in range(0, len(timers), size)]


def _stored_page(page: list[Timer]) -> Sequence[Any]:
    """One timer as it is. Of several, a list for each part, and each run of equal origins once."""
    if len(page) == 1:
        return page[0]
    *columns, origins = zip(*page, strict=True)
    return [*columns, [(origin, len(list(run))) for origin, run in groupby(origins)]]


def _page_from(stored: list[Any]) -> list[Timer]:
    at, serial, key, value, note, last = stored
    if type(at) is int:
        return [(at, serial, key, value, note, last and Origin.restored(last))]
    origins: list[Origin | None] = []
    for origin, times in last:
        origins += [origin and Origin.restored(origin)] * times
    return list(zip(at, serial, key, value, note, origins, strict=True))


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _packed(position: Position) -> bytes:
    """Sixteen bytes that sort as the positions do."""
    return ((position[0] + 2**63) << 64 | position[1]).to_bytes(16)


def _position_in(data: bytes) -> Position:
    return int.from_bytes(data[-16:-8]) - 2**63, int.from_bytes(data[-8:])
