"""librdkafka's mock cluster: a Kafka broker on loopback that other processes can use too.

confluent-kafka has no Python interface for it, so it is reached through the library's C functions.
"""

import ctypes
import json
import socket
import struct
import threading
import time
from contextlib import contextmanager
from ctypes import c_char_p, c_void_p

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition, cimpl

QUICK_GROUP = {
    "session.timeout.ms": 3000,
    "heartbeat.interval.ms": 200,
    "max.poll.interval.ms": 15_000,
}
"""Consumer properties under which the mock rebalances soon.

It makes a joining member wait for all but a second of its session. If it is itself held up for
that second, it drops the member without an answer, and the last property has that one ask again.
"""

_library = ctypes.CDLL(cimpl.__file__)


def _call(name, *arguments, returns=ctypes.c_int):
    function = getattr(_library, f"rd_kafka_{name}")
    function.restype = returns
    return function(*arguments)


@contextmanager
def unless_the_mock_froze():
    """For a test that needs every member to stay in the group, which the mock cannot promise."""
    ended, gaps = threading.Event(), [0]

    def watch():
        while not ended.is_set():
            began = time.monotonic()
            ended.wait(0.05)
            gaps.append(time.monotonic() - began)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except AssertionError:
        if max(gaps) > 0.8:
            pytest.xfail(f"the process stood still for {max(gaps):.1f} s")
        raise
    finally:
        ended.set()


class KafkaBroker:
    """Use it in a `with` block. It keeps about 5 MB for each partition."""

    def __enter__(self):
        config = c_void_p(_call("conf_new", returns=c_void_p))
        _call("conf_set", config, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._owner = c_void_p(_call("new", 0, config, None, ctypes.c_size_t(0), returns=c_void_p))
        self._cluster = c_void_p(_call("mock_cluster_new", self._owner, 1, returns=c_void_p))
        self.address = _call("mock_cluster_bootstraps", self._cluster, returns=c_char_p).decode()
        _call("mock_group_initial_rebalance_delay_ms", self._cluster, 0)
        self._client = {"bootstrap.servers": self.address, "log_level": 0}
        self._partitions = {}
        return self

    def __exit__(self, *_):
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._owner)

    def create(self, topic, partitions=1):
        assert _call("mock_topic_create", self._cluster, topic.encode(), partitions, 1) == 0
        self._partitions[topic] = partitions

    def set_down(self):
        _call("mock_broker_set_down", self._cluster, 1)

    def set_up(self):
        _call("mock_broker_set_up", self._cluster, 1)

    def refuse_writes(self, *codes):
        """The next Produce requests are answered with these errors. 0 lets one through."""
        errors = (ctypes.c_int * len(codes))(*codes)
        produce, count = ctypes.c_int16(0), ctypes.c_size_t(len(codes))
        _call("mock_push_request_errors_array", self._cluster, produce, count, errors)

    def set_leaderless(self, topic):
        """Makes the first partition of a topic unreachable."""
        _call("mock_partition_set_leader", self._cluster, topic.encode(), 0, -1)

    def write(self, topic, values, **options):
        """Dicts are written as JSON. `options` are those of `Producer.produce`."""
        producer = Producer({**self._client, "batch.num.messages": 500})
        for value in values:
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(topic, data, **options)
        assert producer.flush(60) == 0

    def write_damaged(self, topic):
        """Appends a record batch that claims to be gzip and is not. No client would send one."""
        header = struct.pack(">ibIhiqqqhii", 0, 2, 0, 1, 0, 0, 0, -1, -1, -1, 1)
        batch = struct.pack(">qi", 0, len(header) + 8) + header + b"not gzip"
        request = struct.pack(">hhihhhiih", 0, 3, 1, -1, -1, 1, 1000, 1, len(topic))  # Produce v3
        request += topic.encode() + struct.pack(">iii", 1, 0, len(batch)) + batch
        host, _, port = self.address.partition(":")
        with socket.create_connection((host, int(port)), 60) as connection:
            connection.sendall(struct.pack(">i", len(request)) + request)
            assert connection.recv(100)

    def messages(self, topic):
        """All that the topic holds now."""
        consumer = self._consumer("reader")
        consumer.assign(self._handles(topic, 0))
        found, unfinished = [], set(range(self._partitions[topic]))
        while unfinished:
            message = consumer.poll(60)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF
                unfinished.discard(message.partition())
            else:
                found.append(message)
        consumer.close()
        return found

    def events(self, topic):
        return [json.loads(message.value()) for message in self.messages(topic)]

    def committed(self, group, topic):
        """How many of the topic's messages the group has committed."""
        consumer = self._consumer(group)
        offsets = consumer.committed(self._handles(topic), 60)
        consumer.close()
        return sum(max(0, each.offset) for each in offsets)

    def _consumer(self, group):
        options = {"group.id": group, "enable.partition.eof": True, "enable.auto.commit": False}
        return Consumer({**self._client, **options, "fetch.wait.max.ms": 10})

    def _handles(self, topic, *offset):
        return [TopicPartition(topic, n, *offset) for n in range(self._partitions[topic])]
