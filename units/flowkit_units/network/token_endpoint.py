"""Asks an OAuth 2 token endpoint for an access token, by sections 4.4, 5 and 6 of RFC 6749."""

import asyncio
import logging
import math
import os
import re
import tempfile
import time
from base64 import b64encode
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from flowkit import CallError, Context, to_text
from flowkit_units.lists import listed
from flowkit_units.network.auth import OAuth2
from flowkit_units.network.exchange import Client, Refused
from flowkit_units.network.headers import FORM_TYPE
from flowkit_units.network.request import Request, encode_body
from flowkit_units.network.urls import web_address

_SECONDS_FOR_AN_ANSWER = 30
_MOST_SECONDS_EARLY = 60


class Token(NamedTuple):
    text: str
    renew_at: float
    """By `time.monotonic`, since the server's clock does not follow a backfill's."""

    @property
    def expiring(self) -> bool:
        return time.monotonic() >= self.renew_at


class TokenEndpoint:
    def __init__(self, auth: OAuth2, file: Path | None) -> None:
        self._auth = auth
        self._file = file
        self._refresh_token = auth.refresh_token and auth.refresh_token.strip()
        self._in_file = ""
        """What the file held when it was last read or written."""
        self._has_warned = False

    async def fetch(self, client: Client, ctx: Context) -> Token:
        """Raises CallError, whose message holds no credential."""
        if self._file:
            self._read_file(self._file)
        request, asked_at = self._request(), time.monotonic()
        try:
            async with asyncio.timeout(_SECONDS_FOR_AN_ANSWER):
                body = (await client.send(request)).result["body"]
        except TimeoutError:
            what = f"timed out after {_SECONDS_FOR_AN_ANSWER} s"
            raise request.failure(what, permanent=False) from None
        except Refused as error:
            message = f"{error}{self._advice(error)}"
            raise CallError(
                message, permanent=error.permanent, retry_after=error.retry_after
            ) from None
        if not isinstance(body, dict):
            raise request.failure('did not answer with a JSON object. Check "token_url"')
        replacement = body.get("refresh_token")
        if self._refresh_token and replacement and replacement != self._refresh_token:
            self._replace_refresh_token(to_text(replacement), ctx)
        ctx.count("tokens")
        lifetime = _lifetime(body)
        early = min(lifetime / 10, _MOST_SECONDS_EARLY)
        return Token(_access_token(body, request), asked_at + lifetime - early)

    def _request(self) -> Request:
        auth, url = self._auth, web_address(self._auth.token_url)
        client_id, secret = auth.client_id.strip(), (auth.client_secret or "").strip()
        headers = {"Content-Type": FORM_TYPE, "Accept": "application/json"}
        form = {
            "grant_type": "refresh_token" if self._refresh_token else "client_credentials",
            "refresh_token": self._refresh_token,
            "scope": " ".join(listed(auth.scope or [])) or None,
            **auth.params,
        }
        if secret and auth.credentials_in == "header":
            login = f"{quote_plus(client_id)}:{quote_plus(secret)}"  # as section 2.3.1 asks
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        else:
            form |= {"client_id": client_id, "client_secret": secret or None}
        body, secrets = encode_body(form, FORM_TYPE), (secret, self._refresh_token or "")
        return Request("POST", url, headers, body, url.origin(), auth.token_url, secrets=secrets)

    def _advice(self, error: Refused) -> str:
        if "invalid_grant" in str(error) and self._refresh_token:
            advice = ". The refresh token has expired, or was revoked or replaced: get a new one"
            return advice if self._file else f'{advice}, and keep it in a "refresh_token_file"'
        in_header = self._auth.client_secret and self._auth.credentials_in == "header"
        if in_header and (error.status == 401 or re.search("invalid_client|client_id", str(error))):
            return '. If the credentials are right, try "credentials_in": "body"'
        return ""

    # A refresh token that the server replaces

    def _read_file(self, file: Path) -> None:
        """Read it for each request, because another process may have replaced the token."""
        try:
            text = file.read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            problem = f'cannot read "{self._auth.refresh_token_file}": {error.strerror}'
            raise CallError(problem, permanent=True) from None
        if not text:
            raise CallError(f'"{self._auth.refresh_token_file}" is empty', permanent=True)
        if text != self._in_file:  # or the one in memory is as new, and newer if a write failed
            self._refresh_token = self._in_file = text

    def _replace_refresh_token(self, token: str, ctx: Context) -> None:
        """The server may have revoked the old one, so the new one is kept whatever else fails."""
        self._refresh_token = token
        consequence = "If it revokes the old one, the next launch will be refused"
        if self._file:
            try:
                _write_privately(self._file, token)
                self._in_file = token
            except OSError as error:
                problem = f'cannot write "{self._auth.refresh_token_file}": {error.strerror}'
                ctx.log(
                    f"the server replaced the refresh token, but {problem}. {consequence}.",
                    logging.ERROR,
                )
        elif not self._has_warned:
            self._has_warned = True
            advice = 'To keep the new one, use "refresh_token_file"'
            ctx.log(
                f"the server replaced the refresh token. {consequence}. {advice}.", logging.WARNING
            )


def _write_privately(path: Path, text: str) -> None:
    """Replace a file in one step, with one that only its owner can read."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(f"{text}\n")
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _access_token(body: dict[str, Any], request: Request) -> str:
    token, kind = body.get("access_token"), to_text(body.get("token_type") or "bearer")
    if not (isinstance(token, str) and re.fullmatch("[ -~]+", token)):
        said = " ".join(to_text(body[key]) for key in ("error", "error_description") if key in body)
        raise request.failure(
            f'gave no usable "access_token". {request.excerpt(said)}'.rstrip(". ")
        )
    if not kind.lower().startswith("bearer"):
        raise request.failure(f'gave a token of type "{request.excerpt(kind)}", and not "Bearer"')
    return token


def _lifetime(body: dict[str, Any]) -> float:
    """In seconds, which some servers give as text. Without one, only a 401 ends the token."""
    try:
        seconds = float(body["expires_in"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return math.inf
    return seconds if seconds > 0 else math.inf
