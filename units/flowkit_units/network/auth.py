"""The `auth` setting of Http."""

from collections.abc import Iterator
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from flowkit_units.network.hosts import is_loopback

_HAVE_THEIR_OWN_SETTING = ("client_id", "client_secret", "scope", "refresh_token")


class OAuth2(msgspec.Struct, frozen=True):
    """How to get an OAuth 2 access token: with a refresh token, or else by client credentials."""

    type: Literal["oauth2"]
    """The kind of authentication."""
    token_url: str
    """The token endpoint. It must be `https`, unless it is on this machine."""
    client_id: str
    """The client's identifier."""
    client_secret: str | None = None
    """The client's password. Write it as `#{env:NAME}`. A public client has none."""
    scope: list[str] | str | None = None
    """The scopes to ask for."""
    refresh_token: str | None = None
    """A refresh token, for access on a user's behalf. Write it as `#{env:NAME}`."""
    refresh_token_file: str | None = None
    """Instead of `refresh_token`: a file that holds it, and that gets each replacement."""
    credentials_in: Literal["header", "body"] = "header"
    """Whether the client's identifier and password go as basic authentication, or in the form."""
    params: dict[str, str] = {}
    """More fields for the token request, such as `audience`."""

    def problems(self) -> Iterator[tuple[str, str]]:
        if not _is_confidential(self.token_url):
            yield "token_url", 'credentials go only over TLS. Write a URL that starts "https://".'
        for name in ("client_id", "client_secret", "refresh_token", "refresh_token_file"):
            if (value := getattr(self, name)) is not None and not value.strip():
                yield name, "is empty."
        if self.refresh_token is not None and self.refresh_token_file is not None:
            yield "refresh_token", 'is not used beside "refresh_token_file". Put it in that file.'
        if (self.client_secret, self.refresh_token, self.refresh_token_file) == (None,) * 3:
            yield "client_secret", 'is needed unless there is a "refresh_token".'
        for name in self.params:
            if name in _HAVE_THEIR_OWN_SETTING:
                yield "params", f'"{name}" has a setting of its own, beside "params".'


def _is_confidential(url: str) -> bool:
    """RFC 6749 requires TLS for a token endpoint. Nothing leaves the machine on loopback."""
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 else None
    except ValueError:
        return False
    if not host:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
