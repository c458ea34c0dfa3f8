"""Remembers how far a mail has got, so that a retry or a replay reaches only the others."""

from hashlib import sha256

from flowkit import Context, Event, pack

FIELD = "mail_progress"


class MailProgress:
    """A record has the mail's `message_id`, and the recipients to whom it was `delivered`.

    Between two attempts it is in a table. Once the call is given up it moves into the failed
    event, because only there can a replay be told from a new event that happens to be equal.
    """

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._records = ctx.table("progress", list)
        """By a digest of the event. Equal events make equal mails, so either may take a record."""

    def take(self, event: Event) -> Event:
        """Remove and return the record of an earlier attempt. It is empty if there was none."""
        if len(self._records) and (key := self._key(event)) in self._records:
            records: list[Event] = self._records.pop(key)
            *others, record = records
            if others:
                self._records.put(key, others)
            return record
        return self._carried_by(event) or {}

    def keep(self, event: Event, message_id: str | None, delivered: list[str]) -> None:
        key, record = self._key(event), {"message_id": message_id, "delivered": list(delivered)}
        self._records.put(key, [*self._records.get(key, []), record])

    def moved_into(self, event: Event) -> Event:
        """The event as it leaves by `error`."""
        record = self.take(event)
        if not record.get("delivered"):
            return event
        return {**event, FIELD: {"unit": self._ctx.name, **record}}

    def original(self, event: Event) -> Event:
        """The event as it was before it failed."""
        if not self._carried_by(event):
            return event
        return {name: value for name, value in event.items() if name != FIELD}

    def _carried_by(self, event: Event) -> Event | None:
        """Another unit's record does not count: a failed event may go on to an alert mail."""
        record = event.get(FIELD)
        return record if isinstance(record, dict) and record.get("unit") == self._ctx.name else None

    def _key(self, event: Event) -> str:
        return sha256(pack(event) if self._ctx.durable else ascii(event).encode()).hexdigest()
