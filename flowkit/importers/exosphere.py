"""An Exosphere graph becomes a Scheduler and a Job for each node."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from flowkit.cron import Schedule
from flowkit.importers.builder import Builder, Imported, Names
from flowkit.importers.quoting import field, literal, member, plain
from flowkit.values import FlowError, Problem, did_you_mean, quoted

_Milliseconds = Annotated[int, msgspec.Meta(gt=0, le=10**12)]
_STRATEGY = r"^(?i:(EXPONENTIAL|LINEAR|FIXED)(?:_(FULL|EQUAL)_JITTER)?)\Z"
_JITTER = {"full": 1, "equal": 0.5}
_PLACEHOLDER = re.compile(r"\$\{\{((?:(?!\}\}).)*+)(\}\})?", re.DOTALL)
_SHORTEST_SECRET_SOUGHT = 6
_BOOKKEEPING = {"namespace", "created_at", "updated_at", "validation_status", "validation_errors"}


class _Node(msgspec.Struct):
    node_name: str
    namespace: str
    identifier: str
    inputs: dict[str, Any] = {}
    next_nodes: list[str] | None = None


class _Trigger(msgspec.Struct):
    type: str = ""
    """Newer versions give it inside `value`."""
    value: dict[str, Any] = {}


class _RetryPolicy(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    max_retries: Annotated[int, msgspec.Meta(ge=0)] = 3
    strategy: Annotated[str, msgspec.Meta(pattern=_STRATEGY)] = "EXPONENTIAL"
    backoff_factor: _Milliseconds = 2000
    exponent: Annotated[int, msgspec.Meta(gt=0, le=10**6)] = 2
    max_delay: _Milliseconds | None = None


class _Store(msgspec.Struct):
    required_keys: list[str] = []
    default_values: dict[str, Any] = {}


class _Graph(msgspec.Struct):
    nodes: Annotated[list[_Node], msgspec.Meta(min_length=1)]
    graph_name: str = ""
    name: str = ""
    secrets: dict[str, Any] | None = None
    triggers: list[_Trigger] | None = None
    retry_policy: _RetryPolicy | None = None
    store_config: _Store | None = None


def from_exosphere(document: dict[str, Any], name: str, timezone: str | None) -> Imported:
    graph = msgspec.convert(document, _Graph)
    flow = Builder(graph.graph_name or graph.name or name)
    nodes = _Nodes(flow, graph)
    start = _add_triggers(flow, graph.triggers or [], timezone or "UTC")
    for root in nodes.roots():
        flow.link(f"{start}.out", f"{root}.in")
    for node, written in zip(graph.nodes, document["nodes"], strict=True):
        nodes.add(node, written)
    flow.todo(start, *_unknown_keys(document))
    flow.note("Each node is a function of its inputs that returns a dict of outputs, or a list.")
    return flow.finished()


def _unknown_keys(document: dict[str, Any]) -> Iterator[str]:
    parts = [
        ("the graph", document, (*_Graph.__struct_fields__, *_BOOKKEEPING)),
        ("the store", document.get("store_config") or {}, _Store.__struct_fields__),
    ]
    for trigger in document.get("triggers") or ():
        parts.append(("a trigger", trigger, _Trigger.__struct_fields__))
        parts.append(("a trigger", trigger.get("value", {}), ("type", "expression", "timezone")))
    for owner, written, known in parts:
        yield from (
            f"{owner}'s {quoted(key)} has no counterpart." for key in written if key not in known
        )


class _Nodes:
    def __init__(self, flow: Builder, graph: _Graph) -> None:
        self._flow = flow
        self._graph = graph
        self._units = {
            node.identifier.strip(): flow.names.like(node.identifier.strip())
            for node in graph.nodes
        }
        if len(self._units) < len(graph.nodes):
            raise FlowError([Problem("nodes", "two nodes have the same identifier.")])
        variables = Names("store")
        self._store = {}
        for key, value in (graph.store_config or _Store()).default_values.items():
            self._store[key.strip()] = name = variables.like(key.strip())
            flow.variables[name] = value
        for key in (graph.store_config or _Store()).required_keys:
            if key.strip() not in self._store:
                flow.note(
                    f"The store's required key {quoted(key)} is not asked for when a run starts."
                )
        secrets = graph.secrets or {}
        self._secrets = {key: f"#{{env:{flow.secrets.like(key.upper())}}}" for key in secrets}
        self._by_value = {
            value: self._secrets[key]
            for key, value in secrets.items()
            if isinstance(value, str) and value
        }
        for key, reference in self._secrets.items():
            flow.note(f"The secret {quoted(key)} is now read as {reference}.")

    def roots(self) -> list[str]:
        later = {each.strip() for node in self._graph.nodes for each in node.next_nodes or ()}
        if roots := [unit for identifier, unit in self._units.items() if identifier not in later]:
            return roots
        raise FlowError([Problem("nodes", "every node follows another, so none can start.")])

    def add(self, node: _Node, written: dict[str, Any]) -> None:
        name = self._units[node.identifier.strip()]
        unit = self._flow.units[name] = {"type": "Job"}
        unit["call"] = plain(f"{node.namespace.strip()}:{node.node_name.strip()}")
        unit["inputs"] = {key: self._input(name, value) for key, value in node.inputs.items()}
        if self._secrets:
            unit["secrets"] = dict(self._secrets)
        unit |= {"result_field": name, "split": True}
        unit["retry"] = _retry(self._graph.retry_policy or _RetryPolicy())
        for identifier in node.next_nodes or ():
            if after := self._unit_of(identifier.strip(), name):
                self._flow.link(f"{name}.out", f"{after}.in")
        for key, value in written.items():
            if key == "unites" and value:
                advice = "Gather the branches with a Join or a Window before this unit."
                self._flow.todo(name, f'"unites" has no counterpart. {advice}')
            elif value and key not in _Node.__struct_fields__:
                self._flow.todo(name, f"the node's {quoted(key)} has no counterpart.")
            elif value in (False, 0):
                self._flow.note(f"{name}: {quoted(key)}, which is switched off, is left out.")

    def _unit_of(self, identifier: str, asker: str) -> str | None:
        if identifier not in self._units:
            hint = did_you_mean(identifier, self._units)
            self._flow.todo(asker, f"there is no node {quoted(identifier)}.{hint}")
        return self._units.get(identifier)

    def _input(self, unit: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._input(unit, item) for item in value]
        if isinstance(value, dict):
            return {key: self._input(unit, item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if value in self._by_value:
            return self._by_value[value]
        pieces = _PLACEHOLDER.split(value)
        holes = [self._hole(unit, *pair) for pair in zip(pieces[1::3], pieces[2::3], strict=True)]
        texts = [self._text(piece) for piece in pieces[::3]]
        return "".join(text + hole for text, hole in zip(texts, [*holes, ""], strict=True))

    def _text(self, text: str) -> str:
        """Literal text, with a reference wherever it spells out a secret."""
        for secret in sorted(self._by_value, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET_SOUGHT and secret in text:
                return self._by_value[secret].join(map(self._text, text.split(secret)))
        return literal(text)

    def _hole(self, unit: str, inside: str, closing: str | None) -> str:
        match [part.strip() for part in inside.split(".")] if closing else None:
            case [identifier, "outputs", output]:
                source = self._unit_of(identifier, unit) or identifier
                return f"{{{{ {member(field(source), output)} }}}}"
            case ["store", key] if key in self._store:
                return f"#{{{self._store[key]}}}"
            case ["store", key]:
                advice = 'Give it a value under "variables".'
                self._flow.todo(unit, f"the store has no default for {quoted(key)}. {advice}")
                return f"#{{{key}}}"
        self._flow.todo(unit, "an input has a ${{ that is not node.outputs.name or store.name.")
        return self._text(f"${{{{{inside}{closing or ''}")


def _retry(policy: _RetryPolicy) -> dict[str, Any]:
    strategy, _, jitter = policy.strategy.lower().removesuffix("_jitter").partition("_")
    retry: dict[str, Any] = {"max_retries": policy.max_retries, "strategy": strategy}
    retry["delay"] = _duration(policy.backoff_factor)
    if strategy == "exponential":
        retry["exponent"] = policy.exponent
    # Exosphere has no longest wait unless one is given, and flowkit's is an hour.
    retry["max_delay"] = _duration(policy.max_delay) if policy.max_delay else "365d"
    return retry | ({"jitter": _JITTER[jitter]} if jitter else {})


def _duration(milliseconds: int) -> str:
    return f"{milliseconds}ms" if milliseconds % 1000 else f"{milliseconds // 1000}s"


def _add_triggers(flow: Builder, triggers: list[_Trigger], timezone: str) -> str:
    name = flow.names.like("Triggers" if triggers else "Start")
    if not triggers:
        flow.units[name] = {"type": "Tick"}
        flow.note("The graph has no triggers, so the flow runs it once.")
        return name
    entries: dict[tuple[str, str], Any] = {}
    reading = {"timezone": timezone, "dialect": "croniter"}
    flow.units[name] = {"type": "Scheduler", "schedules": [], **reading}
    for trigger in triggers:
        expression, own_zone = trigger.value.get("expression"), trigger.value.get("timezone")
        kind = trigger.type or str(trigger.value.get("type", "CRON"))
        if kind.upper() != "CRON" or not isinstance(expression, str):
            flow.todo(name, f"a {quoted(kind)} trigger with no cron expression is left out.")
            continue
        cron = " ".join(expression.split())
        entries[cron, str(own_zone)] = {"cron": cron, "timezone": own_zone} if own_zone else cron
    flow.units[name]["schedules"] = list(entries.values())
    try:
        Schedule(list(entries.values()), **reading)
    except FlowError as error:
        flow.todo(name, *(problem.message for problem in error.problems))
    return name
