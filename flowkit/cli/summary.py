"""The summary that is printed when a run ends."""

import sys
from collections.abc import Mapping

from flowkit.cli.logs import log
from flowkit.cli.text import columns, counted, counts_text, dim, moment_text
from flowkit.engine.mode import Result
from flowkit.engine.run import Run

_MOST_UNITS = 30
_MOST_RANGES = 10


def summarise(run: Run, result: Result, seconds: float) -> None:
    mode, letters, kept = run.mode, run.failures.made, run.failures.kept
    facts = {
        "flow": mode.name,
        "finished": result.finished,
        "held_elsewhere": result.held_elsewhere,
        "seconds": round(seconds, 3),
        "dead_letters": letters,
        "dead_letters_kept": kept,
        "paused": run.driver.control_topic.pause.on,
        "next_due": result.next_due and result.next_due.isoformat(),
        "units": result.counts,
    }
    extra = {"facts": facts, "details": _table(result.counts)}
    log.info("%s", _headline(run, result, seconds), extra=extra)
    if mode.due and result.next_due:
        # "In 3 hours" means nothing in a log, and would slow each launch by an import.
        when = result.next_due
        plain = when.isoformat(timespec="seconds")
        log.info("Come back at %s.", moment_text(when) if sys.stderr.isatty() else plain)
    for unit, ranges in result.withheld.items():
        commands = (f"flowkit {_kind(run)} FLOW {x.as_options()}" for x in ranges[:_MOST_RANGES])
        log.warning(
            "%s withheld windows that also have ticks outside this %s. To complete them: %s",
            unit,
            _kind(run),
            "; ".join(commands) + "; and more." * (len(ranges) > _MOST_RANGES),
        )
    advice = 'See them with "flowkit errors".' if mode.durable else "No state keeps them."
    if letters:
        in_all = f", and {kept:,} kept in all" if kept > letters else ""
        log.warning("%s%s. %s", counted(letters, "dead letter"), in_all, advice)
    elif kept:  # not a warning, or cron would mail it after every quiet --due
        log.info("%s kept from before. %s", counted(kept, "dead letter"), advice)


def _headline(run: Run, result: Result, seconds: float) -> str:
    mode, previous = run.mode, run.previous
    name = f'"{mode.name}"'
    if mode.backfill:
        name = f'The {_kind(run)} of "{run.graph.name}"'
    took = f"{seconds:,.2f} s"
    if result.held_elsewhere:
        return f"Another process is running {name}, so this one did nothing."
    if mode.replay:
        reopened = previous and previous.finished and not result.finished
        return f"Replayed in {took}." + (" Run the flow for what it still holds." * bool(reopened))
    if previous and previous.finished and not any(result.counts.values()):
        if mode.due:
            return f"{name} has already finished. --fresh starts it over."
        if run.stood_by:
            return f"The other process finished {name}, so this one did nothing."
        return f"{name} had finished when its process was killed. The next run starts anew."
    if result.finished and not any(result.counts.values()):
        return f"{name} finished in {took}, with no events."
    if result.finished:
        return f"{name} finished in {took}."
    if mode.due and run.driver.control_topic.pause.on:
        return f"{name} is paused, and did only the work under way, in {took}."
    if mode.due:
        return f"{name} did what was due in {took}."
    return f"{name} stopped after {took}." + (" Run it again to resume." * mode.durable)


def _kind(run: Run) -> str:
    return "rerun" if run.mode.rerun else "backfill"


def _table(counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """Each unit's counts. A large flow shows only some units, first those with failures."""
    active = [name for name in counts if counts[name]]
    failed_first = sorted(active, key=lambda name: "dead_letters" not in counts[name])
    shown = set(failed_first[:_MOST_UNITS])
    lines = columns([name, counts_text(counts[name])] for name in active if name in shown)
    if hidden := len(active) - len(shown):
        lines.append(dim(f"  and {counted(hidden, 'more unit')}"))
    return lines
