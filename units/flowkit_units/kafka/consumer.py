"""A member of a consumer group: what it owns, where it reads from, and what it commits."""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from flowkit_units.kafka.client import ClientLog
from flowkit_units.kafka.merge import Partition, Record, release_oldest
from flowkit_units.kafka.ownership import SoleOwner, WrongPartitions, partitions_of

Positions = dict[str, int]
"""The offset of the next message, by `topic/partition`."""

_BATCH = 1000
_HELD_BYTES = 16 * 1024 * 1024
_BYTES_PER_RECORD = 500
_SECONDS_PER_POLL = 0.1
_SECONDS_FOR_AN_ANSWER = 10
_SECONDS_FOR_METADATA = 5
_SECONDS_FOR_A_CHECKPOINT = 30
_FATAL_ERRORS = (
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    # Messages that cannot be unpacked: reading them again would not help, and skipping loses them.
    KafkaError._BAD_COMPRESSION,
    KafkaError._NOT_IMPLEMENTED,
)


class ReplacedTopic(Exception):
    """The checkpoint's positions are not those of the topic that now has this name."""


@dataclass(frozen=True)
class ReaderOptions:
    topics: list[str]
    from_latest: bool
    """Whether a partition that has no position yet is read from its end."""
    bounded: bool
    """Whether to stop at the end that each partition has when it is assigned."""
    decode: Callable[[Any], tuple[float, Any]]
    """Gives a message's time and its content."""
    timestamps: dict[str, int]
    """By partition, the timestamp of the last message that was emitted. Changed between fetches."""
    fixed_partitions: list[int] | None
    """If given, these partitions of each topic are read, and the group only keeps their offsets."""
    sole_owner: SoleOwner | None
    """Given if there is keyed state, and the partitions may not be shared."""
    has_keyed_state: bool


