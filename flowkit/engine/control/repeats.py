"""Warns when a new run is about to append the same input as the run before it."""

import logging
from collections.abc import Iterator

from flowkit.engine.node import Node, Worklist
from flowkit.engine.state.unit_state import LASTING
from flowkit.model.graph import reachable
from flowkit.model.protocols import Appends, VersionedInput

log = logging.getLogger("flowkit")


def warn_of_repeated_input(work: Worklist) -> None:
    """At the start of a new run, once the units are open."""
    for unit, targets in repeated_inputs(work):
        log.warning(
            "warning: the input of %s is unchanged since the last run, which finished. "
            "This new run appends it to %s again.",
            unit,
            targets,
        )


def repeated_inputs(work: Worklist) -> Iterator[tuple[str, str]]:
    """Each such source, with the outputs that have its rows. Notes the inputs for the next run."""
    for node in work.nodes.values():
        if isinstance(node.unit, VersionedInput) and (outputs := _appenders_after(node)):
            versions, version = node.state.table(f"{LASTING}@input"), node.unit.input_version()
            targets = [target for unit in outputs if (target := unit.appends_to())]
            if version and version == versions.get("") and targets:
                yield node.name, work.graph.variables.scrub(" and ".join(targets))
            versions.save("", version)


def _appenders_after(source: Node) -> list[Appends]:
    graph, nodes = source.work.graph, source.work.nodes

    def onward(name: str) -> list[str]:
        return [link.target.unit for link in graph.leaving[name] if link.source.port != "error"]

    units = (nodes[name].unit for name in sorted(reachable([source.name], onward)))
    return [unit for unit in units if isinstance(unit, Appends)]
