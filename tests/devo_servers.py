"""Servers on loopback that expect what Devo's SDK sends. Use each in a `with` block."""

import json
import re
import socketserver
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import trustme

COLUMNS = {"m": {"at": {"type": "timestamp", "index": 1}, "n": {"type": "int8", "index": 0}}}


def credentials(authority, folder):
    folder.mkdir()
    client = authority.issue_cert("domain.example")
    pems = client.private_key_pem, client.cert_chain_pems[0], authority.cert_pem
    files = {name: str(folder / name) for name in ("key_file", "cert_file", "chain_file")}
    for pem, file in zip(pems, files.values(), strict=True):
        pem.write_to_path(file)
    return files


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as connection:
            super().finish_request(connection, address)


@contextmanager
def _serving(handler, folder, **state):
    """A client's key and certificates are written to the folder, and named in `files`."""
    authority = trustme.CA()
    with Server(("127.0.0.1", 0), handler) as server:
        server.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(server.tls)
        authority.configure_trust(server.tls)
        vars(server).update(state, files=credentials(authority, folder), received=[])
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Relay(socketserver.StreamRequestHandler):
    def handle(self):
        time.sleep(self.server.pause)
        if not self.server.hangs_up:
            self.server.received += self.rfile


@contextmanager
def devo_relay(folder):
    with _serving(Relay, folder, pause=0, hangs_up=False) as server:
        server.tls.verify_mode = ssl.CERT_REQUIRED
        yield server


def delivered(relay):
    line = re.compile(rb"<14>Jan  1 00:00:00 \S+ my\.app\.a\.b: (.*)\n")
    return [json.loads(line.fullmatch(each)[1]) for each in relay.received]


class Api(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, over=False)
        self.server.received.append(request)
        self.close_connection = True
        try:
            self.send_response(self.server.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for line in self.server.lines:
                if line is None:
                    return
                data = line if isinstance(line, bytes) else json.dumps(line).encode() + b"\r\n"
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            request.over = True

    def log_message(self, *_):
        pass


def devo_api(folder):
    return _serving(Api, folder, status=200, lines=[COLUMNS])
