"""Hands a mail to an SMTP server, in as many transactions as its limit on recipients needs."""

import hmac
import smtplib
import socket
import ssl
from base64 import b64decode, b64encode
from contextlib import closing, suppress
from dataclasses import dataclass

from flowkit import CallError
from flowkit_units.network.mail import Mail

_GO_ON, _ACCEPTED, _LOGGED_IN, _CLOSING = 334, 250, (235, 503), 421
_SECONDS_FOR_QUIT = 1

Answer = tuple[int, bytes]


@dataclass(frozen=True)
class Server:
    host: str
    port: int
    tls: str
    context: ssl.SSLContext
    login: tuple[str, str] | None
    timeout: float

    def connect(self) -> smtplib.SMTP:
        if self.tls == "implicit":
            return smtplib.SMTP_SSL(
                self.host, self.port, context=self.context, timeout=self.timeout
            )
        return smtplib.SMTP(self.host, self.port, timeout=self.timeout)


class Submission:
    """One attempt to send a mail to those of its recipients who are not in `delivered`."""

    def __init__(self, server: Server, mail: Mail, delivered: list[str]) -> None:
        self.delivered = list(delivered)
        """Grows with each transaction that the server confirms, however the attempt ends."""
        self._server = server
        self._mail = mail
        self._refused: dict[str, Answer] = {}
        self._smtp: smtplib.SMTP | None = None
        self._aborted = False

    def send(self) -> None:
        """Block until the server has taken the mail for every recipient, or raise CallError."""
        data = self._mail.as_bytes()
        try:
            self._converse(data)
        except smtplib.SMTPResponseException as error:
            answer = _spelled((error.smtp_code, error.smtp_error))
            raise self._failure(f"answered {answer}", error.smtp_code >= 500) from None
        except smtplib.SMTPNotSupportedError as error:
            advice = 'Check "port" and "tls"; "none" sends in the clear'
            raise self._failure(f"lacks something: {error} {advice}", True) from None
        except ssl.SSLCertVerificationError as error:
            what = f"has a certificate that cannot be trusted: {error.verify_message}"
            raise self._failure(f'{what}. For a private authority, set "ca_file"', True) from None
        except OSError as error:
            raise self._failure(f"cannot be reached: {error.strerror or error}", False) from None
        if self._refused:
            listing = ", ".join(f"{who} ({_spelled(why)})" for who, why in self._refused.items())
            permanent = all(code >= 500 for code, _ in self._refused.values())
            raise self._failure(f"refused {listing}", permanent)

    def abort(self) -> None:
        """From any thread: hang up, so that a mail which has timed out is not sent after all."""
        self._aborted = True
        if connection := self._smtp and self._smtp.sock:
            with suppress(OSError):  # SSLSocket's own shutdown would take TLS off the connection
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _converse(self, data: bytes) -> None:
        delivered = set(self.delivered)
        waiting = [each for each in self._mail.recipients() if each not in delivered]
        with closing(self._server.connect()) as smtp:
            self._smtp = smtp
            if self._server.tls == "starttls":
                smtp.starttls(context=self._server.context)
            smtp.ehlo_or_helo_if_needed()
            if self._server.login:
                _log_in(smtp, *self._server.login)
            while waiting and not self._aborted:
                waiting = self._transact(smtp, data, waiting)
            with suppress(OSError):  # the mail is delivered, whatever the answer to QUIT
                if smtp.sock:
                    smtp.sock.settimeout(_SECONDS_FOR_QUIT)
                    smtp.quit()

    def _transact(self, smtp: smtplib.SMTP, data: bytes, recipients: list[str]) -> list[str]:
        """Send the mail once, and return the recipients for whom the server had no room."""
        options = [f"SIZE={len(data)}"] if smtp.has_extn("size") else []
        if self._mail.needs_utf8():
            if not smtp.has_extn("smtputf8"):
                what = 'lacks SMTPUTF8, which an address needs that is not ASCII before its "@"'
                raise self._failure(what, True)
            options += ["SMTPUTF8", "BODY=8BITMIME"]
        _check(smtp.mail(self._mail.sender.mailbox, options))
        accepted, left_over = [], []
        for position, recipient in enumerate(recipients):
            answer = smtp.rcpt(recipient)
            if answer[0] // 100 == 2:
                accepted.append(recipient)
            elif answer[0] == _CLOSING:
                raise smtplib.SMTPResponseException(*answer)
            elif accepted and _may_be_the_limit(answer):
                left_over = recipients[position:]
                break
            else:
                self._refused[recipient] = answer
        if accepted:
            _check(smtp.data(data))
            self.delivered += accepted
        return left_over

    def _failure(self, what: str, permanent: bool) -> CallError:
        if self.delivered:
            whom = "the others" if what.startswith("refused") else "some recipients"
            what = f"took the mail for {whom}, but {what}"
        server = f"the mail server {self._server.host}:{self._server.port}"
        return CallError(f"{server} {what}", permanent=permanent)


def _may_be_the_limit(answer: Answer) -> bool:
    """RFC 5321 gives 452 and 552 for too many recipients, and RFC 3463 the status X.5.3.

    The two codes can also mean a full mailbox. Its recipient is then refused again, as the first
    of the next transaction.
    """
    code, text = answer
    return code in (452, 552) or text[1:5] == b".5.3" or b"too many" in text.lower()


def _log_in(smtp: smtplib.SMTP, username: str, password: str) -> None:
    """Try each mechanism that the server offers. smtplib's own login takes only ASCII."""
    user, secret = username.encode(), password.encode()
    offered = smtp.esmtp_features.get("auth", "").upper().split()
    answer = None
    for mechanism in (each for each in ("PLAIN", "LOGIN", "CRAM-MD5") if each in offered):
        answer = smtp.docmd("AUTH", mechanism)
        if mechanism == "PLAIN":
            responses = [b"\0" + user + b"\0" + secret]
        elif mechanism == "LOGIN":
            responses = [user, secret]
        else:
            challenge = b64decode(answer[1]) if answer[0] == _GO_ON else b""
            responses = [user + b" " + hmac.digest(secret, challenge, "md5").hex().encode()]
        for response in responses:
            if answer[0] == _GO_ON:
                answer = smtp.docmd(b64encode(response).decode())
        if answer[0] in _LOGGED_IN:
            return
        if answer[0] < 500:  # a passing fault, which a refusal of the next mechanism would hide
            break
    if answer is None:
        raise smtplib.SMTPNotSupportedError("it offers no login by PLAIN, LOGIN or CRAM-MD5.")
    raise smtplib.SMTPResponseException(*answer)


def _check(answer: Answer) -> None:
    if answer[0] != _ACCEPTED:
        raise smtplib.SMTPResponseException(*answer)


def _spelled(answer: tuple[int, bytes | str]) -> str:
    code, text = answer
    return f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
