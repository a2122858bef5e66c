"""Getting a connection for a request: its addresses, its pool, and a handle to run it on."""

import resource
from functools import lru_cache

import pycurl
from scrapy.exceptions import CannotResolveHostError

from longline_crawler.failures import ProxyError
from longline_crawler.http.addresses import check_address, literal_address
from longline_crawler.http.names import Resolver
from longline_crawler.http.pool import Pool
from longline_crawler.http.proxies import Proxy
from longline_crawler.http.sockets import Sockets
from longline_crawler.http.transfer import Options, Transfer
from longline_shared.settings import Settings

_POOLS = 16
"""libcurl slows as one pool grows."""
_MOST_IDLE_CONNECTIONS, _MOST_SPARE_HANDLES = 4_000, 512
_OTHER_DESCRIPTORS = 128


def most_fetches() -> int:
    """As many as the descriptor limit allows, if each tries two addresses and leaves one open."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max((files - _OTHER_DESCRIPTORS) // 3, _POOLS) if files > 0 else 10**6


def _is_name(host: str) -> bool:
    return ":" not in host and not host.rpartition(".")[2].isdigit()


@lru_cache(maxsize=16_384)
def _place_of(origin: str) -> tuple[str, int, bool]:
    """Its host and port, and whether the host is a name."""
    scheme, _, authority = origin.partition("://")
    host, colon, port = authority.rpartition(":")
    if colon and port.isdigit():
        return host, int(port), _is_name(host)
    return authority, 443 if scheme == "https" else 80, _is_name(authority)


class Connections:
    """Owns the worker's connections, and applies the address rule to each."""

    def __init__(self, settings: Settings, usual: Options, seconds: float) -> None:
        """Every handle has the `usual` options, and a lookup may take `seconds`."""
        self._networks, self._usual = settings.allowed_networks, usual
        self._resolver = Resolver(settings.dns_servers, settings.allowed_networks, seconds)
        most = min(most_fetches(), _MOST_IDLE_CONNECTIONS) // _POOLS
        self._sockets = Sockets()
        self._pools = [Pool(most, self._sockets) for _ in range(_POOLS)]
        self._spare: list[Transfer] = []

    async def close(self) -> None:
        for pool in self._pools:
            pool.close()
        self._sockets.close()
        self._spare.clear()
        await self._resolver.close()

    def pool_for(self, origin: str) -> Pool:
        return self._pools[hash(origin) % _POOLS]

    async def transfer_to(
        self, origin: str, proxy: Proxy | None, special: Options, *, trusted: bool
    ) -> Transfer:
        """A handle that is set to reach the origin. A `trusted` host may have any address, as a
        proxy always may. Give it back with `done`."""
        (host, port, is_name), names = _place_of(origin), []
        if proxy and not trusted and (address := literal_address(host)):
            check_address(address, self._networks)
        if proxy and _is_name(proxy.host):
            try:
                names.append(await self._entry(proxy.host, proxy.port, trusted=True))
            except CannotResolveHostError as error:
                raise ProxyError(str(error)) from None
        if is_name and not (proxy and proxy.looks_names_up):
            names.append(await self._entry(host, port, trusted=trusted))
        if special or not self._spare:
            transfer = Transfer(self._usual, special)
        else:
            transfer = self._spare.pop()
        if names:
            transfer.curl.setopt(pycurl.RESOLVE, names)
        transfer.may_connect = None if trusted or proxy else self._resolver.is_allowed
        return transfer

    def done(self, transfer: Transfer) -> None:
        """Raises Declined if the address rule has kept it from connecting."""
        refused = None if transfer.was_sent else transfer.refused_address
        is_fit = not (transfer.special or transfer.is_paused or transfer.paused_for)
        transfer.reset()
        if not is_fit or len(self._spare) >= _MOST_SPARE_HANDLES:
            transfer.curl.close()
        else:
            self._spare.append(transfer)
        if refused:
            check_address(refused, self._networks)

    async def _entry(self, host: str, port: int, *, trusted: bool) -> str:
        found = await self._resolver.addresses(host, trusted=trusted)
        return f"+{host}:{port}:" + ",".join(f"[{a}]" if ":" in a else a for a in found)
