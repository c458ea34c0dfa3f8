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
        if not self.autostart:
            return
        try:
            event = self.render({})
        except Exception as error:
            self.ctx.begin_cause({})
            self.ctx.fail({}, error, "in")
        else:
            self.ctx.begin_cause(event)
            self.ctx.emit("out", event)

    def on_in(self, event: Event) -> None:
        self.ctx.emit("out", self.render(event))
