"""Sends requests with an OAuth 2 access token, which is kept in memory only."""

import asyncio
import time
from collections.abc import Hashable
from dataclasses import replace
from weakref import WeakValueDictionary

import msgspec
from multidict import CIMultiDict

from flowkit import CallError, Context
from flowkit_units.network.auth import OAuth2
from flowkit_units.network.exchange import Client, Refused, Reply, ServedCount
from flowkit_units.network.request import Request
from flowkit_units.network.token_endpoint import Token, TokenEndpoint

_MOST_RENEWALS = 3
_SECONDS_AFTER_A_REFUSAL = 5
_SECONDS_TO_FINISH = 2


class _TokenCache:
    """The current token, and the one request for the next that all callers wait for."""

    def __init__(self, endpoint: TokenEndpoint) -> None:
        self.token: Token | None = None
        self.accepted: Token | None = None
        """The token of the latest request that succeeded."""
        self._endpoint = endpoint
        self._fetching: asyncio.Task[Token | CallError] | None = None
        self._refused_until = 0.0
        """Until then a refusal stands for all calls, so that a backlog cannot lock the account."""

    async def get(self, client: Client, ctx: Context) -> Token:
        if self.token and not self.token.expiring:
            return self.token
        if not self._fetching or (
            self._fetching.done() and time.monotonic() >= self._refused_until
        ):
            self._fetching = asyncio.create_task(self._fetch(client, ctx))
        # A call that times out must not cancel the request: its reply may hold a new refresh token.
        outcome = await asyncio.shield(self._fetching)
        if isinstance(outcome, CallError):
            message = f"cannot get an access token: {outcome}"
            raise CallError(message, permanent=outcome.permanent, retry_after=outcome.retry_after)
        return outcome

    async def _fetch(self, client: Client, ctx: Context) -> Token | CallError:
        try:
            self.token = await self._endpoint.fetch(client, ctx)
        except CallError as error:
            if error.permanent:
                self._refused_until = time.monotonic() + _SECONDS_AFTER_A_REFUSAL
            return error
        return self.token

    async def finish(self) -> None:
        """Give a request that is under way a moment to save its refresh token."""
        if (task := self._fetching) and not task.done():
            await asyncio.wait([task], timeout=_SECONDS_TO_FINISH)
            task.cancel()
            await asyncio.wait([task])


_caches: WeakValueDictionary[Hashable, _TokenCache] = WeakValueDictionary()
"""Units with equal settings share a token, as a server may revoke one when it issues the next."""


class AuthorizedClient:
    """Stands in for a Client's `send`."""

    def __init__(self, client: Client, auth: OAuth2, ctx: Context) -> None:
        self._client = client
        self._ctx = ctx
        file = ctx.path(auth.refresh_token_file).resolve() if auth.refresh_token_file else None
        key = asyncio.get_running_loop(), file, msgspec.json.encode(auth)
        self._cache = _caches.setdefault(key, _TokenCache(TokenEndpoint(auth, file)))

    async def close(self) -> None:
        await self._cache.finish()

    async def send(self, request: Request, served: ServedCount | None = None) -> Reply:
        """After a 401 the request is sent again with a new token, which counts as no retry.

        A 401 for the new token stands, unless there is a sign that this one has run out too.
        """
        if request.cross_origin:
            return await self._client.send(request, served)
        cache, renewals = self._cache, 0
        while True:
            token = await cache.get(self._client, self._ctx)
            try:
                reply = await self._client.send(_with_token(request, token.text), served)
            except Refused as error:
                if error.status != 401 or error.cross_origin or renewals == _MOST_RENEWALS:
                    raise
                ran_out = token.expiring or token is cache.accepted or token is not cache.token
                if renewals and not ran_out:
                    raise
                if cache.token is token:
                    cache.token = None
                renewals += 1
            else:
                cache.accepted = token
                return reply


def _with_token(request: Request, token: str) -> Request:
    headers = CIMultiDict(request.headers)
    headers["Authorization"] = f"Bearer {token}"
    return replace(request, headers=headers, secrets=(token,))
