"""Checks the HMAC with which a sender has signed a webhook's body."""

import hashlib
import hmac
import re
import time
from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Literal

import msgspec

from flowkit import Context, Duration, duration, in_words
from flowkit_units.network.headers import HEADER_NAME

_HEADERS = {"github": "X-Hub-Signature-256", "stripe": "Stripe-Signature", "hmac": "X-Signature"}
_MOST_REMEMBERED = 100_000


class BadSignature(Exception):
    """The message is for the sender, so it never says what the signature should have been."""


class Signature(msgspec.Struct, frozen=True):
    """How senders sign the body of each request."""

    style: Literal["github", "stripe", "hmac"]
    """Whose scheme it is. `hmac` is a plain HMAC of the body, in hexadecimal or Base64."""
    secret: str
    """The key that is shared with the sender. Write it as `#{env:NAME}`."""
    header: str | None = None
    """The header that holds the signature. For `hmac` the default is `X-Signature`."""
    algorithm: Literal["sha256", "sha512", "sha1"] = "sha256"
    """The hash function of `hmac`."""
    tolerance: Duration = "5m"
    """For `stripe`: how far the signed time may be from this machine's."""
    remember: Duration | None = "1d"
    """How long a signature that was accepted is refused as a replay. Null accepts repeats."""

    @property
    def header_name(self) -> str:
        return self.header or _HEADERS[self.style]

    def problems(self) -> Iterator[tuple[str, str]]:
        if not self.secret.strip():
            yield "secret", "is empty, so anyone could sign."
        if not HEADER_NAME.fullmatch(self.header_name):
            yield "header", 'cannot name a header. Write one such as "X-Signature".'
        if self.style != "hmac" and self.algorithm != "sha256":
            yield "algorithm", f'is always sha256 with "{self.style}". For another, use "hmac".'

    def verify(self, headers: Mapping[str, str], body: bytes) -> str:
        """Return a fingerprint, which is the same however a replay respells the signature."""
        given = headers.get(self.header_name, "").strip()
        if not given:
            raise BadSignature(f"the request has no {self.header_name} header")
        if self.style == "stripe":
            digest = self._verify_with_time(given, body)
        else:
            digest = self._matching_digest(body, [given.removeprefix(f"{self.algorithm}=")])
        return hashlib.sha256(digest).hexdigest()[:32]

    def _verify_with_time(self, header: str, body: bytes) -> bytes:
        """Stripe signs "TIME.BODY", and sends several `v1` signatures while it changes secrets."""
        pairs = [each.strip().partition("=") for each in header.split(",")]
        signed_at = next((value for name, _, value in pairs if name == "t"), "")
        signatures = [value for name, _, value in pairs if name == "v1"]
        if not (signatures and re.fullmatch("[0-9]{1,15}", signed_at)):
            raise BadSignature(f'{self.header_name} must be written as "t=TIME,v1=SIGNATURE"')
        digest = self._matching_digest(f"{signed_at}.".encode() + body, signatures)
        tolerance = duration(self.tolerance)
        if abs(time.time() - int(signed_at)) > tolerance.total_seconds():
            what = f"the signature's time is over {in_words(tolerance)} from now"
            raise BadSignature(f"{what}: the request is a replay, or a clock is wrong")
        return digest

    def _matching_digest(self, message: bytes, signatures: list[str]) -> bytes:
        digest = hmac.digest(self.secret.strip().encode(), message, self.algorithm)
        in_hex, in_base64 = digest.hex().encode(), b64encode(digest)
        for given in (each.encode(errors="replace") for each in signatures):
            if hmac.compare_digest(given.lower(), in_hex) or hmac.compare_digest(given, in_base64):
                return digest
        advice = "Check the secret, and that nothing changes the body on its way"
        raise BadSignature(f"the signature in {self.header_name} does not match the body. {advice}")


class SeenSignatures:
    """The fingerprints of accepted requests. They commit with the events, and outlast a run."""

    def __init__(self, ctx: Context, remember: Duration) -> None:
        self._seconds = duration(remember).total_seconds()
        self._most = min(_MOST_REMEMBERED, ctx.limits.keys)
        self._times = ctx.table("signatures", float, lasting=True)
        self._oldest_first = deque(sorted(self._times, key=self._times.__getitem__))

    def add(self, fingerprint: str) -> bool:
        """Return False if it is there already."""
        now, oldest_first = time.time(), self._oldest_first
        while oldest_first and self._times[oldest_first[0]] <= now - self._seconds:
            self._times.pop(oldest_first.popleft())
        if fingerprint in self._times:
            return False
        while len(oldest_first) >= self._most:
            self._times.pop(oldest_first.popleft())
        self._times.put(fingerprint, now)
        oldest_first.append(fingerprint)
        return True
