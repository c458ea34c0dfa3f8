"""The table of `flowkit status` for many flows."""

import shutil
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from flowkit.cli.text import bold, columns, counted, dim, distance_text, printable
from flowkit.cli.ticks import state_text

_COLOURS = {"running": "green", "paused": "yellow"}
_HEADINGS = ["flow", "condition", "last tick", "next tick", "dead letters"]
_SHORTEST_REASON = 100


def condition_text(facts: dict[str, Any]) -> str:
    colour = _COLOURS.get(facts["condition"]) if facts["healthy"] else "red"
    return click.style(facts["condition"], fg=colour)


def overview_lines(flows: list[dict[str, Any]]) -> Iterator[str]:
    yield from columns([list(map(dim, _HEADINGS)), *map(_row, flows)], "")
    conditions = Counter(facts["condition"] for facts in flows).most_common()
    yield f"\n{counted(len(flows), 'flow')}: {', '.join(f'{n} {word}' for word, n in conditions)}"


def _row(facts: dict[str, Any]) -> list[str]:
    last, coming, letters = facts["last_outcome"], facts["next_tick"], facts["dead_letters"]
    is_coming = coming and facts["running"] and not facts["paused"]
    return [
        bold(facts["flow"]),
        condition_text(facts) + ", paused" * (facts["paused"] and not facts["healthy"]),
        f"{state_text(last['state'])}, {distance_text(last['time'], 1)}" if last else dim("-"),
        distance_text(coming, 1) if is_coming else dim("-"),
        click.style(f"{letters:,}", fg="red") if letters else dim("-"),
        _in_one_line(facts["reason"] or ""),
    ]


def _in_one_line(text: str) -> str:
    line = printable(" ".join(text.replace(", so nothing was run", "").split()))
    longest = max(shutil.get_terminal_size((400, 0)).columns - 70, _SHORTEST_REASON)
    return line if len(line) <= longest else line[: longest - 3] + "..."
