"""Finding the addresses that a host may be reached at. libcurl looks nothing up by itself."""

import asyncio
import math
import socket
import time
from collections.abc import Sequence
from functools import lru_cache, partial

import aiodns
from scrapy.exceptions import CannotResolveHostError

from longline_crawler.failures import NoSuchHost
from longline_crawler.http.addresses import Networks, check_address, is_allowed
from longline_crawler.http.transfer import STALL

_LIFE = 10
_MOST_NAMES = 20_000
_TRIES = 6
"""c-ares starts with the wait that the server's usual answers need, and doubles it for each try.
With its own three, a name that takes a second or two would never be found."""


class Resolver:
    """Asks `servers`, or the system's name servers if there are none, and remembers for a while."""

    def __init__(self, servers: Sequence[str], networks: Networks, seconds: float) -> None:
        """`seconds` bounds a lookup; 0 leaves that to the system's settings."""
        self._seconds = seconds or None
        self._dns, self._networks = (
            aiodns.DNSResolver(list(servers) or None, tries=_TRIES),
            networks,
        )
        self._lookups: dict[str, tuple[float, asyncio.Future[list[str]]]] = {}
        self.is_allowed = lru_cache(maxsize=_MOST_NAMES)(partial(is_allowed, networks=networks))

    async def close(self) -> None:
        await self._dns.close()

    async def addresses(self, name: str, *, trusted: bool) -> list[str]:
        """Those that the address rule allows, or all for a `trusted` name. Never empty."""
        expiry, lookup = self._lookups.get(name, (0, None))
        if lookup is None or expiry < time.monotonic():
            if len(self._lookups) >= _MOST_NAMES:
                self._lookups.clear()
            lookup = asyncio.ensure_future(self._look_up_fairly(name))
            lookup.add_done_callback(partial(self._remember, name))
            self._lookups[name] = math.inf, lookup
        found = await asyncio.shield(lookup)
        allowed = found if trusted else list(filter(self.is_allowed, found))
        if not allowed:
            check_address(found[0], self._networks)
        return allowed

    def _remember(self, name: str, lookup: asyncio.Future[list[str]]) -> None:
        self._lookups[name] = time.monotonic() + _LIFE, lookup
        if lookup.cancelled() or lookup.exception():
            del self._lookups[name]

    async def _look_up_fairly(self, name: str) -> list[str]:
        """A lookup that failed while the worker stood still says nothing of the name."""
        due = time.monotonic() + (self._seconds or math.inf)
        try:
            return await self._look_up(name)
        except CannotResolveHostError:
            if time.monotonic() < due + STALL:
                raise
        return await self._look_up(name)

    async def _look_up(self, name: str) -> list[str]:
        try:
            async with asyncio.timeout(self._seconds):
                answer = await self._dns.getaddrinfo(name, type=socket.SOCK_STREAM)
        except TimeoutError:
            raise CannotResolveHostError(f"{name}: no answer within {self._seconds:g} s") from None
        except aiodns.error.DNSError as error:
            is_missing = error.args[0] == aiodns.error.ARES_ENOTFOUND
            kind = NoSuchHost if is_missing else CannotResolveHostError
            raise kind(f"{name}: {error.args[-1]}") from None
        if not answer.nodes:
            raise CannotResolveHostError(f"{name} has no address")
        return list(dict.fromkeys(node.addr[0].decode() for node in answer.nodes))
