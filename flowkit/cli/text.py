"""Lays out text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

import click

from flowkit.values import to_json


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def bold(text: str) -> str:
    return click.style(printable(text), bold=True)


def dim(text: str) -> str:
    return click.style(printable(text), dim=True)


def columns(rows: Iterable[Sequence[str]], indent: str = "  ") -> list[str]:
    """Rows of cells, which may be styled, as aligned lines."""
    sized = [[(cell, len(click.unstyle(cell))) for cell in row] for row in rows]
    widths = [max(size for _, size in cells) for cells in zip_longest(*sized, fillvalue=("", 0))]
    padded = (
        [cell + " " * (width - size) for (cell, size), width in zip(row, widths, strict=False)]
        for row in sized
    )
    return [(indent + "  ".join(cells)).rstrip() for cells in padded]


def counts_text(counts: Mapping[str, int]) -> str:
    """A unit's counts, such as `in 5, out 4, error 1`."""
    return ", ".join(
        click.style(
            f"{printable(name).replace('dead_letters', 'dead letters')} {count:,}",
            fg="red" if name == "dead_letters" else None,
        )
        for name, count in counts.items()
    )


def moment_text(moment: datetime) -> str:
    """An instant, and how far off it is."""
    return f"{moment.isoformat(timespec='seconds')} ({distance_text(moment, 2)})"


def distance_text(moment: datetime, units: int) -> str:
    """By the calendar, as in "3 hours ago", or with two units "in 2 months 1 week"."""
    import pendulum

    now = pendulum.now("UTC").replace(microsecond=0)
    seconds = int(moment.timestamp()) - now.int_timestamp
    distance = " ".join(now.diff(now.add(seconds=seconds)).in_words("en").split()[: 2 * units])
    return f"in {distance}" if seconds > 0 else f"{distance} ago" if seconds else "now"


def print_json(value: Any) -> None:
    import msgspec

    click.echo(msgspec.json.format(to_json(value), indent=2))
