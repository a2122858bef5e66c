"""One signed POST to a webhook, within the address rule."""

import base64
import errno
import hmac
import os
import socket
import ssl
import time
from contextlib import suppress

import aiohttp
from yarl import URL

from longline_shared.addresses import is_allowed
from longline_shared.settings import Settings, signing_key
from longline_shared.urls import parse_seed

_FORBIDDEN = "the address is not public, and not in ALLOWED_NETWORKS"
_CONNECT_TIMEOUT = 4
"""Seconds, after which a name's next address gets its chance."""
_DNS_TRIES = 6
"""With its own three, c-ares gives up on a name that takes a second or two."""


class WebhookPoster:
    """Makes each POST on a connection of its own, with no proxy, redirect or cookie."""

    def __init__(self, settings: Settings) -> None:
        self._networks = settings.allowed_networks
        self._key = signing_key(settings.webhook_secret) if settings.webhook_secret else None
        self._tls = ssl.create_default_context()
        servers = list(settings.dns_servers) or None
        self._resolver = aiohttp.AsyncResolver(nameservers=servers, tries=_DNS_TRIES)

    async def aclose(self) -> None:
        await self._resolver.close()

    async def post(self, webhook: str, message_id: str, body: bytes) -> int:
        """Returns the answer's status, and reads none of its body. The caller limits the time.

        What this raises may hold the URL, so only `describe_failure` may put it into words.
        """
        url, login = parse_seed(webhook)
        sockets: list[socket.socket] = []

        def open_socket(found: aiohttp.AddrInfoType) -> socket.socket:
            family, kind, protocol, _, address = found
            if not is_allowed(str(address[0]), self._networks):
                raise OSError(errno.EACCES, _FORBIDDEN)
            sockets.append(socket.socket(family, kind, protocol))
            return sockets[-1]

        connector = aiohttp.TCPConnector(
            ssl=self._tls,
            resolver=self._resolver,
            use_dns_cache=False,
            force_close=True,
            happy_eyeballs_delay=None,
            socket_factory=open_socket,
        )
        timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT)
        headers = self._headers(message_id, body, login)
        try:
            async with (
                aiohttp.ClientSession(
                    connector=connector, timeout=timeout, auto_decompress=False, trust_env=False
                ) as session,
                session.post(
                    URL(str(url), encoded=True), data=body, headers=headers, allow_redirects=False
                ) as answer,
            ):
                return answer.status
        finally:
            # Or TLS would keep the descriptor for 30 s, for a receiver that hangs to say goodbye.
            for each in sockets:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def _headers(self, message_id: str, body: bytes, login: str | None) -> dict[str, str]:
        now = int(time.time())
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "Longline",
            "webhook-id": message_id,
            "webhook-timestamp": str(now),
        }
        if self._key:
            signature = hmac.digest(self._key, f"{message_id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = "v1," + base64.b64encode(signature).decode()
        if login is not None:
            headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
        return headers


def describe_failure(error: Exception) -> str:
    """Why a POST failed, with no part of its URL."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host's name was not found"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "the certificate is not trusted, or not valid for the host"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientResponseError):
        return "the answer is not HTTP, or its headers are too large"
    if isinstance(error, aiohttp.ClientOSError) and error.errno:
        return _FORBIDDEN if _FORBIDDEN in str(error) else os.strerror(error.errno)
    return type(error).__name__
