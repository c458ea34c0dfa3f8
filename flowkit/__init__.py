"""Time-driven dataflows: cron-timed events, exact catch-up, and no lost failures."""

import importlib
import sys

# Each name is imported on first use, so that a schedule does without the engine, and the command
# can see to Ctrl-C before anything slow. That goes for `typing` too.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowkit.cron import Schedule
    from flowkit.engine.mode import Result
    from flowkit.expressions import Expression, Parameters, Template, function_in, function_name
    from flowkit.flow import Flow
    from flowkit.model.batches import StoredBatch, WritesOnce
    from flowkit.model.call import Call, CallError, Retry
    from flowkit.model.context import Context, Downstream
    from flowkit.model.kinds import (
        Aggregation,
        Duration,
        Expr,
        FieldName,
        FieldNames,
        FunctionRef,
        Instant,
        Loaded,
        MakesFields,
        Templated,
        TemplatedText,
        Zone,
    )
    from flowkit.model.limits import Limits, Positive
    from flowkit.model.lines import DecodedLines, Lines
    from flowkit.model.outputs import Gap, OutputLog, ScreensBatches, Stretch, Summarises
    from flowkit.model.overrides import read_vars
    from flowkit.model.protocols import (
        Appends,
        AwaitsTicks,
        BeginsCauses,
        Claim,
        Edit,
        Publishes,
        Scheduled,
        Shard,
        SharesTable,
        Stateful,
        TakesEncoded,
        VersionedInput,
    )
    from flowkit.model.recovery import GuardsRecovery, Letter, Redo, RedoneTick, TimeRange
    from flowkit.model.registry import unit_class
    from flowkit.model.state import (
        EARLIEST,
        LATEST,
        Cause,
        DelayQueue,
        Key,
        Queue,
        StoredTable,
        Table,
        Watermark,
        to_key,
    )
    from flowkit.model.step import Assign, Divert, Feed, Keep, Operation, Remove, Step, TimeField
    from flowkit.model.topics import topic_problems
    from flowkit.model.unit import Unit
    from flowkit.model.wiring import Handle
    from flowkit.ops.connection import Connection, connect
    from flowkit.store.address import DatabaseUrl
    from flowkit.values import (
        Columns,
        Event,
        FlowError,
        Headers,
        OutputClosed,
        Pattern,
        Problem,
        Refused,
        RunError,
        Values,
        check_fits,
        check_storable,
        columns_of,
        copied,
        describe_error,
        did_you_mean,
        duration,
        events_of,
        exact_sum,
        from_json,
        in_words,
        instant,
        order_key,
        pack,
        stated_instant,
        to_datetime,
        to_json,
        to_json_lines,
        to_micros,
        to_text,
        unpack,
        zone,
    )
else:
    _MODULES_LIGHTEST_FIRST = (
        *("values", "cron", "expressions"),
        *("model.limits", "model.kinds", "model.lines", "model.state"),
        *("model.protocols", "model.recovery", "model.outputs", "model.context", "model.step"),
        *("model.unit", "model.batches", "model.call", "model.registry", "model.topics"),
        *("model.overrides", "store.address", "engine.mode", "ops.connection", "flow"),
    )

    def __getattr__(name: str) -> object:
        paths = [f"flowkit.{path}" for path in _MODULES_LIGHTEST_FIRST if name in __all__]
        for path in sorted(paths, key=lambda path: path not in sys.modules):
            if hasattr(module := importlib.import_module(path), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "EARLIEST",
    "LATEST",
    "Aggregation",
    "Appends",
    "Assign",
    "AwaitsTicks",
    "BeginsCauses",
    "Call",
    "CallError",
    "Cause",
    "Claim",
    "Columns",
    "Connection",
    "Context",
    "DatabaseUrl",
    "DecodedLines",
    "DelayQueue",
    "Divert",
    "Downstream",
    "Duration",
    "Edit",
    "Event",
    "Expr",
    "Expression",
    "Feed",
    "FieldName",
    "FieldNames",
    "Flow",
    "FlowError",
    "FunctionRef",
    "Gap",
    "GuardsRecovery",
    "Handle",
    "Headers",
    "Instant",
    "Keep",
    "Key",
    "Letter",
    "Limits",
    "Lines",
    "Loaded",
    "MakesFields",
    "Operation",
    "OutputClosed",
    "OutputLog",
    "Parameters",
    "Pattern",
    "Positive",
    "Problem",
    "Publishes",
    "Queue",
    "Redo",
    "RedoneTick",
    "Refused",
    "Remove",
    "Result",
    "Retry",
    "RunError",
    "Schedule",
    "Scheduled",
    "ScreensBatches",
    "Shard",
    "SharesTable",
    "Stateful",
    "Step",
    "StoredBatch",
    "StoredTable",
    "Stretch",
    "Summarises",
    "Table",
    "TakesEncoded",
    "Template",
    "Templated",
    "TemplatedText",
    "TimeField",
    "TimeRange",
    "Unit",
    "Values",
    "VersionedInput",
    "Watermark",
    "WritesOnce",
    "Zone",
    "check_fits",
    "check_storable",
    "columns_of",
    "connect",
    "copied",
    "describe_error",
    "did_you_mean",
    "duration",
    "events_of",
    "exact_sum",
    "from_json",
    "function_in",
    "function_name",
    "in_words",
    "instant",
    "order_key",
    "pack",
    "read_vars",
    "stated_instant",
    "to_datetime",
    "to_json",
    "to_json_lines",
    "to_key",
    "to_micros",
    "to_text",
    "topic_problems",
    "unit_class",
    "unpack",
    "zone",
]