class Reader:
    """`fetch` and `close` block, and belong on a thread. The callbacks run inside them."""

    def __init__(
        self, connect: Callable[[dict[str, Any]], Any], options: ReaderOptions, log: ClientLog
    ):
        self.partitions: dict[str, Partition] = {}
        self.joined = False
        self.cut_off = False
        """Whether every broker is down."""
        self.lacks_partitions = False
        """Whether it is a sole owner that waits for partitions which another member has."""
        self._options = options
        self._log = log
        self._emitted: Positions = {}
        self._checkpointed: Positions = {}
        self._safe: Positions = {}
        self._checkpoint_made = threading.Condition()
        self._leaving = False
        self._fatal: Any = None
        self._consumer = connect({"error_cb": self._on_error})
        if options.fixed_partitions is None:
            self._consumer.subscribe(
                options.topics,
                on_assign=self._on_assign,
                on_revoke=self._on_revoke,
                on_lost=self._on_lost,
            )

    # From the engine's thread

    def note_checkpoint(self, positions: Positions, safe: Positions) -> None:
        """`safe` may be committed. It is behind `positions` if a kill would lose their events."""
        with self._checkpoint_made:
            self._checkpointed, self._safe = positions, safe
            self._checkpoint_made.notify_all()

    def expect_no_checkpoint(self) -> None:
        with self._checkpoint_made:
            self._leaving = True
            self._checkpoint_made.notify_all()

    @property
    def behind(self) -> bool:
        """Whether messages may be waiting. Ask between two fetches."""
        waiting = any(each.unread or each.held for each in self.partitions.values())
        return waiting or self.cut_off or self.lacks_partitions or not self.joined

    # Reading

    def fetch(self, emitted: Positions, wanted: bool) -> list[Record]:
        """The next batch, if one is `wanted`. Either way this keeps the place in the group."""
        self._emitted = emitted
        if self._options.fixed_partitions is not None and not self.joined:
            self._take_fixed_share(self._options.fixed_partitions)
        self._commit(self.partitions, wait=False)
        awaited = any(each.awaited for each in self.partitions.values())
        ready = wanted and not (awaited or self.lacks_partitions)
        holding = any(each.held for each in self.partitions.values())
        self._poll(0 if ready and holding else _SECONDS_PER_POLL)
        if self._fatal:
            raise KafkaException(self._fatal)
        self._learn_ends()
        if self._options.sole_owner:
            self._check_ownership(self._options.sole_owner)
            wanted = wanted and not self.lacks_partitions
        records = release_oldest(self.partitions.values(), _BATCH) if wanted else []
        self._pause_full_partitions()
        return records

    def close(self) -> None:
        self._commit(self.partitions, wait=True)
        self.partitions = {}
        self._consumer.close()

    def _poll(self, seconds: float) -> None:
        for _ in range(_BATCH):
            if (message := self._consumer.poll(seconds)) is None:
                return
            seconds = 0
            name, error = f"{message.topic()}/{message.partition()}", message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                self._on_error(error)
                self._log.note(error.str())
            elif partition := self.partitions.get(name):
                if partition.unverified and not self._verify(name, partition, message):
                    continue
                if error:  # the offsets between here and the end, if any, hold no messages to read
                    partition.read_to = max(message.offset(), self._cached_end(partition))
                else:
                    self._hold(name, partition, message)

    def _verify(self, name: str, partition: Partition, message: Any) -> bool:
        """Check the first thing that a partition gives, and return whether it is still unread.

        A checkpoint is ahead of the group after a kill, but also if the topic was re-created or is
        on another cluster, where going on from its offset would skip messages. So reading starts
        one message early, and that message must be the last one that was emitted.
        """
        if message.offset() >= partition.start:  # it has expired, or was compacted away
            partition.unverified = False
            return True
        if not message.error() and message.offset() == partition.start - 1:
            timestamp = message.timestamp()[1]
            if self._options.timestamps.get(name, timestamp) == timestamp:
                partition.unverified, partition.read_to = False, partition.start
                return False
        raise ReplacedTopic(
            f"{name} no longer has the messages that were read from it: the topic was re-created "
            "or truncated, or these are other brokers. To read it as it is now, use --fresh"
        )

    def _hold(self, name: str, partition: Partition, message: Any) -> None:
        offset = message.offset()
        partition.read_to = offset + 1
        if offset < partition.last:
            moment, content = self._options.decode(message)
            size = len(message) + _BYTES_PER_RECORD
            deletes, timestamp = message.value() is None, message.timestamp()[1]
            partition.hold(Record(moment, name, offset, size, content, deletes, timestamp))

    def _cached_end(self, partition: Partition) -> int:
        end: int = self._consumer.get_watermark_offsets(_handle(partition), cached=True)[1]
        return end

    def _learn_ends(self) -> None:
        for partition in self.partitions.values():
            if not partition.unread:
                partition.heard_at = time.monotonic()
            if (end := self._cached_end(partition)) >= 0:
                partition.end = end
        if self.cut_off:
            with suppress(KafkaException):
                self._consumer.list_topics(self._options.topics[0], timeout=_SECONDS_PER_POLL * 5)
                self.cut_off = False

    def _pause_full_partitions(self) -> None:
        share = _HELD_BYTES / (len(self.partitions) or 1)
        for partition in self.partitions.values():
            full = partition.held_bytes > (share / 2 if partition.paused else share)
            if full != partition.paused:
                partition.paused = full
                (self._consumer.pause if full else self._consumer.resume)([_handle(partition)])

    # The group

    def _existing_partitions(self) -> set[str] | None:
        try:
            metadata = self._consumer.list_topics(timeout=_SECONDS_FOR_METADATA)
        except KafkaException:  # the next fetch asks again, and the log has the cause
            return None
        return partitions_of(self._options.topics, metadata)

    def _check_ownership(self, owner: SoleOwner) -> None:
        # By the newer protocol, a member that is given nothing is not told that it has joined.
        if owner.joins_at_once and not self.joined and (needed := self._existing_partitions()):
            owner.needed, self.joined = needed, True
        if self.joined and not self.cut_off:
            self.lacks_partitions = not owner.has_all(self.partitions)
        else:
            owner.note_outage()
            self.lacks_partitions = not owner.needed <= self.partitions.keys()

    def _take_fixed_share(self, numbers: list[int]) -> None:
        if (existing := self._existing_partitions()) is None:
            return
        handles = [TopicPartition(topic, n) for topic in self._options.topics for n in numbers]
        if absent := set(map(_name, handles)) - existing:
            raise WrongPartitions(f'there is no {min(absent)}. Check "topics" and "partitions"')
        self._on_assign(self._consumer, handles)

    def _on_assign(self, consumer: Any, assigned: list[Any]) -> None:
        if self._options.sole_owner:
            metadata = self._ask(consumer.list_topics, None)
            self._options.sole_owner.needed = partitions_of(self._options.topics, metadata)
        offsets = self._ask(self._group_offsets, assigned) if assigned else []
        new = {_name(each): self._new_partition(each) for each in offsets}
        consumer.incremental_assign(
            [_handle(each, each.start - each.unverified) for each in new.values()]
        )
        if self._emitted:  # or the group's offsets are simply where this instance begins
            read = [_name(o) for o in offsets if o.offset > self._emitted.get(_name(o), 0)]
            self._warn_of_move("came from", read)
        self.partitions |= new
        self.joined = True

    def _group_offsets(self, handles: list[Any], timeout: float) -> list[Any]:
        """Raise if any partition has an error, since its offset would look like "never read"."""
        offsets: list[Any] = self._consumer.committed(handles, timeout=timeout)
        if error := next((each.error for each in offsets if each.error), None):
            raise KafkaException(error)
        return offsets

    def _new_partition(self, found: Any) -> Partition:
        """The checkpoint is ahead after a kill, and the group after another member had a turn.

        A sole owner reads that member's messages again, since its own state has not seen them.
        """
        own = self._emitted.get(_name(found), OFFSET_BEGINNING)
        start = own if self._options.sole_owner and own >= 0 else max(found.offset, own)
        partition = Partition(found.topic, found.partition, start, committed=found.offset)
        partition.unverified = start > 0 and start != found.offset
        # A partition that was added to a topic has no history: all of it is new.
        known = any(name.startswith(f"{found.topic}/") for name in self._emitted)
        skips_history = start < 0 and self._options.from_latest and not known
        if skips_history or self._options.bounded:
            end = self._ask(self._consumer.get_watermark_offsets, _handle(partition))[1]
            if skips_history:
                partition.start = end
            if self._options.bounded:
                partition.last = end
        return partition

    def _ask(self, question: Callable[..., Any], about: Any) -> Any:
        """Ask the brokers, and wait out an outage: an assignment cannot be put off."""
        while True:
            try:
                if (answer := question(about, timeout=_SECONDS_FOR_AN_ANSWER)) is not None:
                    return answer
            except KafkaException as error:
                self._on_error(error.args[0])
                if self._fatal or self._options.bounded:
                    raise
            if self._leaving:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            time.sleep(_SECONDS_PER_POLL)

    def _on_revoke(self, consumer: Any, revoked: list[Any]) -> None:
        """Hand over after a checkpoint, so that the next owner repeats nothing."""
        names = [name for name in map(_name, revoked) if name in self.partitions]

        def settled() -> bool:
            return self._leaving or all(
                self._checkpointed.get(n) == self._emitted.get(n) for n in names
            )

        with self._checkpoint_made:
            self._checkpoint_made.wait_for(settled, _SECONDS_FOR_A_CHECKPOINT)
        self._commit(names, wait=True)
        self._forget(names)
        self._warn_of_move("went to", names)

    def _warn_of_move(self, way: str, names: list[str]) -> None:
        if names and self._options.has_keyed_state:
            result = "Keyed state stays behind, and so sees only a part of their messages"
            if self._options.sole_owner:
                result = "Once this instance has every partition, it goes on from its own positions"
            self._log.lines.append(
                f"{', '.join(names)} {way} another member of the group. {result}"
            )

    def _on_lost(self, consumer: Any, lost: list[Any]) -> None:
        names = [name for name in map(_name, lost) if name in self.partitions]
        self._forget(names)
        self._warn_of_move("may have gone to", names)
        self.joined = False

    def _forget(self, names: list[str]) -> None:
        gone = [self.partitions.pop(name) for name in names]
        if paused := [_handle(each) for each in gone if each.paused]:
            self._consumer.resume(paused)  # or they would still be paused when they come back

    def _commit(self, names: Iterable[str], *, wait: bool) -> None:
        """Commit the checkpointed positions. One that is not waited for may be lost."""
        offsets = []
        for name in names:
            partition, safe = self.partitions[name], self._safe.get(name, -1)
            if partition.unverified:
                continue
            if safe > partition.committed or (wait and safe == partition.committed >= 0):
                offsets.append(_handle(partition, safe))
                partition.committed = safe
        try:
            if offsets:
                self._consumer.commit(offsets=offsets, asynchronous=not wait)
        except KafkaException as error:
            self._log.note(f"could not commit offsets: {error.args[0].str()}")

    def _on_error(self, error: Any) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN and not self.cut_off:
            self.cut_off = True
            self._log.lines.append("no broker can be reached")
        if error.fatal() or error.code() in _FATAL_ERRORS:
            self._fatal = error


def _name(handle: Any) -> str:
    return f"{handle.topic}/{handle.partition}"


def _handle(partition: Partition, offset: int = OFFSET_BEGINNING) -> Any:
    return TopicPartition(partition.topic, partition.number, offset)
