"""Moves what the built-in units stored in format version 1 into today's tables and queues.

The engine calls this through the `flowkit.migrations` entry point, once for each unit of an old
run. It copies the tables that are left in `old` afterwards as they are.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from flowkit import Context, Unit, to_datetime
from flowkit_units.keys import restored

OldTables = dict[str, dict[str, Any]]


def from_version_1(unit: Unit, old: OldTables) -> None:
    for base in type(unit).__mro__:
        if base.__module__.startswith("flowkit_units.") and base.__name__ in _BY_CLASS:
            _BY_CLASS[base.__name__](unit, old)


def _keyed(unit: Unit, old: OldTables) -> None:
    entries = unit.ctx.table("entries", object)
    for key, value in _journals(old.pop("entries", {}))[0].items():
        entries.save(key, value)
    _watermark(old)


def _join(unit: Unit, old: OldTables) -> None:
    """An entry now ends with its event's cause, which these events lack."""
    for rows in old.get("entries", {}).values():
        for entry in rows[1] if len(rows) > 1 else ():
            entry.append(None)


def _window(unit: Unit, old: OldTables) -> None:
    has_panes = old.get("layout", {}).get("", {}).get("size")
    for number, cells in _journals(old.pop("cells", {})).items():
        table = unit.ctx.table(f"pane {number}" if has_panes else "cells", list)
        for key, cell in cells.items():
            table.save(key, cell)
    _watermark(old)


def _watermark(old: OldTables) -> None:
    """The engine now keeps the watermark, and sets its alarm from what the unit holds."""
    old.get("@timers", {}).pop("progress", None)
    if "watermark" in old:
        old["@watermark"] = old.pop("watermark")


def _journals(rows: dict[str, Any]) -> dict[int, dict[Hashable, Any]]:
    """A row named `journal/number` held `[keys, values]`, or `[keys]` that were removed."""
    journals: dict[int, dict[Hashable, Any]] = defaultdict(dict)
    for journal, number in sorted(tuple(map(int, name.split("/"))) for name in rows):
        keys, *values = rows[f"{journal}/{number}"]
        for place, key in enumerate(map(restored, keys)):
            if values:
                journals[journal][key] = values[0][place]
            else:
                journals[journal].pop(key, None)
    return journals


def _delay(unit: Any, old: OldTables) -> None:
    queue = unit.ctx.delay_queue("held", unit.release)
    events, moments, fired = (old.pop(name, {}) for name in ("held", "moments", "fired"))
    timers = old.get("@timers", {})
    for name in sorted(events, key=timers.__getitem__):
        note = [moments[name], fired.get(name, 0)] if name in moments else None
        key = None if name.startswith("#") else name
        queue.put(to_datetime(timers.pop(name)[0]), events[name], key, note)


def _ticker(unit: Unit, old: OldTables) -> None:
    from flowkit_units.time.series import Request

    queue = unit.ctx.queue("requests", Request, holds_events=False)
    for fields in _in_order(old.pop("orders", {})):
        queue.append(Request(**fields))


def _multiplier(unit: Unit, old: OldTables) -> None:
    from flowkit_units.shape.multiplier import Expansion

    queue, made = unit.ctx.queue("queue", Expansion), old.pop("position", {}).get("", 0)
    for count, event in _in_order(old.pop("queue", {})):
        queue.append(Expansion(event, count, made))
        made = 0


def _source(unit: Unit, old: OldTables) -> None:
    for request in _in_order(old.pop("requests", {})):
        unit.ctx.queue("requests", dict).append(request)


def _sink(unit: Unit, old: OldTables) -> None:
    old["@queues"] = {"closing": old.pop("closing", {})}
    _emit_after_commit(unit.ctx, old.get("owed", {}).get("delivery", {}).pop("receipts", {}))


def _publish(unit: Unit, old: OldTables) -> None:
    _emit_after_commit(unit.ctx, old.pop("owed", {}))


def _emit_after_commit(ctx: Context, events_by_port: dict[str, Any]) -> None:
    for port, events in events_by_port.items():
        ctx.emit_after_commit(port, events)


def _in_order(numbered: dict[str, Any]) -> list[Any]:
    return [numbered[key] for key in sorted(numbered, key=int)]


_BY_CLASS: dict[str, Callable[[Unit, OldTables], None]] = {
    **dict.fromkeys(("Expiring", "Reducer", "Lookup"), _keyed),
    "Join": _join,
    "Window": _window,
    "Delay": _delay,
    "Ticker": _ticker,
    "Multiplier": _multiplier,
    "Source": _source,
    "Sink": _sink,
    "Publish": _publish,
}
