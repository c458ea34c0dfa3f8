"""Reads an HTTP body, without trusting its sender about the size."""

import gzip
import zlib
from collections.abc import Iterable
from io import BytesIO

from aiohttp import StreamReader

_UNREADABLE_CODINGS = ("br", "zstd", "compress", "x-compress")


class GarbledBody(Exception):
    """The compressed data is damaged or incomplete."""


class UnreadableCoding(Exception):
    """The body is compressed in a way that flowkit cannot undo. The argument names it."""


async def received(stream: StreamReader, limit: int) -> bytes:
    """Return the body as it was sent, or just enough of it to show that it is over the limit."""
    data = bytearray()
    while len(data) <= limit and (chunk := await stream.readany()):
        data += chunk
    return bytes(data)


def decoded(data: bytes, content_encodings: Iterable[str], limit: int) -> bytes:
    """Return the decompressed body, or just enough of it to show that it is over the limit.

    aiohttp's own decompression must be off: it knows neither `x-gzip` nor a list of codings, and
    does not notice when gzip is cut short.
    """
    for coding in reversed(",".join(content_encodings).lower().split(",")):
        if 0 < len(data) <= limit:
            try:
                data = _decompressed(data, coding.strip(), limit + 1)
            except (OSError, EOFError, zlib.error):
                raise GarbledBody from None
    return data


def _decompressed(data: bytes, coding: str, most: int) -> bytes:
    if coding in ("gzip", "x-gzip"):
        return gzip.GzipFile(fileobj=BytesIO(data)).read(most)
    if coding == "deflate":
        has_zlib_header = data[0] & 0x0F == zlib.DEFLATED  # RFC 9110 notes that some omit it
        inflater = zlib.decompressobj(zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS)
        data = inflater.decompress(data, most)
        if len(data) < most and not inflater.eof:
            raise EOFError
    elif coding in _UNREADABLE_CODINGS:
        raise UnreadableCoding(coding)
    return data  # servers also put words such as "identity", "none" and "UTF-8" in that header
