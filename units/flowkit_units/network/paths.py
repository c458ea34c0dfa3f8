"""The paths that the Webhooks of this process serve, or are about to."""

from urllib.parse import unquote

_reserved: set[tuple[int, str]] = set()


def route_key(path: str) -> str:
    """The form in which paths are compared, whether a setting or a request spelled them."""
    return unquote(path).strip("/")


def reserve(port: int, path: str) -> None:
    _reserved.add((port, route_key(path)))


def is_reserved(port: int, key: str) -> bool:
    return (port, key) in _reserved
