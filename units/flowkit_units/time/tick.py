from typing import Annotated

from flowkit import Event, MakesFields, Templated, Unit


class Tick(Unit):
    """Emit one event at the start of the run, or one for each event that comes in."""

    fields: Annotated[dict[str, Templated], MakesFields()] = {}
    """The fields of the event. Their templates can read the event that came in."""
    autostart: bool | None = None
    """Whether to emit at the start. By default it does unless `in` is linked."""

    needs_clock = False

    def open(self) -> None:
        self.render = self.ctx.template(self.fields).render

    def begin(self) -> None:
        if self.autostart:
            self.ctx.begin_cause({})
            try:
                self.on_in({})
            except Exception as error:
                self.ctx.fail({}, error, "in")

    def on_in(self, event: Event) -> None:
        self.ctx.emit("out", self.render(event))
