from flowkit import Event, Expr, TemplatedText, Unit, describe_error, to_text


class Assert(Unit):
    """Pass on the events for which an expression is true, and fail the others."""

    when: Expr
    """Events for which this is false leave by `error`, or become dead letters."""
    message: TemplatedText | None = None
    """The error of such an event. Templates read the event. By default it quotes `when`."""

    needs_clock = False

    def stateless(self) -> bool:
        return True

    def open(self) -> None:
        self._holds = self.ctx.expression(self.when).evaluate
        self._message = self.ctx.template(self.message).render if self.message else None

    def on_in(self, event: Event) -> None:
        if not self._holds(event):
            raise AssertionError(self._explain(event))
        self.ctx.emit("out", event)

    def _explain(self, event: Event) -> str:
        default = f"{self.when} is false"
        try:
            return to_text(self._message(event)) if self._message else default
        except Exception as error:  # a fault in the message must not hide the failed check
            return f'{default}, and "message" failed: {describe_error(error)}'
