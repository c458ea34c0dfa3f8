import math
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from flowkit import (
    Call,
    CallError,
    Duration,
    Event,
    FieldNames,
    Templated,
    TemplatedText,
    to_json,
    to_text,
)
from flowkit_units.kafka.client import TOPIC, TOPIC_RULE, ClientLog, KafkaClient
from flowkit_units.threads import Threads

if TYPE_CHECKING:
    from flowkit_units.kafka.producer import Batch

_RESERVED = dict.fromkeys(
    ("acks", "request.required.acks", "transactional.id", "delivery.report.only.error"),
    "KafkaSink waits for every replica to acknowledge each message.",
)
_SHARE_OF_TIMEOUT = 0.8
"""The client gives up first, so that a failed attempt leaves no message on its way."""
_LINGER_MS = 100
"""Long enough to queue a whole batch, whose flush ends the wait. A partition then gets it in as few
record batches as can be, and so a refused one is seldom overtaken."""


class _Call(NamedTuple):
    events: list[Event]
    rejected: dict[int, Exception]
    """The events of which no message could be made."""
    batch: "Batch"


class KafkaSink(KafkaClient, Call):
    """Write each event to a Kafka topic. It leaves by `done` once the brokers have acknowledged."""

    topic: TemplatedText
    """The topic to write to."""
    key: FieldNames | None = None
    """The field whose value is the message's key. Several make a JSON list."""
    value: Templated = "{{ event }}"
    """What the message holds. Null makes a tombstone."""
    format: Literal["json", "text"] = "json"
    """Whether text in `value` is written as JSON, with quotes, or as it is."""
    headers: dict[str, Templated] = {}
    """The message's headers."""
    timeout: Duration | None = "30s"
    """How long the brokers may take to acknowledge a batch."""

    outputs = ("done",)
    batch_size = 5000
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from self.config_problems(_RESERVED)
        if "{" not in self.topic and not TOPIC.fullmatch(self.topic):
            yield "topic", f'"{self.topic}" {TOPIC_RULE}.'

    def open(self) -> None:
        self._topic = self.ctx.template(self.topic)
        self._value = self.ctx.template(self.value)
        self._headers = self.ctx.template(self.headers)
        self._producer: Any = None
        self._unfinished: dict[int, _Call] = {}
        """By the id of their first event, so that a retry leaves out what was acknowledged."""
        self._log = ClientLog()
        self._threads = Threads()

    def close(self) -> None:
        if self._producer is not None:
            self._producer.purge(blocking=False)
            self._producer = None
        self._threads.close()

    async def ready(self) -> None:
        await self._threads.fewer_than(self.concurrency)

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        call = self._unfinished.get(id(events[0]))
        if call is None or call.events is not events:
            call = self._unfinished[id(events[0])] = self._new_call(events)
        if self._producer is None:
            self._producer = self._new_producer()
        deadline = time.monotonic() + (self.seconds_per_attempt() or math.inf) * _SHARE_OF_TIMEOUT
        await self._threads.run(call.batch.send, self._producer, deadline)
        self.report(self._log)
        failures = {i: self._failure(error) for i, error in call.batch.errors.copy().items()}
        transient = next((each for each in failures.values() if not each.permanent), None)
        if transient and call.batch.attempts <= self.retry.max_retries:
            raise transient
        self._unfinished.pop(id(events[0]), None)
        return call.rejected | failures

    def give_up(self, event: Event, error: Exception) -> None:
        self._unfinished.pop(id(event), None)
        super().give_up(event, error)

    def rehearse(self, event: Event) -> None:
        message = self._message(event)
        self.ctx.preview({**message, "value": self._value.render(event)})
        self.ctx.emit("done", event)

    def _new_call(self, events: list[Event]) -> _Call:
        from flowkit_units.kafka.producer import Batch

        messages: dict[int, Event] = {}
        rejected: dict[int, Exception] = {}
        for index, event in enumerate(events):
            try:
                messages[index] = self._message(event)
            except Exception as error:
                rejected[index] = error
        return _Call(events, rejected, Batch(messages))

    def _new_producer(self) -> Any:
        from confluent_kafka import Producer

        timeout_ms = round((self.seconds_per_attempt() or 0) * _SHARE_OF_TIMEOUT * 1000)
        defaults = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key lands where Java's producer would put it
            "message.timeout.ms": timeout_ms,
            "linger.ms": min(_LINGER_MS, timeout_ms // 2 or _LINGER_MS),
        }
        return self.connect(Producer, defaults, self._log)

    def _message(self, event: Event) -> Event:
        topic, value = to_text(self._topic.render(event)), self._value.render(event)
        if not TOPIC.fullmatch(topic):
            raise ValueError(f'"{topic[:250]}" {TOPIC_RULE}')
        if value is not None:
            value = to_json(value) if self.format == "json" else to_text(value).encode()
        message = {"topic": topic, "value": value}
        if isinstance(self.key, list | tuple):
            message["key"] = to_text([event[field] for field in self.key])
        elif self.key and event[self.key] is not None:
            message["key"] = to_text(event[self.key])
        if self.headers:
            rendered = self._headers.render(event).items()
            message["headers"] = {
                name: None if each is None else to_text(each) for name, each in rendered
            }
        return message

    def _failure(self, error: Any) -> CallError:
        from confluent_kafka import KafkaError

        from flowkit_units.kafka.producer import is_transient

        if error.code() == KafkaError._FATAL:
            self._producer = None
        if is_transient(error):
            cause = f" ({self._log.latest})" if self._log.latest else ""
            return CallError(f"Kafka did not acknowledge the message: {error.str()}{cause}")
        return CallError(f"Kafka refused the message: {error.str()}", permanent=True)
