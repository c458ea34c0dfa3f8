"""The counterparts of the Devo units that call out."""

import re

import msgspec

from flowkit.importers.builder import Names
from flowkit.importers.devo_conf import HOLE, Conf, Settings
from flowkit.importers.quoting import field
from flowkit.values import quoted

_QUERY_TOKEN = re.compile(
    r""""(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|`[^`]*+`?|//.*|\?"""
    rf"|(?<=[=<>])\s*+{HOLE.pattern}(?![\w.%])"
)
_REPLY = "http_reply"


class _Period(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    start_time: str = ""
    end_time: str = ""


class _Pair(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    value: str


def sink(conf: Conf) -> Settings:
    if conf.take("autoRefreshTableColumns", bool, False):
        conf.note("refreshing the table's columns is not carried over. Refresh them in Devo.")
    return {"table": conf.template(conf.need("table", str, "a table"))}


def query(conf: Conf) -> Settings:
    text = conf.need("query", str, "a query") or ""
    settings = _with_named_parameters(conf, text, conf.take("parameters", list[str], []))
    if HOLE.search(settings["query"]):
        conf.unfinished.append("only a value can come from the event. Write its %%{x} as :x.")
    if conf.take("killCurrentQueries", bool, False):
        conf.unfinished.append(
            '"killCurrentQueries" has no counterpart: each query runs to its end.'
        )
    period = conf.take("fromEvent", _Period, _Period())
    for setting, name in (("start", period.start_time), ("end", period.end_time)):
        if name:
            settings[setting] = f"{{{{ {field(name)} }}}}"
        else:
            conf.unfinished.append(f'no field gives the {setting} of the query. Set "{setting}".')
    if retries := conf.take("retries", int, 0):
        settings["retry"] = {"max_retries": retries}
    return settings


def _with_named_parameters(conf: Conf, text: str, fields: list[str]) -> Settings:
    """Each `?`, quoted template and template that is compared with becomes a `:name`."""
    marks = sum(token[0] == "?" for token in _QUERY_TOKEN.finditer(text))
    if marks != len(fields):
        reason = f'the query has {marks} "?" for the parameters {fields}.'
        conf.unfinished.append(f"{reason} Write each parameter in it as :name.")
        return {"query": text}
    names, in_order = Names("p"), iter(fields)
    by_template: dict[str, str] = {}

    def named(token: re.Match[str]) -> str:
        if token[0] == "?":
            source = next(in_order)
            template = f"{{{{ {field(source)} }}}}"
        elif token[1]:
            source, template = token[1], conf.template(token[0].lstrip())
        elif (hole := HOLE.search(token[0])) and re.fullmatch(r"""(["'])[^\\]*\1""", token[0]):
            source, template = hole[1], conf.template(token[0][1:-1])
            if hole[0] == token[0][1:-1]:
                template = f"{{{{ str({template[3:-3]}) }}}}"
        else:
            return token[0]
        if template not in by_template:
            by_template[template] = names.like(source.strip())
        before, after = text[token.start() - 1 : token.start()], text[token.end() : token.end() + 1]
        gap = before not in " (" or token[0][0].isspace()
        return f"{' ' * gap}:{by_template[template]}{' ' * after.isalnum()}"

    settings: Settings = {"query": _QUERY_TOKEN.sub(named, text)}
    params = {name: template for template, name in by_template.items()}
    return settings | ({"params": params} if params else {})


def http(conf: Conf) -> Settings:
    scheme = conf.need("schem[ae]|protocol", str, "http or https") or "https"
    host, port = conf.need("host", str, "a host"), conf.take("port", int, 0)
    url = f"{scheme.lower()}://{host}{f':{port}' if port else ''}{conf.take('path', str, '')}"
    settings: Settings = {
        "url": conf.template(url),
        "method": conf.need("method", str, "a method"),
        "params": _pairs(conf, "param(eter)?s"),
        "headers": _pairs(conf, "headers"),
        "body": conf.template(conf.take("body", str, "")),
        "result_field": _REPLY,
    }
    if seconds := conf.take("timeout", int, 0):
        settings["timeout"] = f"{seconds}s"
    else:
        conf.note('the export gives no timeout, so a request may take 30 s. See "timeout".')
    if retries := conf.take("maxRetries|retries", int, 0):
        pause = conf.take("delayBetweenRetries|retryDelay", int, 0)
        settings["retry"] = {"max_retries": retries, "strategy": "fixed", "delay": f"{pause}s"}
        settings["retry_statuses"] = ["3xx", "4xx", "5xx"]
    reply = f"get('{_REPLY}', {{}})"  # a dry run has none
    parts = {
        conf.take("responseField(Name)?", str, ""): f"str(coalesce({reply}.get('body'), ''))",
        conf.take("responseHeadersField(Name)?", str, ""): f"{reply}.get('headers')",
    }
    parts.pop("", None)
    conf.afterwards = {"type": "Map", "set": parts, "remove": [_REPLY]}
    return {name: value for name, value in settings.items() if value}


def _pairs(conf: Conf, pattern: str) -> dict[str, str]:
    found: dict[str, str] | list[_Pair] = conf.take(pattern, dict[str, str] | list[_Pair], [])
    pairs = found.items() if isinstance(found, dict) else [(e.name, e.value) for e in found]
    settings: dict[str, str] = {}
    for name, value in pairs:
        if name in settings:
            conf.unfinished.append(f"{quoted(name)} is given more than once. Write a list.")
        settings[name] = conf.secret(name, value) or conf.template(value)
    return settings


def email(conf: Conf) -> Settings:
    to = conf.need("to|recipients", str | list[str], "the recipients") or []
    conf.unfinished.append('Devo sent this mail itself. Set "host" and "sender" for your server.')
    return {
        "to": [conf.template(each) for each in (re.split("[,;]", to) if type(to) is str else to)],
        "subject": conf.template(conf.take("subject", str, "")),
        "body": conf.template(conf.take("message|body", str, "")),
    }
