"""What KafkaSource and KafkaSink have in common: the settings of a client, and its log."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from flowkit import Event, RunError, Unit
from flowkit_units.lists import listed

TOPIC = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")
TOPIC_RULE = 'is not a topic: use up to 249 letters, digits, ".", "_" and "-"'

_SYSLOG_WARNING = 4
_SECONDS_BETWEEN_REPEATS = 60


class KafkaClient(Unit):
    brokers: list[str] | str
    """Brokers to start from, each as `host:port`."""
    config: dict[str, str | int | float | bool] = {}
    """More librdkafka properties, such as `security.protocol` and `sasl.password`."""

    def requires(self) -> Mapping[str, str]:
        return {"confluent_kafka": "kafka"}

    def config_problems(self, reserved: Mapping[str, str]) -> Iterable[tuple[str, str]]:
        """`reserved` says, for each property that the unit sets itself, what to do instead."""
        if not self.brokers:
            yield "brokers", 'names none. Write one such as "localhost:9092".'
        for name, advice in {"bootstrap.servers": 'Use "brokers".', **reserved}.items():
            if name in self.config:
                yield "config", f'"{name}" cannot be set here. {advice}'

    def connect(self, make: Callable[[Event], Any], defaults: Event, log: "ClientLog") -> Any:
        from confluent_kafka import KafkaException

        brokers = ",".join(listed(self.brokers))
        common = {"client.id": "flowkit", "log_level": _SYSLOG_WARNING, "logger": log}
        try:
            return make({"bootstrap.servers": brokers, **common, **defaults, **self.config})
        except KafkaException as error:
            raise RunError(f"{self.ctx.name}.config: {error.args[0].str()}") from None

    def report(self, log: "ClientLog") -> None:
        while log.lines:
            self.ctx.log(log.lines.popleft(), logging.WARNING)


class ClientLog:
    """Gathers warnings on a client's thread, where librdkafka takes it for a Logger."""

    def __init__(self) -> None:
        self.lines: deque[str] = deque(maxlen=20)
        self.latest = ""
        self._said: set[str] = set()
        self._forget_at = 0.0

    def log(self, _level: int, _format: str, _facility: str, _client: str, text: str) -> None:
        self.note(text.partition("]: ")[2] or text)

    def note(self, text: str) -> None:
        """During an outage the same warning comes many times a second."""
        self.latest = text
        if (now := time.monotonic()) >= self._forget_at:
            self._said, self._forget_at = set(), now + _SECONDS_BETWEEN_REPEATS
        if (gist := re.sub(r"\d+", "", text)) not in self._said:
            self._said.add(gist)
            self.lines.append(text)
