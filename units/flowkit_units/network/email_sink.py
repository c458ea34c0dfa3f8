import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flowkit import (
    Call,
    Duration,
    Event,
    Loaded,
    Positive,
    Template,
    TemplatedText,
    duration,
    to_text,
)
from flowkit_units.lists import listed
from flowkit_units.network.hosts import Port, ascii_domain, is_loopback
from flowkit_units.network.mail_progress import MailProgress
from flowkit_units.network.rendering import not_worth_retrying
from flowkit_units.network.tls import verifying_context
from flowkit_units.threads import Threads

if TYPE_CHECKING:
    from flowkit_units.network.mail import Address, Mail
    from flowkit_units.network.smtp import Server

Texts = list[TemplatedText] | TemplatedText

_USUAL_PORTS = {"starttls": 587, "implicit": 465, "none": 25}
_ADDRESS_SETTINGS = ("to", "cc", "bcc", "reply_to")


class EmailSink(Call):
    """Send a plain-text email for each event, over SMTP with verified TLS.

    The event leaves by `done` once the server has taken the mail for every recipient.
    """

    host: str
    """The SMTP server."""
    sender: TemplatedText
    """Who the mail is from: `ana@example.com` or `Ana <ana@example.com>`."""
    to: Texts
    """The recipients. A template gives one address, or a list of them."""
    cc: Texts = []
    """Recipients of a copy."""
    bcc: Texts = []
    """Recipients whom the others do not see."""
    reply_to: Texts = []
    """Where answers should go, if not to the sender."""
    subject: TemplatedText = ""
    """The subject, on one line."""
    body: TemplatedText = "{{ event }}"
    """The text of the mail. By default it is the event, as JSON."""
    attachments: Texts = []
    """Paths of files to attach. After a Sink's `closed`, write `["{{ path }}"]`."""
    attachment_folder: Loaded[str] = "."
    """A path that comes from an event must be below this folder, and not hidden. One that starts
    with a folder of its own, as `reports/{{ day }}.csv` does, must be below that."""
    attachment_bytes: Positive = 25 * 1024 * 1024
    """The most that one mail's attachments may add up to."""
    port: Port | None = None
    """By default 587 for `starttls`, 465 for `implicit` and 25 for `none`."""
    tls: Literal["starttls", "implicit", "none"] | None = None
    """How the connection is encrypted. By default `implicit` on port 465, and else `starttls`."""
    ca_file: Loaded[str] | None = None
    """A PEM file of the certificate authorities to trust, instead of the system's."""
    username: str | None = None
    """The name to log in with."""
    password: str | None = None
    """The password to log in with. Write it as `#{env:NAME}`."""
    timeout: Duration | None = "30s"
    """How long sending one mail may take."""

    outputs = ("done",)
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        from flowkit_units.network.mail import Address

        if "/" in self.host or self.host.count(":") == 1:
            yield "host", 'must be a name alone, such as "smtp.example.com". Set "port" apart.'
        try:
            ascii_domain(self.host)
        except ValueError as error:
            yield "host", str(error)
        if (self.username is None) != (self.password is None):
            yield "password", 'logging in takes both "username" and "password".'
        if self.password and self.tls == "none" and not is_loopback(self.host):
            yield "tls", '"none" would send the password in the clear. Use "starttls".'
        if not (self.to or self.cc or self.bcc):
            yield "to", "names nobody."
        for setting in ("sender", *_ADDRESS_SETTINGS):
            for text in listed(getattr(self, setting)):
                try:
                    if "{" not in text:
                        Address.read(text) if setting == "sender" else Address.read_all(text)
                except ValueError as error:
                    yield setting, str(error)

    def open(self) -> None:
        template = self.ctx.template
        self._sender = template(self.sender)
        self._addresses = {
            setting.replace("_", "-").title(): list(map(template, listed(getattr(self, setting))))
            for setting in _ADDRESS_SETTINGS
        }
        self._subject = template(self.subject)
        self._body = template(self.body)
        self._attachments = [
            (template(each), self._folder_of(each)) for each in listed(self.attachments)
        ]
        self._progress = MailProgress(self.ctx)
        self._threads = Threads()

    def close(self) -> None:
        self._threads.close()

    async def ready(self) -> None:
        await self._threads.fewer_than(self.concurrency)

    async def perform(self, event: Event) -> Event:
        from flowkit_units.network.smtp import Submission

        original, earlier = self._progress.original(event), self._progress.take(event)
        message_id, delivered = earlier.get("message_id"), earlier.get("delivered", [])
        try:
            with not_worth_retrying():
                mail = self._mail(original, message_id)
                self._check_files(mail.attachments)
            submission = Submission(self._server, mail, delivered)
            message_id, delivered = mail.message_id, submission.delivered
            try:
                await self._threads.run(submission.send)
            finally:
                submission.abort()
        except BaseException:  # a timeout and a stop too
            self._progress.keep(event, message_id, delivered)
            raise
        return original

    def give_up(self, event: Event, error: Exception) -> None:
        super().give_up(self._progress.moved_into(event), error)

    def rehearse(self, event: Event) -> None:
        mail = self._mail(event)
        action = {"to": mail.recipients(), "subject": mail.subject, "body": mail.body}
        self.ctx.preview({**action, "attachments": list(map(str, mail.attachments))})
        self.ctx.emit("done", event)

    @cached_property
    def _server(self) -> "Server":
        from flowkit_units.network.smtp import Server

        tls = self.tls or ("implicit" if self.port == _USUAL_PORTS["implicit"] else "starttls")
        login = None if self.username is None else (self.username, self.password or "")
        context = verifying_context(self.ctx, self.ca_file)
        seconds = duration(self.timeout or "1d").total_seconds()
        host, port = ascii_domain(self.host), self.port or _USUAL_PORTS[tls]
        return Server(host, port, tls, context, login, seconds)

    def _mail(self, event: Event, earlier_id: str | None = None) -> "Mail":
        from flowkit_units.network.mail import Address, Mail, message_id

        sender = Address.read(to_text(self._sender.render(event)))
        mail = Mail(
            sender,
            {name: list(_addresses(each, event)) for name, each in self._addresses.items()},
            " ".join(to_text(self._subject.render(event)).split()),
            to_text(self._body.render(event)),
            [
                self.ctx.path(path) if template.constant else self._confined(path, folder)
                for template, folder in self._attachments
                for path in _texts(template, event)
            ],
            message_id(sender, earlier_id),
        )
        if not mail.recipients():
            raise ValueError('"to" gives nobody for this event')
        return mail

    def _folder_of(self, attachment: str) -> Path:
        written = to_text(self.ctx.template(attachment.partition("{{")[0]).render({}))
        return self.ctx.path(os.path.split(written)[0] or self.attachment_folder)

    def _confined(self, text: str, written: Path) -> Path:
        """Hidden files are kept out because the flow's state and .env files are among them."""
        folder, path = written.resolve(), self.ctx.path(text)
        real = path.resolve()
        if not real.is_relative_to(folder):
            advice = 'To allow another folder, set "attachment_folder"'
            raise ValueError(f'cannot attach "{text}": it is outside {folder}. {advice}')
        named = path.relative_to(written) if path.is_relative_to(written) else Path(text)
        if any(part[0] == "." for part in (*named.parts, *real.relative_to(folder).parts)):
            raise ValueError(f'cannot attach "{text}": an event may not name ".." or a hidden file')
        return path

    def _check_files(self, paths: list[Path]) -> None:
        for path in paths:
            if not path.is_file():
                raise ValueError(f'cannot attach "{path}": there is no such file')
        if (size := sum(path.stat().st_size for path in paths)) > self.attachment_bytes:
            limit = f'"attachment_bytes" is {self.attachment_bytes:,}'
            raise ValueError(f"the attachments have {size:,} bytes, and {limit}")


def _texts(template: Template, event: Event) -> list[str]:
    return [to_text(each) for each in listed(template.render(event)) if each]


def _addresses(templates: list[Template], event: Event) -> Iterator["Address"]:
    """Only the flow's own text is split at commas: an event's name must not add a recipient."""
    from flowkit_units.network.mail import Address

    for template in templates:
        for text in _texts(template, event):
            yield from Address.read_all(text) if template.constant else [Address.read(text)]
