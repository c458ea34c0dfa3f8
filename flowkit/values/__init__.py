"""What an event may hold, and how those values are read, written and stored."""

from flowkit.values.codec import (
    check_fits,
    check_storable,
    made_storable,
    pack,
    pack_struct,
    unpack,
)
from flowkit.values.columns import Columns, EventList, Values, columns_of, events_of
from flowkit.values.comparisons import exact_sum, order_key
from flowkit.values.copies import IMMUTABLE, copied
from flowkit.values.durations import duration, duration_text, in_words
from flowkit.values.headers import Headers
from flowkit.values.instants import fixed, instant, to_datetime, to_micros
from flowkit.values.json_numbers import LineDecoder, read_fraction
from flowkit.values.json_text import MAX_DEPTH, Event, from_json, to_json, to_json_lines, to_text
from flowkit.values.models import model_reader
from flowkit.values.naive import stated_instant
from flowkit.values.patterns import Pattern
from flowkit.values.problems import (
    FlowError,
    OutputClosed,
    Problem,
    Refused,
    RunError,
    describe_error,
    did_you_mean,
    quoted,
)
from flowkit.values.zones import zone, zone_name

__all__ = [
    "IMMUTABLE",
    "MAX_DEPTH",
    "Columns",
    "Event",
    "EventList",
    "FlowError",
    "Headers",
    "LineDecoder",
    "OutputClosed",
    "Pattern",
    "Problem",
    "Refused",
    "RunError",
    "Values",
    "check_fits",
    "check_storable",
    "columns_of",
    "copied",
    "describe_error",
    "did_you_mean",
    "duration",
    "duration_text",
    "events_of",
    "exact_sum",
    "fixed",
    "from_json",
    "in_words",
    "instant",
    "made_storable",
    "model_reader",
    "order_key",
    "pack",
    "pack_struct",
    "quoted",
    "read_fraction",
    "stated_instant",
    "to_datetime",
    "to_json",
    "to_json_lines",
    "to_micros",
    "to_text",
    "unpack",
    "zone",
    "zone_name",
]
