import os
import re
import select
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from flowkit import (
    Call,
    CallError,
    Duration,
    Event,
    Loaded,
    TemplatedText,
    duration,
    to_json,
    to_text,
)
from flowkit_units.devo.settings import connection_settings, unset
from flowkit_units.network.hosts import ascii_domain
from flowkit_units.threads import Threads

if TYPE_CHECKING:
    from ssl import SSLSocket

_TLS_FILES = ("key_file", "cert_file", "chain_file")
_VARIABLES = {
    "address": "DEVO_SENDER_ADDRESS",
    "key_file": "DEVO_SENDER_KEY",
    "cert_file": "DEVO_SENDER_CERT",
    "chain_file": "DEVO_SENDER_CHAIN",
}
_ADDRESS = re.compile(r"([\w.-]+)(?::(\d{1,5}))?")
_TABLE = re.compile(r"[\w.-]+", re.ASCII)
_TABLE_RULE = 'is not the name of a Devo table. Use letters, digits, "_", "-" and dots'


class DevoSink(Call):
    """Send each event to a Devo table as one line of JSON, over TLS with a client certificate."""

    table: TemplatedText
    """The table, such as `my.app.orders.paid`."""
    address: str | None = None
    """The relay, as `host` or `host:port`. By default, the variable `DEVO_SENDER_ADDRESS`."""
    key_file: Loaded[str] | None = None
    """The domain's private key. By default, the variable `DEVO_SENDER_KEY`."""
    cert_file: Loaded[str] | None = None
    """The domain's certificate. By default, the variable `DEVO_SENDER_CERT`."""
    chain_file: Loaded[str] | None = None
    """The authorities that the relay is checked against. By default, `DEVO_SENDER_CHAIN`."""
    timeout: Duration | None = "30s"
    """How long sending one batch may take."""

    outputs = ("done",)
    batch_size = 5000
    needs_clock = False

    def problems(self) -> Iterable[tuple[str, str]]:
        if "{" not in self.table and not _TABLE.fullmatch(self.table):
            yield "table", f'"{self.table}" {_TABLE_RULE}, as in "my.app.orders.paid".'
        if any(getattr(self, name) for name in _TLS_FILES):
            yield from unset(_TLS_FILES, connection_settings(self, _VARIABLES), _VARIABLES)

    def launch_problems(self) -> Iterable[tuple[str, str]]:
        found = connection_settings(self, _VARIABLES)
        yield from unset(_VARIABLES, found, _VARIABLES)
        if found["address"] and not _ADDRESS.fullmatch(found["address"]):
            yield "address", f'"{found["address"]}" is not an address. Write "host:port".'

    def requires(self) -> Mapping[str, str]:
        return {"devo": "devo"}

    def open(self) -> None:
        self._table = self.ctx.template(self.table)
        self._threads = Threads()

    def close(self) -> None:
        self._threads.close()

    def rehearse(self, event: Event) -> None:
        self.ctx.preview({"table": self._table_for(event), "event": event})
        self.ctx.emit("done", event)

    async def perform_batch(self, events: list[Event]) -> Mapping[int, Exception]:
        from devo.sender import Sender

        # Without all three files the SDK would connect all the same, and verify nothing.
        for setting, message in self.launch_problems():
            raise CallError(f"{setting}: {message}", permanent=True)
        found = connection_settings(self, _VARIABLES)
        files = [self.ctx.path(found[name]) for name in _TLS_FILES]
        for name, file in zip(_TLS_FILES, files, strict=True):
            if not file.is_file():
                raise CallError(f"{name}: there is no file {file}", permanent=True)
        lines, rejected = [], {}
        header = cache(lambda table: Sender.compose_mem(table).encode())
        for index, event in enumerate(events):
            try:
                lines.append(header(self._table_for(event)) + to_json(event) + b"\n")
            except Exception as error:
                rejected[index] = error
        if lines:
            await self._threads.run(self._send, lines, found["address"], *map(str, files))
        return rejected

    def _table_for(self, event: Event) -> str:
        if not _TABLE.fullmatch(table := to_text(self._table.render(event))):
            raise ValueError(f'"{table[:200]}" {_TABLE_RULE}')
        return table

    def _send(self, lines: list[bytes], address: str, key: str, cert: str, chain: str) -> None:
        from devo.sender import DevoSenderException, Sender, SenderConfigSSL

        host, _, port = address.partition(":")
        relay = ascii_domain(host), int(port or os.environ.get("DEVO_SENDER_PORT") or 443)
        seconds = duration(self.timeout or "1d").total_seconds()
        try:
            sender = Sender(SenderConfigSSL(relay, key, cert, chain), timeout=seconds)
            try:
                # `zip` compresses nothing here. It makes the SDK write in small pieces: otherwise
                # it starts over whenever the socket's buffer fills, and garbles the lines.
                sender.send_raw(b"".join(lines), zip=True)
                _await_clean_close(sender.socket, seconds)
            finally:
                if sender.socket:
                    sender.socket.close()
                    sender.socket = None
        except (DevoSenderException, OSError) as error:
            raise CallError(f"cannot send to {host}:{relay[1]}: {error}") from None


def _await_clean_close(connection: "SSLSocket", seconds: float) -> None:
    """Devo acknowledges nothing, but a relay that refused us, or left lines unread, ends badly."""
    import ssl

    try:
        _shut_down_tls(connection, seconds)
    except ssl.SSLEOFError as error:
        if error.reason != "UNEXPECTED_EOF_WHILE_READING":  # that one is a close, and not a reset
            raise
    if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))  # the relay had closed before the lines came


def _shut_down_tls(connection: "SSLSocket", seconds: float) -> None:
    import ssl

    while True:
        try:
            connection.unwrap()
            return
        except ssl.SSLWantWriteError:
            if not select.select([], [connection], [], seconds)[1]:
                raise TimeoutError("the relay stopped reading") from None
        except ssl.SSLWantReadError:
            break
    socket.socket.shutdown(connection, socket.SHUT_WR)  # SSLSocket's own would stop decrypting
    # Without this, a reset would look like a clean close.
    connection.suppress_ragged_eofs = False  # type: ignore[attr-defined]
    while select.select([connection], [], [], seconds)[0]:
        with suppress(ssl.SSLWantReadError):
            if not (socket.socket.recv(connection, 1, socket.MSG_PEEK) and connection.recv(4096)):
                return
    raise TimeoutError("the relay did not close the connection")
