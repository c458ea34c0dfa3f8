"""Words and colours for a tick's outcome and duration."""

import click

_LOOKS = {
    "ok": ("+", "green"),
    "handled": ("!", "yellow"),
    "failed": ("X", "red"),
    "running": (">", "cyan"),
    "waiting": ("~", "cyan"),
    "skipped": ("-", None),
}
"""The marks differ without their colours too, and every terminal has them."""


def state_text(state: str) -> str:
    return click.style(state, fg=_LOOKS[state][1])


def state_mark(state: str) -> str:
    mark, colour = _LOOKS[state]
    return click.style(mark, fg=colour)


def seconds_text(seconds: float) -> str:
    """Short enough for a column: `12ms`, `4.2s`, `3m 07s`, `2h 05m`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:,}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s"
