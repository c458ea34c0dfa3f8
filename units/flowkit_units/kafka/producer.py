"""Sends a batch of messages, so that one which Kafka refuses does not fail the others."""

import time
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from flowkit import Event

_SECONDS_PER_FLUSH = 0.1
_NOT_SENT = KafkaError(KafkaError._MSG_TIMED_OUT)
"""A message's error until its turn comes, which the deadline may prevent."""
_REFUSALS_OF_A_RECORD_BATCH = (
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_TIMESTAMP,
    KafkaError._INVALID_DIFFERENT_RECORD,
)
"""A broker refuses a whole record batch with these, for its size or for one message in it."""
_TRANSIENT = (
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._PURGE_QUEUE,
    KafkaError._PURGE_INFLIGHT,
    KafkaError._FATAL,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
)


def is_transient(error: Any) -> bool:
    return bool(error.code() in _TRANSIENT or error.retriable())


class Batch:
    """The messages of one call, through all of its attempts."""

    def __init__(self, messages: dict[int, Event]) -> None:
        self.errors: dict[int, Any] = {}
        """By index, the KafkaError of each message that the brokers have not acknowledged."""
        self.attempts = 0
        self._messages = messages

    def send(self, producer: Any, deadline: float) -> None:
        """Block until each message that is worth sending has been acknowledged or has failed."""
        self.attempts += 1
        if self.attempts == 1:
            indexes = list(self._messages)
        else:
            failed = {index for index, error in self.errors.copy().items() if is_transient(error)}
            indexes = self._with_later_of_their_keys(failed, list(self._messages))
        self.errors |= dict.fromkeys(indexes, _NOT_SENT)
        self._send_in_halves(producer, indexes, deadline)

    def _send_in_halves(self, producer: Any, indexes: list[int], deadline: float) -> None:
        """Send what a broker refuses again in two halves, until only the culprits are left."""
        refused = self._send_once(producer, indexes)
        if refused and len(indexes) > 1:
            again = self._with_later_of_their_keys(refused, indexes)
            self.errors |= {index: _NOT_SENT for index in again if index not in refused}
            middle = len(again) // 2
            for half in (again[:middle], again[middle:]):
                if half and time.monotonic() < deadline:
                    self._send_in_halves(producer, half, deadline)

    def _with_later_of_their_keys(self, failed: set[int], among: list[int]) -> list[int]:
        """Repeat what has overtaken a failed message, so that each key ends on its newest value."""
        keys, indexes = set(), []
        for index in among:
            message = self._messages[index]
            key = message["topic"], message.get("key")
            if index in failed or (key in keys and index not in self.errors):
                indexes.append(index)
                if "key" in message:
                    keys.add(key)
        return indexes

    def _send_once(self, producer: Any, indexes: list[int]) -> set[int]:
        """Return the messages that were refused along with their record batch."""
        reports: dict[int, Any] = {}
        unqueued: dict[int, Any] = {}

        def report(index: int, error: Any, _message: Any) -> None:
            reports[index] = error

        try:
            for index in indexes:
                if error := _enqueue(producer, self._messages[index], partial(report, index)):
                    unqueued[index] = error
            while len(reports) + len(unqueued) < len(indexes):
                producer.flush(_SECONDS_PER_FLUSH)
        except KafkaException as fatal:
            broken = KafkaError(KafkaError._FATAL, fatal.args[0].str())
            unqueued = {index: broken for index in indexes if reports.get(index, broken)}
            reports = {index: None for index in indexes if index not in unqueued}
        for index, error in (reports | unqueued).items():
            if error:
                self.errors[index] = error
            else:
                self.errors.pop(index, None)
        return {
            i
            for i, error in reports.items()
            if error and error.code() in _REFUSALS_OF_A_RECORD_BATCH
        }


def _enqueue(producer: Any, message: Event, on_delivery: Any) -> Any:
    """Return the KafkaError if the client itself refuses the message."""
    while True:
        try:
            producer.produce(**message, on_delivery=on_delivery)
        except KafkaException as error:
            return error.args[0]
        except UnicodeError as error:
            return KafkaError(KafkaError._INVALID_ARG, str(error))
        except BufferError:
            if not len(producer):  # the message alone is larger than the client's queue
                return KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
            producer.flush(_SECONDS_PER_FLUSH)
        else:
            return None
