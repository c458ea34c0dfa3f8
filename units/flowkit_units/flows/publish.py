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
        self._render = self.ctx.template(self.topic).render
        self._checked: str | None = None
        """The last topic that was found to be right."""
        self._uncommitted = 0

    def batch_in(self, events: list[Event]) -> None:
        published = []
        for event in events:
            try:
                topic = self._topic_of(event)
                self.ctx.publish(topic, event)
            except Exception as error:
                self.ctx.fail(event, error, "in")
                continue
            published.append(event)
            if self.ctx.dry_run:
                self.ctx.preview({"topic": topic, "event": event})
        self._uncommitted += len(published)
        if self._uncommitted >= self.ctx.limits.queued_events:
            self.ctx.request_checkpoint()
        self.ctx.emit_after_commit("done", published)

    def _topic_of(self, event: Event) -> str:
        topic = self._render(event)
        if not isinstance(topic, str):
            raise TypeError(f"a topic is text, not {type(topic).__name__}")
        if topic != self._checked:
            for problem in topic_problems(topic):
                raise ValueError(problem)
            self._checked = topic
        return topic

    def flush(self) -> None:
        self._uncommitted = 0
