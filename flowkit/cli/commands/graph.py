import heapq
import re
from collections import defaultdict
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import click

from flowkit.cli import options
from flowkit.cli.loading import load_all
from flowkit.cli.text import bold, dim, printable
from flowkit.model.graph import Graph, Link


@click.command("graph")
@options.flow
@options.variables
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "mermaid"], case_sensitive=False),
    default="text",
    help="For the terminal, or for Mermaid.",
)
def command(path: Path, variables: dict[str, str], form: str) -> None:
    """Draw a flow's units and links."""
    [graph] = load_all([path], variables, lambda draft: draft.check(offline=True))
    click.echo("\n".join(_mermaid(graph) if form == "mermaid" else _outline(graph)))


def _outline(graph: Graph) -> Iterator[str]:
    """Each unit after those that feed it, with a branch for each link that leaves it."""
    leaving: defaultdict[str, list[Link]] = defaultdict(list)
    for link in graph.links:
        leaving[link.source.unit].append(link)
    for name in _reading_order(graph):
        unit, links = graph.units[name], leaving[name]
        note = f": {unit.description}" if unit.description else ""
        yield f"{bold(name)} {dim(f'({type(unit).__name__}){note}')}"
        width = max((len(printable(link.source.port)) for link in links), default=0)
        for link in links:
            port = printable(link.source.port)
            arrow = f"{port} {'─' * (width - len(port) + 1)}▶"
            back = graph.order[link.target.unit] <= graph.order[name]
            yield (
                f"  {'└' if link is links[-1] else '├'}─ "
                + click.style(arrow, fg="red" if port == "error" else None)
                + f" {printable(str(link.target))}"
                + (dim(" (cycle)") if back else "")
            )
    for name, part in graph.parts.items():
        yield dim(f"{name} is {part.label}")
    if graph.on_error:
        yield f"{click.style('dead letters ─▶', fg='red')} {printable(str(graph.on_error))}"


def _reading_order(graph: Graph) -> list[str]:
    """The order of the file, except that a unit waits for those that feed it."""
    names = list(graph.units)
    place = {name: index for index, name in enumerate(names)}
    sorter = TopologicalSorter[str](dict.fromkeys(names, ()))
    for source, target in graph.links:
        if graph.order[source.unit] < graph.order[target.unit]:
            sorter.add(target.unit, source.unit)
    sorter.prepare()
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, place[name])
        ordered.append(names[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def _mermaid(graph: Graph) -> Iterator[str]:
    yield "flowchart LR"
    members: defaultdict[str, list[str]] = defaultdict(list)
    for name in (*graph.units, *graph.parts):
        members[name.rpartition("/")[0]].append(name)
    ids = {name: _as_id(name, number) for number, name in enumerate((*graph.units, *graph.parts))}

    def boxes(part: str, indent: str) -> Iterator[str]:
        for name in members[part]:
            title = _as_text(name.rpartition("/")[2])
            if name in graph.parts:
                file = _as_text(graph.parts[name].label)
                yield f'{indent}subgraph {ids[name]}["{title}: {file}"]'
                yield from boxes(name, f"{indent}  ")
                yield f"{indent}end"
            else:
                kind = _as_text(type(graph.units[name]).__name__)
                yield f'{indent}{ids[name]}["{title}<br/>{kind}"]'

    yield from boxes("", "  ")
    for source, target in graph.links:
        arrow = "-.->" if source.port == "error" else "-->"
        first_input = target.port == graph.units[target.unit].input_ports()[0]
        label = source.port if first_input else f"{source.port} to {target.port}"
        labelled = "" if label == "out" else f'|"{_as_text(label)}"|'
        yield f"  {ids[source.unit]} {arrow}{labelled} {ids[target.unit]}"
    if graph.on_error:
        yield f'  dead_letters(["dead letters"]) -.-> {ids[graph.on_error.unit]}'


def _as_id(name: str, number: int) -> str:
    """The prefix keeps a name such as `end` apart from Mermaid's own words. An id has no slash."""
    return f"u{number}_{name.replace('/', '_')}" if "/" in name else f"u_{name}"


def _as_text(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: f"#{ord(found[0])};", text)
