"""A mail server on loopback, whose answers a test can set."""

import asyncio
import email
import email.policy
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class Inbox:
    def __init__(self):
        self.envelopes = []
        self.refusals = {}
        self.asked = 0
        self.limit, self.over_limit = 1000, ""
        self.data_answers = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.asked += 1
        if len(envelope.rcpt_tos) >= self.limit:
            return self.over_limit
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        answer = self.data_answers.pop(0) if self.data_answers else "250 OK"
        if answer is None:
            await asyncio.sleep(600)
        if answer.startswith("250"):
            self.envelopes.append(envelope)
        return answer

    def recipients(self):
        return [address for envelope in self.envelopes for address in envelope.rcpt_tos]

    def message(self):
        [envelope] = self.envelopes
        return email.message_from_bytes(envelope.content, policy=email.policy.default)


@contextmanager
def smtp_server(port, **options):
    """Starts a server with aiosmtpd's options, and gives its Inbox."""
    controller = Controller(Inbox(), "127.0.0.1", port, ready_timeout=60, **options)
    controller.start()
    try:
        yield controller.handler
    finally:
        controller.stop()
