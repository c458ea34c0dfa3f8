"""For units whose results depend on what they remember of earlier events."""

from typing import ClassVar

from flowkit import GuardsRecovery, Letter, Redo, Unit


class Remembering(Unit, GuardsRecovery):
    remembered_inputs: ClassVar[tuple[str, ...]] = ("in",)

    def remembers(self) -> bool:
        return any(map(self.ctx.fed, self.remembered_inputs))

    def replay_obstacle(self, letter: Letter) -> str | None:
        if not (letter.of_earlier_run and self.remembers()):
            return None
        way_out = ' Run its tick again with "flowkit rerun FLOW --failed".' if letter.cause else ""
        return (
            f"a new run has begun since, so the state that the event belongs to is gone.{way_out}"
        )

    def redo_obstacle(self, redo: Redo) -> str | None:
        return next((x.reason for x in map(self.ctx.left_out, self.remembered_inputs) if x), None)
