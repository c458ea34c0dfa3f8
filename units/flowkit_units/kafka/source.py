import asyncio
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple
from uuid import uuid4

import msgspec

from flowkit import Duration, Event, FieldName, RunError, duration, from_json, instant, to_datetime
from flowkit_units.kafka.client import TOPIC, TOPIC_RULE, ClientLog, KafkaClient
from flowkit_units.kafka.merge import Record
from flowkit_units.kafka.ownership import SoleOwner, WrongPartitions
from flowkit_units.lists import listed
from flowkit_units.threads import Threads

if TYPE_CHECKING:
    from flowkit_units.kafka.consumer import Positions, Reader
    from flowkit_units.kafka.downstream import UnstoredEvents

_CONSUMER = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
}
_CLASSIC_PROTOCOL = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 10_000,  # how long a restart waits for the killed member to be dropped
}
"""With `"group.protocol": "consumer"` the brokers decide these, and the client refuses them."""
_TUNING = {
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 8192,
}
_RESERVED = dict.fromkeys(_CONSUMER, "KafkaSource depends on its own value.") | {
    "group.id": 'Use "group".',
    "auto.offset.reset": 'Use "start".',
    "partition.assignment.strategy": "KafkaSource needs partitions to move one by one.",
}
_SECONDS_TO_LEAVE = 10
_SECONDS_IF_CUT_OFF = 1


class _NoEvent(NamedTuple):
    """A message that could not be decoded or, without an error, a tombstone."""

    details: Event
    error: Exception | None


