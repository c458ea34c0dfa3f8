"""A token endpoint and an API that wants its tokens, on one loopback server."""

import secrets
import time
from base64 import b64decode
from urllib.parse import parse_qsl, unquote_plus

from aiohttp import web

from tests.http_servers import HttpServer

CLIENT_ID, CLIENT_SECRET = "my:client", "p@ss w+rd/é%41"


class OAuthServer(HttpServer):
    """`api` answers the requests that have a good token. Only the newest token is good."""

    def __init__(self, api=lambda request: {"ok": True}, lifetime=3600):
        super().__init__(self._answer)
        self.api = api
        self.lifetime = lifetime
        self.refresh_token = None
        """If set, the one that is accepted."""
        self.rotates = False
        self.outage = None
        """If set, a function that answers in place of the token endpoint."""
        self.issued = []
        self.forms = []
        self._good_until = 0

    def auth(self, **more):
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        return {"type": "oauth2", "token_url": f"{self.url}/token", **client, **more}

    def revoke(self):
        self._good_until = 0

    def _answer(self, request):
        if request.path == "/token":
            self.forms.append(dict(parse_qsl(self.requests[-1].body.decode())))
            return self.outage(request) if self.outage else self.issue(request, self.forms[-1])
        given = request.headers.get("Authorization")
        if time.monotonic() >= self._good_until or given != f"Bearer {self.issued[-1]}":
            return web.Response(status=401, text=f"{given} is no good")
        return self.api(request)

    def issue(self, request, form):
        client = [form.get("client_id"), form.get("client_secret")]
        if basic := request.headers.get("Authorization"):
            client = [*map(unquote_plus, b64decode(basic.split()[1]).decode().split(":"))]
        if client not in ([CLIENT_ID, CLIENT_SECRET], ["public", None]):
            return web.json_response({"error": "invalid_client", "got": client}, status=401)
        if form.get("refresh_token") != self.refresh_token:
            return web.json_response({"error": "invalid_grant", "got": form}, status=400)
        self.issued.append(f"at/{secrets.token_hex(12)}+=")
        self._good_until = time.monotonic() + self.lifetime
        reply = {
            "access_token": self.issued[-1],
            "token_type": "bearer",
            "expires_in": self.lifetime,
        }
        if self.rotates:
            reply["refresh_token"] = self.refresh_token = f"rt-{secrets.token_hex(12)}"
        return reply
