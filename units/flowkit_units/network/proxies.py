"""Chooses a proxy by HTTP_PROXY, HTTPS_PROXY and NO_PROXY."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from yarl import URL


class Proxies:
    def __init__(self) -> None:
        self._by_scheme = getproxies()
        self._exempt = self._by_scheme.get("no", "").lower().replace(",", " ").split()

    def for_url(self, url: URL) -> str | None:
        proxy = self._by_scheme.get(url.scheme)
        if not proxy or self._is_exempt(url):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _is_exempt(self, url: URL) -> bool:
        host = url.raw_host or ""
        return any(_covers(entry, host) for entry in self._exempt) or bool(
            proxy_bypass(f"{url.host_subcomponent}:{url.port}")
        )


def _covers(entry: str, host: str) -> bool:
    """Match the entries that urllib does not know: `10.0.0.0/8`, `::1`, `*.example.com`."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return entry == "*" or (entry.startswith("*.") and host.endswith(entry[1:]))
