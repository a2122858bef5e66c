"""Looking up host names for Longline's own HTTP handler."""

import socket
from collections.abc import Sequence
from typing import Any

from aiohttp import AsyncResolver
from aiohttp.abc import ResolveResult

from crawler.addresses import Networks, is_allowed


class Resolver(AsyncResolver):
    """Asks `servers`, or the system's name servers if there are none.

    Of a name with several addresses it keeps those that the address rule allows, or else one for
    the connection's own check to refuse: aiohttp loses a refusal when it races several addresses.
    """

    def __init__(self, servers: Sequence[str], networks: Networks | None) -> None:
        """`networks` is None for hosts that may have any address."""
        options: dict[str, Any] = {"nameservers": list(servers)} if servers else {}
        super().__init__(**options)
        self._networks = networks

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        if self._networks is None or len(found) == 1:
            return found
        allowed = [entry for entry in found if is_allowed(entry["host"], self._networks)]
        return allowed or found[:1]
