"""The built-in units. Each is imported on first use, so a flow pays only for those it has."""

from typing import TYPE_CHECKING

from flowkit import unit_class

if TYPE_CHECKING:
    from flowkit_units.code.command import Command
    from flowkit_units.code.function import Function
    from flowkit_units.code.job import Job
    from flowkit_units.devo.query import DevoQuery
    from flowkit_units.devo.sink import DevoSink
    from flowkit_units.files.sink import Sink
    from flowkit_units.files.source import Source
    from flowkit_units.flows.publish import Publish
    from flowkit_units.flows.subscribe import Subscribe
    from flowkit_units.kafka.sink import KafkaSink
    from flowkit_units.kafka.source import KafkaSource
    from flowkit_units.keyed.dedupe import Dedupe
    from flowkit_units.keyed.join import Join
    from flowkit_units.keyed.lookup import Lookup
    from flowkit_units.keyed.reducer import Reducer
    from flowkit_units.network.email_sink import EmailSink
    from flowkit_units.network.http import Http
    from flowkit_units.network.webhook import Webhook
    from flowkit_units.shape.assertion import Assert
    from flowkit_units.shape.filter import Filter
    from flowkit_units.shape.map import Map
    from flowkit_units.shape.parse import Parse
    from flowkit_units.shape.repeater import Repeater
    from flowkit_units.shape.split import Split
    from flowkit_units.shape.switch import Switch
    from flowkit_units.sql.query import SqlQuery
    from flowkit_units.sql.sink import TableSink
    from flowkit_units.time.barrier import Barrier
    from flowkit_units.time.delay import Delay
    from flowkit_units.time.generator import Generator
    from flowkit_units.time.scheduler import Scheduler
    from flowkit_units.time.tick import Tick
    from flowkit_units.window.unit import Window

__all__ = [
    "Assert",
    "Barrier",
    "Command",
    "Dedupe",
    "Delay",
    "DevoQuery",
    "DevoSink",
    "EmailSink",
    "Filter",
    "Function",
    "Generator",
    "Http",
    "Job",
    "Join",
    "KafkaSink",
    "KafkaSource",
    "Lookup",
    "Map",
    "Parse",
    "Publish",
    "Reducer",
    "Repeater",
    "Scheduler",
    "Sink",
    "Source",
    "Split",
    "SqlQuery",
    "Subscribe",
    "Switch",
    "TableSink",
    "Tick",
    "Webhook",
    "Window",
]


if not TYPE_CHECKING:  # a type checker would take any name for a unit

    def __getattr__(name: str) -> type:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return unit_class(name)

    def __dir__() -> list[str]:
        return __all__
