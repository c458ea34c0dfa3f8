from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

from flowkit import (
    Call,
    CallError,
    Duration,
    Event,
    FieldName,
    Templated,
    TemplatedText,
    to_json,
    to_text,
)
from flowkit_units.kafka.client import TOPIC, TOPIC_RULE, ClientLog, KafkaClient
from flowkit_units.threads import Threads

_RESERVED = dict.fromkeys(
    ("acks", "request.required.acks", "transactional.id", "delivery.report.only.error"),
    "KafkaSink waits for every replica to acknowledge each message.",
)
_SHARE_OF_TIMEOUT = 0.8
"""The client gives up first, so that a failed attempt leaves no message on its way."""


class KafkaSink(KafkaClient, Call):
    """Write each event to a Kafka topic. It leaves by `done` once the brokers have acknowledged."""

    topic: TemplatedText
    """The topic to write to."""
    key: list[FieldName] | FieldName | None = None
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

    def problems(self) -> Iterable[tuple[str, str]]:
        yield from self.config_problems(_RESERVED)
        if "{" not in self.topic and not TOPIC.fullmatch(self.topic):
            yield "topic", f'"{self.topic}" {TOPIC_RULE}.'

    def open(self) -> None:
        self._topic = self.ctx.template(self.topic)
        self._value = self.ctx.template(self.value)
        self._headers = self.ctx.template(self.headers)
        self._producer: Any = None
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
        messages: dict[int, Event] = {}
        rejected: dict[int, Exception] = {}
        for index, event in enumerate(events):
            try:
                messages[index] = self._message(event)
            except Exception as error:
                rejected[index] = error
        if self._producer is None:
            self._producer = self._new_producer()
        errors = await self._threads.run(_produce, self._producer, messages)
        self.report(self._log)
        failures = {index: self._failure(error) for index, error in errors.items()}
        passing = next((each for each in failures.values() if not each.permanent), None)
        if passing and self.retry.max_retries:
            raise passing
        return rejected | failures

    def rehearse(self, event: Event) -> None:
        message = self._message(event)
        self.ctx.preview({**message, "value": self._value.render(event)})
        self.ctx.emit("done", event)

    def _new_producer(self) -> Any:
        from confluent_kafka import Producer

        seconds = self.seconds_per_attempt() or 0
        defaults = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key lands where Java's producer would put it
            "message.timeout.ms": round(seconds * _SHARE_OF_TIMEOUT * 1000),
        }
        return self.connect(Producer, defaults, self._log)

    def _message(self, event: Event) -> Event:
        topic, value = to_text(self._topic.render(event)), self._value.render(event)
        if not TOPIC.fullmatch(topic):
            raise ValueError(f'"{topic[:250]}" {TOPIC_RULE}')
        if value is not None:
            value = to_json(value) if self.format == "json" else to_text(value).encode()
        message = {"topic": topic, "value": value}
        if isinstance(self.key, list):
            message["key"] = to_text([event[field] for field in self.key])
        elif self.key and event[self.key] is not None:
            message["key"] = to_text(event[self.key])
        if self.headers:
            rendered = self._headers.render(event).items()
            message["headers"] = {name: to_text(each) for name, each in rendered}
        return message

    def _failure(self, error: Any) -> CallError:
        from confluent_kafka import KafkaError

        broken = error.fatal() or error.code() == KafkaError._FATAL
        if broken:
            self._producer = None
        passing = (KafkaError._MSG_TIMED_OUT, KafkaError._QUEUE_FULL, KafkaError._PURGE_QUEUE)
        if broken or error.retriable() or error.code() in passing:
            cause = f" ({self._log.latest})" if self._log.latest else ""
            return CallError(f"Kafka did not acknowledge the message: {error.str()}{cause}")
        return CallError(f"Kafka refused the message: {error.str()}", permanent=True)


def _produce(producer: Any, messages: dict[int, Event]) -> dict[int, Any]:
    """Block until each message is acknowledged or has failed, and return the KafkaErrors."""
    from confluent_kafka import KafkaError, KafkaException

    outcomes: dict[int, Any] = {}

    def settle(index: int, error: Any, _message: Any = None) -> None:
        outcomes[index] = error

    for index, message in messages.items():
        try:
            producer.produce(**message, on_delivery=partial(settle, index))
        except KafkaException as error:
            settle(index, error.args[0])
        except BufferError:
            settle(index, KafkaError(KafkaError._QUEUE_FULL))
        except UnicodeError as error:
            settle(index, KafkaError(KafkaError._INVALID_ARG, str(error)))
    while len(outcomes) < len(messages):
        producer.flush(0.1)
    return {index: error for index, error in outcomes.items() if error}
