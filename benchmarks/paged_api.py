"""A paged API on loopback, whose pages are made beforehand so that it takes little time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import parse_qsl, urlsplit

import orjson

from benchmarks import inputs

ROWS_PER_HOUR = 1000
PAGES_PER_HOUR = 2


@contextmanager
def paged_api(hours: int) -> Iterator[str]:
    """Gives its address. `/orders?from=TIME` is the first page of an hour from `inputs.START`."""
    rows, pages = inputs.sales(hours * ROWS_PER_HOUR), []
    for following in range(1, hours * PAGES_PER_HOUR + 1):
        link = f"/orders?page={following}" if following % PAGES_PER_HOUR else None
        some = list(islice(rows, ROWS_PER_HOUR // PAGES_PER_HOUR))
        pages.append(orjson.dumps({"orders": some, "next": link}))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            if "from" in query:
                hour = (datetime.fromisoformat(query["from"]) - inputs.START) // timedelta(hours=1)
                query["page"] = hour * PAGES_PER_HOUR
            page = pages[int(query["page"])]
            head = (
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
            )
            self.wfile.write(head % len(page) + page)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