class KafkaSource(KafkaClient):
    """Read Kafka topics as a member of a consumer group.

    Offsets are committed only after a checkpoint. A tombstone leaves by `deleted`.
    """

    topics: list[str] | str
    """The topics to read. One that starts with `^` is a regular expression."""
    group: str | None = None
    """The consumer group, whose members share the partitions. By default `FLOW.UNIT`."""
    partitions: list[Annotated[int, msgspec.Meta(ge=0, lt=2**31)]] | None = None
    """Read just these partitions of each topic, as a fixed share that no rebalance moves."""
    share: bool = False
    """Let partitions move between instances although that splits the flow's keyed state."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin in a topic that the group has never read."""
    format: Literal["json", "text"] = "json"
    """Whether each message is a JSON object, which is the event, or text for the field `value`."""
    meta_field: FieldName | None = None
    """A field for the message's `topic`, `partition`, `offset`, `key`, `time` and `headers`."""
    time_field: FieldName | None = None
    """The event's time, by which partitions are interleaved. By default, Kafka's timestamp."""
    timeout: Duration = "60s"
    """How long to wait for partitions that another instance has, and with `--due` for brokers."""

    outputs = ("out", "deleted")
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from self.config_problems(_RESERVED)
        if not self.topics:
            yield "topics", "names none."
        for topic in listed(self.topics or []):
            if not (topic.startswith("^") or TOPIC.fullmatch(topic)):
                yield "topics", f'"{topic}" {TOPIC_RULE}, and a list for several.'
            elif topic.startswith("^") and self.partitions:
                yield "partitions", f'needs each topic by its name, and not as "{topic}".'
        if self.partitions == []:
            yield "partitions", "names none. Write a list such as [0, 1], or null for all."
        if self.partitions and self.share:
            yield "share", 'has no effect beside "partitions", which never move. Remove one.'

    def open(self) -> None:
        self._group = self.group or f"{self.ctx.flow}.{self.ctx.name}"
        self._stored = self.ctx.table("positions", dict)
        self._positions: Positions = dict(self._stored.get(self._group, {}))
        self._stored_timestamps = self.ctx.table("timestamps", dict)
        self._timestamps: dict[str, int] = dict(self._stored_timestamps.get(self._group, {}))
        self._flushed = self._safe = dict(self._positions)
        self._unstored: UnstoredEvents | None = None
        self._reader: Reader | None = None
        self._behind = True
        self._log = ClientLog()
        self._threads = Threads()

    def status(self) -> Event:
        return {"group": self._group, "positions": dict(self._positions)}

    def behind(self) -> bool:
        return self._behind

    async def serve(self) -> None:
        from confluent_kafka import KafkaException

        from flowkit_units.kafka.consumer import ReplacedTopic
        from flowkit_units.kafka.downstream import UnstoredEvents

        if not (self.ctx.durable or self.ctx.dry_run):
            self._unstored = UnstoredEvents(self.ctx)
        self._reader = self._join()
        try:
            await self._read(self._reader)
        except KafkaException as error:
            raise RunError(f"{self.ctx.name} cannot read Kafka: {error.args[0].str()}") from None
        except ReplacedTopic as error:
            raise RunError(f"{self.ctx.name} cannot resume: {error}.") from None
        except WrongPartitions as error:
            raise RunError(f"{self.ctx.name} cannot read Kafka: {error}.") from None
        finally:
            if self._unstored:
                self._unstored.stopping = True

    def flush(self) -> None:
        self._flushed = dict(self._positions)
        if not self._unstored or self._unstored.all_have_left():
            self._safe = self._flushed

    def committed(self) -> None:
        if self._reader:
            self._reader.note_checkpoint(self._flushed, self._safe)

    async def close(self) -> None:
        try:
            if self._reader:
                self._reader.expect_no_checkpoint()
                async with asyncio.timeout(_SECONDS_TO_LEAVE) as limit:
                    await self._threads.fewer_than(1)
                    if self._reader.cut_off:  # librdkafka would wait for the session to run out
                        limit.reschedule(asyncio.get_running_loop().time() + _SECONDS_IF_CUT_OFF)
                    await self._threads.run(self._reader.close)
        except TimeoutError:
            self._log.note("the brokers do not answer, so the group's offsets may lag behind")
        finally:
            self.report(self._log)
            self._threads.close()

    def _join(self) -> "Reader":
        from confluent_kafka import Consumer

        from flowkit_units.kafka.consumer import Reader, ReaderOptions
        from flowkit_units.kafka.downstream import has_keyed_state

        # A dry run must neither take partitions from the real group nor move its offsets.
        group = f"{self._group}.dry-run.{uuid4()}" if self.ctx.dry_run else self._group
        config = {**_TUNING, **_CONSUMER, "group.id": group}
        is_classic = str(self.config.get("group.protocol")).lower() != "consumer"
        if is_classic:
            config |= _CLASSIC_PROTOCOL
        keyed = [each.name for each in self.ctx.downstream() if has_keyed_state(each)]
        sole_owner = None
        if keyed and not (self.share or self.partitions):
            seconds = duration(self.timeout).total_seconds()
            sole_owner = SoleOwner(keyed, seconds, joins_at_once=not is_classic)
        options = ReaderOptions(
            topics=list(dict.fromkeys(listed(self.topics))),
            from_latest=self.start == "latest",
            bounded=self.ctx.due,
            decode=self._decode,
            timestamps=self._timestamps,
            fixed_partitions=sorted(set(self.partitions)) if self.partitions else None,
            sole_owner=sole_owner,
            has_keyed_state=bool(keyed),
        )
        reader = Reader(
            lambda more: self.connect(Consumer, config | more, self._log), options, self._log
        )
        reader.note_checkpoint(self._flushed, self._safe)
        return reader

    async def _read(self, reader: "Reader") -> None:
        seconds, progressed = duration(self.timeout).total_seconds(), time.monotonic()
        while (draining := self._is_draining()) or self._behind or not self.ctx.due:
            wanted = self.ctx.has_room() and not draining
            records = await self._threads.run(reader.fetch, dict(self._positions), wanted)
            self.report(self._log)
            self._advance(reader, records)
            self._behind = reader.behind
            if records or not wanted:
                progressed = time.monotonic()
            elif self.ctx.due and time.monotonic() - progressed > seconds:
                cause = self._log.latest or "the group gave it no partitions"
                raise RunError(f"{self.ctx.name} got nothing from Kafka in {seconds:g} s: {cause}")

    def _is_draining(self) -> bool:
        """Without state: whether to read nothing until queues are empty and offsets can move."""
        is_ending = self.ctx.due and not self._behind
        if not self._unstored or self._safe == (self._positions if is_ending else self._flushed):
            return False
        return self._unstored.wait_for_them(is_ending=is_ending)

    def _advance(self, reader: "Reader", records: list[Record]) -> None:
        """Emit, and move the positions in the same step, so that no checkpoint falls between."""
        moved = {
            name: partition.start
            for name, partition in reader.partitions.items()
            if partition.start >= 0 and name not in self._positions and not reader.lacks_partitions
        }
        if moved:  # if they were not committed, "latest" would skip ahead again at a restart
            self._safe = self._safe | moved
        events = []
        for _, partition, offset, _, content, _, timestamp in records:
            moved[partition], self._timestamps[partition] = offset + 1, timestamp
            if type(content) is dict:
                events.append(content)
            elif content.error:
                self.ctx.fail(content.details, content.error)
            else:
                self.ctx.emit("deleted", content.details)
        self.ctx.emit_batch("out", events)
        if moved:
            self._positions |= moved
            self._stored.put(self._group, dict(self._positions))
            self._stored_timestamps.put(self._group, dict(self._timestamps))

    # On the reader's thread

    def _decode(self, message: Any) -> tuple[float, Event | _NoEvent]:
        value = message.value()
        moment = 0 if self.time_field else message.timestamp()[1]
        if value is None:
            return moment, _NoEvent(_details(message), None)
        try:
            event = self._event_of(value)
        except ValueError as error:
            return moment, _NoEvent({**_details(message), "value": _text(value)}, error)
        if self.meta_field:
            event[self.meta_field] = _details(message)
        return _seconds(event.get(self.time_field)) if self.time_field else moment, event

    def _event_of(self, value: bytes) -> Event:
        if self.format == "text":
            return {"value": value.decode()}
        event = from_json(value, self.ctx.limits.nesting)
        if not isinstance(event, dict):
            raise ValueError('the message is not a JSON object. To take any, use "format": "text"')
        return event


def _seconds(value: Any) -> float:
    """An unreadable time holds nothing up: the unit that needs it will report it."""
    try:
        return instant(value).timestamp()
    except (ValueError, TypeError):
        return 0


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")


def _details(message: Any) -> Event:
    milliseconds = message.timestamp()[1]
    known = 0 <= milliseconds < 2.5e14  # -1 is none, and a datetime ends with the year 9999
    return {
        "topic": message.topic(),
        "partition": message.partition(),
        "offset": message.offset(),
        "key": _text(message.key()),
        "time": to_datetime(milliseconds * 1000) if known else None,
        "headers": {name: _text(value) for name, value in message.headers() or ()},
    }
