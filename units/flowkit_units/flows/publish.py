from collections.abc import Iterable

from flowkit import Event, Publishes, TemplatedText, Unit, topic_problems


class Publish(Unit, Publishes):
    """Send each event to a topic, for a Subscribe in any flow that shares this one's store.

    The message is written by the next checkpoint, exactly once, and the event then leaves by
    `done`.
    """

    topic: TemplatedText
    """The name of the topic."""

    outputs = ("done",)
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        return [("topic", problem) for problem in topic_problems(self.topic)]

    def publishes_to(self, topic: str) -> bool:
        return self.topic == topic

    def open(self) -> None:
        self._topic_of = self.ctx.template(self.topic).render
        self._uncommitted = 0

    def on_in(self, event: Event) -> None:
        topic = self._topic_of(event)
        if not isinstance(topic, str):
            raise TypeError(f"a topic is text, not {type(topic).__name__}")
        for problem in topic_problems(topic):
            raise ValueError(problem)
        self.ctx.publish(topic, event)
        self._uncommitted += 1
        if self._uncommitted == self.ctx.limits.queued_events:
            self.ctx.request_checkpoint()
        self.ctx.emit_after_commit("done", [event])
        if self.ctx.dry_run:
            self.ctx.preview({"topic": topic, "event": event})

    def flush(self) -> None:
        self._uncommitted = 0
