"""Which partitions an instance must have, so that its keyed state sees all of their messages."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any


class WrongPartitions(Exception):
    """The instance cannot have the partitions that it needs. The message says what to do."""


def partitions_of(topics: Iterable[str], metadata: Any) -> set[str]:
    """Every `topic/partition` that these names and patterns stand for."""
    return {
        f"{name}/{number}"
        for name, topic in metadata.topics.items()
        if any(_matches(each, name) for each in topics)
        for number in topic.partitions
    }


def _matches(wanted: str, topic: str) -> bool:
    if wanted.startswith("^") and not topic.startswith("__"):  # those are Kafka's own
        with suppress(re.error):
            return bool(re.match(wanted, topic))
    return wanted == topic


class SoleOwner:
    """Has an instance read only while it owns every partition, and refuses it if it is the second.

    The first instance has to wait too, for the partitions that the second was given. Reading on in
    the others would move its watermarks, and make their messages late.
    """

    def __init__(self, keyed_units: list[str], seconds: float, *, joins_at_once: bool) -> None:
        self.needed: set[str] = set()
        """All the partitions, as of the latest assignment."""
        self.joins_at_once = joins_at_once
        self._keyed_units = keyed_units
        self._seconds = seconds
        # By the classic protocol an assignment waits until killed members are dropped, so one that
        # is partial proves a live member. By the newer one it may be this instance's own last run.
        self._patience = seconds if joins_at_once else 0
        self._lacking_since: float | None = None

    def note_outage(self) -> None:
        """Time without an answer from the group says nothing about other members."""
        self._lacking_since = None

    def has_all(self, owned: Collection[str]) -> bool:
        """Ask once the group has answered. Raises WrongPartitions when waiting is of no use."""
        missing = sorted(self.needed.difference(owned))
        if not missing:
            self._lacking_since, self._patience = None, 2 * self._seconds  # outlast a newcomer
            return True
        self._lacking_since = self._lacking_since or time.monotonic()
        if time.monotonic() - self._lacking_since < self._patience:
            return False
        raise WrongPartitions(
            f"another member of its group has {missing[0]}, and sharing partitions would split the "
            f"keyed state of {', '.join(self._keyed_units)}. Stop the other instance, give each "
            'its own "partitions", or set "share": true to accept partial results'
        )
