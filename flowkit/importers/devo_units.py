"""The counterpart of each type of Devo unit."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from flowkit.importers import devo_calls
from flowkit.importers.devo_conf import Conf, Settings, is_switched_on, short_type, typed
from flowkit.importers.quoting import text_literal, without_templates
from flowkit.values import quoted, to_text

_EACH_PERIOD = 'A Scheduler with "previous_field", linked to a DevoQuery,'
_NEAREST = {
    "DevoManagedQuery": _EACH_PERIOD,
    "DevoSource": _EACH_PERIOD,
    "KafkaSink": "A KafkaSink",
    "KafkaSource": "A KafkaSource",
    "SlackSink": "An Http that posts to a Slack webhook",
}
_SEEN_IN_AN_EXPORT = {"Scheduler", "Map", "Repeater", "DevoSink", "DevoFullQuery"}


class _Field(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    name: str
    type: str = ""
    expression: str | None = None
    value: str | int | float | bool | None = None
    as_expression: bool = False
    overwrite: bool = True


class _Fields(msgspec.Struct, forbid_unknown_fields=True):
    fields: list[_Field] = []


class _Strings(msgspec.Struct, forbid_unknown_fields=True):
    strings: list[str] = []


class _Case(msgspec.Struct, forbid_unknown_fields=True):
    when: str
    to: str


class _List(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    array: bool = False
    type: str = ""


def translated(unit_type: str, conf: Conf) -> Settings:
    kind = unit_type.rpartition(".")[2]
    if kind not in COUNTERPARTS:
        advice = f"{_NEAREST[kind]} is the nearest." if kind in _NEAREST else "A Job can stand in."
        conf.unfinished.append(f"Devo's {unit_type} cannot be carried over. {advice}")
        return {"type": unit_type, "original": conf.unread()}
    if kind not in _SEEN_IN_AN_EXPORT:
        conf.flow.note(f"Check each {kind}: Devo does not publish how its settings are saved.")
    unit: Settings = {"type": COUNTERPARTS[kind].type, **COUNTERPARTS[kind].settings(conf)}
    conf.take("language", str, "")
    for key, value in conf.unread().items():
        if is_switched_on(value):
            conf.unfinished.append(f"the setting {quoted(key)} cannot be carried over.")
            unit.setdefault("original", {})[key] = value
        else:
            conf.note(f"the setting {quoted(key)}, which is {to_text(value)}, is left out.")
    return unit


def _ticks(conf: Conf) -> Settings:
    settings: Settings = {"timezone": conf.take("time[zZ]one", str, "") or conf.timezone}
    if (autostart := conf.take("auto[sS]tart", bool, None)) is not None:
        settings["autostart"] = autostart
    settings["time_field"] = conf.take("timeField(Name)?", str, "")
    settings["counter_field"] = conf.take("counterField(Name)?", str, "")
    for bound in ("start", "end"):
        if name := conf.take(f"{bound}(Time|Date)?Field(Name)?", str, ""):
            settings[f"{bound}_field"] = name
    conf.flow.note('Schedules catch up on ticks missed while the flow was down: see "catch_up".')
    return settings


def _scheduler(conf: Conf) -> Settings:
    cron = conf.need("expression", str, "a cron expression")
    return {"cron": cron, "dialect": "quartz", **_ticks(conf)}


def _generator(conf: Conf) -> Settings:
    period = conf.need("period|timePeriod|millis", int | str, "a period in milliseconds")
    return {"every": f"{period}ms", **_ticks(conf)}


def _fields(conf: Conf, pattern: str) -> list[_Field]:
    found: _Fields | list[_Field] = conf.take(pattern, _Fields | list[_Field], [])
    return found.fields if isinstance(found, _Fields) else found


def _tick(conf: Conf) -> Settings:
    conf.flow.note("A Tick fires when the run begins, where Devo's waits for a click.")
    return {
        "fields": {
            each.name: _tick_value(conf, each) for each in _fields(conf, "fields|expressions")
        }
    }


def _tick_value(conf: Conf, each: _Field) -> Any:
    if each.expression is not None or each.as_expression:
        return f"{{{{ {conf.expression(each.expression or str(each.value), each.type)} }}}}"
    if not isinstance(each.value, str):
        return each.value
    if short_type(each.type) == "date":
        return f"{{{{ instant({each.value!r}) }}}}"
    try:
        value = each.value if "#{" in each.value else typed(each.value, each.type)
    except ValueError as error:
        conf.unfinished.append(f"{error}.")
        return each.value
    return without_templates(value) if isinstance(value, str) else value


def _map(conf: Conf) -> Settings:
    assignments: dict[str, str] = {}
    for each in _fields(conf, "expressions"):
        if each.name in assignments:
            reason = f"{quoted(each.name)} is set again, to {quoted(each.expression or '')}."
            conf.unfinished.append(f"{reason} Do that in a second Map.")
            continue
        value = conf.expression(each.expression or "", each.type)
        assignments[each.name] = (
            value if each.overwrite else f"get({text_literal(each.name)}, {value})"
        )
    removed = conf.take("fieldsToRemove", _Strings, _Strings()).strings
    return {"set": assignments} | ({"remove": removed} if removed else {})


def _filter(conf: Conf) -> Settings:
    predicate = conf.need("predicate|expression", str, "a predicate")
    return {"when": predicate and conf.expression(predicate)}


def _repeater(conf: Conf) -> Settings:
    times = conf.need("times", int | str, "how many times to repeat")
    if isinstance(times, str) and re.fullmatch("[0-9]{1,18}", times):
        times = int(times)
    return {"times": times, "counter_field": conf.take("count(er)?FieldName", str, "") or None}


def _switch(conf: Conf) -> Settings:
    found = conf.need("cases", list[_Case] | dict[str, list[_Case]], "any cases") or []
    cases: dict[str, str] = {}
    for case in chain(*found.values()) if isinstance(found, dict) else found:
        if case.to in cases:
            conf.unfinished.append(f"{quoted(case.when)} is a second case for {quoted(case.to)}.")
        cases.setdefault(case.to, conf.expression(case.when))
    return {"cases": cases}


def _delayer(conf: Conf) -> Settings:
    delay = str(conf.need("delay|delayExpression", int | str, "a delay in milliseconds") or 0)
    if re.fullmatch(r"[0-9]+|#\{\w+\}", delay):
        return {"by": f"{delay}ms"}
    return {"by": f"{{{{ duration('1ms') * ({conf.expression(delay)}) }}}}"}


def _detacher(conf: Conf) -> Settings:
    found = conf.need("fields", list[_List] | dict[str, list[_List]], "a field with a list") or []
    names = [each.name for each in (chain(*found.values()) if isinstance(found, dict) else found)]
    if len(names) > 1:
        conf.unfinished.append(f"a Split takes one list. Zip {', '.join(names)} in a Map first.")
    return dict.fromkeys(("field", "into"), names[0]) if names else {}


def _json_parser(conf: Conf) -> Settings:
    source = conf.need("(input|in|source)Field(Name)?", str, "the field to parse")
    target = conf.need("(output|out|target)Field(Name)?", str, "the field for the result")
    return {"field": source, "format": "json", "into": target}


def _reducer(conf: Conf) -> Settings:
    name = conf.need("field(Name)?", str, "the field for the running value") or "value"
    java_type = conf.take("(field)?[tT]ype", str, "")
    initial = conf.need("init(ial)?(Value|Expression)?", str | int | float, "a first value")
    update = conf.need("(reduce)?[eE]xpression", str, "an expression") or "null"
    settings: Settings = {
        "initial": {name: f"{{{{ {conf.expression(str(initial), java_type)} }}}}"},
        "update": {
            name: conf.expression(re.sub(r"\b__acc__\b", lambda _: name, update), java_type)
        },
    }
    conf.unfinished.append("compare these settings with those in Devo: their meaning is inferred.")
    key = conf.take("key(Field)?(Name)?", str, "")
    return settings | ({"key": key} if key else {})


def _lookup(conf: Conf) -> Settings:
    conf.unfinished.append('set "key" to the key fields, which rows and events must name alike.')
    return {}


class Counterpart(NamedTuple):
    type: str
    settings: Callable[[Conf], Settings]
    ports: dict[str, str]
    """Devo's ports, each with flowkit's."""


def _ports(inputs: str, outputs: str, **renamed: str) -> dict[str, str]:
    ports = {f"in-{name}": name for name in inputs.split()}
    ports |= {f"out-{name}": name for name in (*outputs.split(), "error")}
    return ports | {f"out-{theirs}": ours for theirs, ours in renamed.items()}


COUNTERPARTS = {
    "Scheduler": Counterpart("Scheduler", _scheduler, _ports("do stop", "out")),
    "Generator": Counterpart("Generator", _generator, _ports("do stop", "out")),
    "Tick": Counterpart("Tick", _tick, _ports("in", "out")),
    "Map": Counterpart("Map", _map, _ports("in", "out")),
    "Filter": Counterpart("Filter", _filter, _ports("in", "out discarded")),
    "Repeater": Counterpart("Repeater", _repeater, _ports("in", "out")),
    "Switch": Counterpart("Switch", _switch, _ports("in", "default")),
    "Delayer": Counterpart("Delay", _delayer, _ports("in", "out")),
    "Detacher": Counterpart("Split", _detacher, _ports("in", "out", malformed="error")),
    "JsonParser": Counterpart("Parse", _json_parser, _ports("in", "out")),
    "Reducer": Counterpart("Reducer", _reducer, _ports("in get reset", "out current")),
    "Lookup": Counterpart(
        "Lookup", _lookup, _ports("in update", "out", discarded="missing") | {"in-delete": "remove"}
    ),
    "DevoSink": Counterpart("DevoSink", devo_calls.sink, _ports("in", "done")),
    "DevoFullQuery": Counterpart("DevoQuery", devo_calls.query, _ports("in", "end", data="out")),
    "HttpCall": Counterpart("Http", devo_calls.http, _ports("in", "out")),
    "EmailSink": Counterpart("EmailSink", devo_calls.email, _ports("in", "done")),
}
