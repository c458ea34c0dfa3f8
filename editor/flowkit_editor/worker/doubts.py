"""What to ask before a launch that is allowed, and is probably not what the user wants."""

from collections.abc import Iterator
from datetime import UTC, datetime

from flowkit.engine.control.repeats import repeated_inputs
from flowkit.engine.run import Run
from flowkit.engine.state.format import Record
from flowkit.values import Problem


def doubts_about(run: Run) -> Iterator[Problem]:
    mode = run.mode
    if mode.backfill and mode.backfill[1] > datetime.now(UTC):
        yield Problem("", "The range ends in the future, so ticks that are not due yet would fire.")
    record = Record.load(mode.store, mode.name)
    if mode.fresh or not (record and record.finished):
        return
    if mode.backfill:
        yield Problem("", "This range is already done. Another backfill repeats all of its calls.")
        return
    trial = Run(run.graph, mode)
    if trial.restore().previous is None:
        trial.open_units()
        for unit, targets in repeated_inputs(trial.flow.work):
            again = f"Another run appends it to {targets} again."
            yield Problem(unit, f"its input is unchanged, and is already done. {again}")
