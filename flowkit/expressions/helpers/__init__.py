"""The functions that an expression may call. None has a side effect.

The translator treats four parameter names specially: `pattern` must be a constant and arrives
compiled, a constant `zone` is checked at load, `home` receives the default zone, and `now` the
flow's time if a format has no year.
"""

from collections.abc import Callable
from typing import Any

from flowkit.expressions.helpers import formats, lists, numbers, text, times
from flowkit.values import duration, to_text

HELPERS: dict[str, Callable[..., Any]] = {
    "str": to_text,
    "format": formats.format_value,
    "join": text.join,
    "matches": text.matches,
    "extract": text.extract,
    "extract_all": text.extract_all,
    "substitute": text.substitute,
    "from_json": text.parse_json,
    "to_json": text.json_text,
    "url_encode": text.url_encode,
    "url_decode": text.url_decode,
    "base64_encode": text.base64_encode,
    "base64_decode": text.base64_decode,
    "sha256": text.sha256,
    "number": numbers.number,
    "int": numbers.to_int,
    "float": numbers.to_float,
    "decimal": numbers.to_decimal,
    "bool": numbers.to_bool,
    "abs": numbers.absolute,
    "round": numbers.rounded,
    "floor": numbers.floor,
    "ceil": numbers.ceil,
    "sqrt": numbers.sqrt,
    "log": numbers.log,
    "len": len,
    "any": any,
    "all": all,
    "min": lists.least,
    "max": lists.greatest,
    "sum": lists.total,
    "mean": lists.mean,
    "sorted": lists.in_order,
    "reversed": lists.backwards,
    "unique": lists.unique,
    "list": lists.to_list,
    "range": lists.counting,
    "zip": lists.zipped,
    "enumerate": lists.numbered,
    "coalesce": lists.coalesce,
    "type_of": lists.type_of,
    "duration": duration,
    "instant": times.read_instant,
    "epoch_ms": times.epoch_ms,
    "epoch_seconds": times.epoch_seconds,
    "in_zone": times.in_zone,
    "format_time": times.format_time,
    "floor_time": times.floor_time,
    "start_of_day": times.start_of_day,
    "start_of_week": times.start_of_week,
    "start_of_month": times.start_of_month,
    "start_of_year": times.start_of_year,
    "add_days": times.add_days,
    "add_months": times.add_months,
}
