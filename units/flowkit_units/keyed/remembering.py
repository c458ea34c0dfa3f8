"""For units whose results depend on what they remember of earlier events."""

from typing import ClassVar

from flowkit import GuardsRecovery, Letter, Redo, Unit


class Remembering(Unit, GuardsRecovery):
    remembers: ClassVar[tuple[str, ...]] = ("in",)
    """The inputs whose events it remembers."""

    def replay_obstacle(self, letter: Letter) -> str | None:
        if not (letter.of_earlier_run and any(map(self.ctx.fed, self.remembers))):
            return None
        way_out = ' Run its tick again with "flowkit rerun FLOW --failed".' if letter.cause else ""
        return (
            f"a new run has begun since, so the state that the event belongs to is gone.{way_out}"
        )

    def redo_obstacle(self, redo: Redo) -> str | None:
        return next((x.reason for x in map(self.ctx.left_out, self.remembers) if x), None)
