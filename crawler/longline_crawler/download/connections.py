"""Sending one HTTP request on a pooled connection, with the address rule applied to each address.

This is aiohttp below its ClientSession, whose redirects, cookies and silent second tries are all
unwanted here, and cost a quarter of a small fetch.
"""

import asyncio
import resource
import socket
import ssl
from collections.abc import Sequence
from typing import Any, NamedTuple

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from longline_crawler.download.addresses import Networks, Resolver, check_address

MAX_HEADERS = 256
MAX_HEADER_BYTES = 32_768

_AUTOMATIC_HEADERS = ("Accept", "Accept-Encoding", "User-Agent", "Content-Type")
_NO_LIMIT = aiohttp.ClientTimeout()


class Proxy(NamedTuple):
    """The proxy that one request goes through."""

    url: URL
    headers: CIMultiDict[str]
    """For the request that opens a tunnel."""
    connect_timeout: float


class Answer(NamedTuple):
    """A response whose headers have come, and where it came from."""

    response: aiohttp.ClientResponse
    """Its body is still to be read, and it must be released."""
    address: str | None
    certificate: bytes | None


class Connections:
    """One pool of connections, with one address rule and one local address."""

    def __init__(self, networks: Networks | None, name_servers: Sequence[str], bind: Any) -> None:
        """`networks` is None for hosts that may have any address."""
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._networks, self._resolver = networks, Resolver(name_servers, networks)
        self._loop = asyncio.get_running_loop()
        self._connector = aiohttp.TCPConnector(
            resolver=self._resolver,
            limit=0,
            # Idle connections must close before a broad crawl runs out of descriptors.
            keepalive_timeout=min(15, files / 4_000) if files > 0 else 15,
            local_addr=(bind, 0) if isinstance(bind, str) else bind,
            socket_factory=self._checked_socket,
        )

    async def close(self) -> None:
        await self._connector.close()
        await self._resolver.close()

    def _checked_socket(self, address: Any) -> socket.socket:
        family, kind, protocol, _, peer = address
        if self._networks is not None:
            check_address(peer[0], self._networks)
        return socket.socket(family, kind, protocol)

    async def send(
        self,
        method: str,
        url: str,
        headers: CIMultiDict[str],
        body: bytes,
        tls: ssl.SSLContext | None,
        proxy: Proxy | None,
    ) -> Answer:
        """Returns once the response's headers have come. Raises aiohttp's errors and OSError."""
        has_all = "Accept" in headers and "Accept-Encoding" in headers and "User-Agent" in headers
        request = aiohttp.ClientRequest(
            method,
            URL(url, encoded=True),
            headers=headers,
            skip_auto_headers=None
            if has_all and method == "GET" and not body
            else _AUTOMATIC_HEADERS,
            data=body or None,
            loop=self._loop,
            session=None,
            ssl=tls or True,
            proxy=proxy.url if proxy else None,
            proxy_headers=proxy.headers if proxy else None,
        )
        limit = aiohttp.ClientTimeout(sock_connect=proxy.connect_timeout) if proxy else _NO_LIMIT
        connection = await self._connector.connect(request, [], limit)
        try:
            protocol, transport = connection.protocol, connection.transport
            if protocol is None or transport is None:
                raise aiohttp.ServerDisconnectedError
            peer, secure = (
                transport.get_extra_info("peername"),
                transport.get_extra_info("ssl_object"),
            )
            certificate = secure.getpeercert(True) if secure else None
            protocol.set_response_params(
                skip_payload=method == "HEAD",
                read_until_eof=True,
                auto_decompress=False,
                read_bufsize=1 << 18,
                max_field_size=MAX_HEADER_BYTES,
                max_headers=MAX_HEADERS,
            )
            response = await request.send(connection)
            try:
                await response.start(connection)
            except BaseException:
                response.close()
                raise
        except BaseException:
            connection.close()
            raise
        return Answer(response, peer[0] if peer else None, certificate)
