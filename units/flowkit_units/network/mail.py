"""Reads addresses, and writes an email."""

import mimetypes
import re
from dataclasses import dataclass
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formataddr, formatdate, make_msgid
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from flowkit_units.network.hosts import ascii_domain

# The email package decodes "=?…?=" in a header that it parses, line breaks included. So headers
# are encoded here, set raw, and never refolded.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_BEYOND_ASCII = r"\xa1-\ud7ff\ue000-\U0010ffff"  # \w would miss the vowel signs of many scripts
_MAILBOX = rf"[\w!#$%&'*+/=?^`{{|}}~.{_BEYOND_ASCII}-]+@[\w.{_BEYOND_ASCII}-]+"
_ADDRESS = re.compile(rf'(?:(?:"([^"]*)"|([^"<>]*?))\s*<\s*({_MAILBOX})\s*>|({_MAILBOX}))')
_LISTED_ADDRESS = re.compile(r'(?:"[^"]*"|[^,;])+')
_PLAIN_SUBJECT = re.compile(r"(?!.*=\?)[ -~]{0,900}")
_LONGEST_ADDRESS = 320


class Address(NamedTuple):
    name: str
    mailbox: str

    @classmethod
    def read(cls, text: str) -> "Address":
        text = " ".join(text.split())
        found = _ADDRESS.fullmatch(text) if len(text) <= _LONGEST_ADDRESS else None
        user, _, domain = (found[3] or found[4] if found else "").partition("@")
        if not (found and user.isprintable()):
            raise ValueError(
                f'"{text[:_LONGEST_ADDRESS]}" is not one address. Write "ana@example.com" or '
                '"Ana <ana@example.com>", and a list for several.'
            )
        return cls(found[1] or found[2] or "", f"{user}@{ascii_domain(domain)}")

    @classmethod
    def read_all(cls, text: str) -> list["Address"]:
        return [cls.read(each) for each in _LISTED_ADDRESS.findall(text) if each.strip()]

    def for_header(self) -> str:
        """`formataddr` encodes the name, but would refuse a mailbox that is not ASCII."""
        name = formataddr((self.name, "")).removesuffix("<>")
        return f"{name}<{self.mailbox}>" if name else self.mailbox


@dataclass(frozen=True)
class Mail:
    sender: Address
    addresses: dict[str, list[Address]]
    """By header: To, Cc, Bcc and Reply-To."""
    subject: str
    body: str
    attachments: list[Path]
    message_id: str

    def recipients(self) -> list[str]:
        everyone = [each for header in ("To", "Cc", "Bcc") for each in self.addresses[header]]
        return list(dict.fromkeys(each.mailbox for each in everyone))

    def needs_utf8(self) -> bool:
        everyone = [self.sender, *chain.from_iterable(self.addresses.values())]
        return not all(each.mailbox.isascii() for each in everyone)

    def as_bytes(self) -> bytes:
        message = EmailMessage(_POLICY.clone(utf8=self.needs_utf8()))
        for header, addresses in {"From": [self.sender], **self.addresses}.items():
            if addresses and header != "Bcc":
                message.set_raw(header, ",\n ".join(map(Address.for_header, addresses)))
        plain = _PLAIN_SUBJECT.fullmatch(self.subject)
        encoded = Header(self.subject, "utf-8", header_name="Subject").encode()
        message.set_raw("Subject", self.subject if plain else encoded)
        message.set_raw("Date", formatdate(usegmt=True))
        message.set_raw("Message-ID", self.message_id)
        message.set_content(self.body)
        for path in self.attachments:
            _attach(message, path)
        return message.as_bytes()


def message_id(sender: Address, earlier: object) -> str:
    """A retry keeps its `earlier` ID, by which many mailboxes drop a second copy."""
    if isinstance(earlier, str) and re.fullmatch(r"<[!-~]+>", earlier):
        return earlier
    return make_msgid(domain=sender.mailbox.partition("@")[2])


def _attach(message: EmailMessage, path: Path) -> None:
    name = "".join(each if each.isprintable() else "_" for each in path.name).replace("=?", "=_")
    kind, compression = mimetypes.guess_type(name)
    major, minor = (kind if kind and not compression else "application/octet-stream").split("/")
    if major in ("message", "multipart"):  # these may not be sent in Base64
        major, minor = "application", "octet-stream"
    message.add_attachment(path.read_bytes(), maintype=major, subtype=minor, filename=name)
