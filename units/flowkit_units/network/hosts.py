"""Hosts and ports, as settings give them."""

from ipaddress import ip_address
from typing import Annotated

import msgspec

Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def ascii_domain(name: str) -> str:
    """Spell a domain as DNS has it, by IDNA 2008. Raises ValueError if it cannot be one.

    Python's own codec and its sockets follow IDNA 2003, which turns straße.de into strasse.de.
    """
    if name.isascii():
        return name.lower()
    import idna

    try:
        return idna.encode(name, uts46=True).decode()
    except UnicodeError as error:
        raise ValueError(f'"{name}" is not a domain: {error}') from None
