"""Longline's download handler: from a Scrapy request to a response, within limits."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Self
from urllib.parse import quote

import pycurl
import structlog
from cryptography.hazmat.primitives.serialization import Encoding
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import Response

from longline_crawler.byte_budget import Share, budget_of
from longline_crawler.failures import BadCertificate
from longline_crawler.http import lenient
from longline_crawler.http.chains import HANDSHAKE_ONLY, LACKS_ISSUER, Chains, chain_of
from longline_crawler.http.connections import Connections
from longline_crawler.http.errors import NotSent, Overdue, SendAgain, SloppyHeaders
from longline_crawler.http.exchange import HARMLESS, Exchange, Limits
from longline_crawler.http.proxies import Proxy
from longline_crawler.http.sending import Sending
from longline_crawler.http.tls import Trust
from longline_crawler.http.transfer import NEW_CONNECTION, Options
from longline_crawler.recent import Recent
from longline_shared.urls import Url, host_of, resolve

log = structlog.get_logger(__name__)

_WAIT_FOR_DESCRIPTORS = 0.2
_FOR_ISSUER = "longline_issuer"
_ISSUER_META = {_FOR_ISSUER: True, "download_maxsize": 100_000, "download_timeout": 10}


def _method_options(request: Request) -> Options:
    method, body = request.method, request.body
    if method == "HEAD":
        return {pycurl.NOBODY: True}
    options: dict[int, Any] = {pycurl.CUSTOMREQUEST: quote(method)}
    if body or method in ("POST", "PUT", "PATCH"):
        options[pycurl.POSTFIELDS] = body
    return options


async def resending(send: Callable[[Sending], Awaitable[Response]], sending: Sending) -> Response:
    """For a fetch that needs no new permit to be sent again."""
    while True:
        try:
            return await send(sending)
        except SendAgain as error:
            await sending.prepare_resend(error)


class HttpHandler:
    """Fetches HTTP and HTTPS, directly or through a proxy, which may have any address."""

    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, settings = crawler, crawler.settings
        self._limits = Limits(
            settings.getfloat("DOWNLOAD_TIMEOUT"),
            settings.getint("DOWNLOAD_MAXSIZE"),
            settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS"),
        )
        self._budget, self._warnsize = budget_of(crawler), settings.getint("DOWNLOAD_WARNSIZE")
        self._trust, self._bind = Trust(settings), settings["DOWNLOAD_BIND_ADDRESS"]
        # Reading a chain out of libcurl is slow, and the built-in spiders have no use for it.
        self._keeps_certificates = not getattr(crawler.spidercls, "is_built_in", False)
        usual = {**self._trust.options, pycurl.OPT_CERTINFO: self._keeps_certificates}
        own, seconds = settings["LONGLINE"], self._limits.seconds
        self._is_alone = "longline_connections" not in vars(crawler)
        shared: dict[str, Connections] = vars(crawler).get("longline_connections", {})
        if (key := repr((own.allowed_networks, own.dns_servers, usual, seconds))) not in shared:
            shared[key] = Connections(own, usual, seconds)
        self._connections = shared[key]
        self._chains = Chains(self._trust.authorities)
        self._certificates = Recent[bytes]()
        self._sloppy = Recent[bool]()
        """The origins whose headers libcurl has refused."""

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def close(self) -> None:
        if self._is_alone:
            await self._connections.close()

    async def download_request(self, request: Request) -> Response:
        return await self._fetch_now(request, resolve(request.url), trusted=False)

    async def _fetch_now(self, request: Request, url: Url, *, trusted: bool) -> Response:
        sending = Sending(Share(self._budget, is_unqueued=True), is_trusted=trusted)
        try:
            return await resending(partial(self.fetch, request, url), sending)
        finally:
            sending.share.release()

    async def fetch(self, request: Request, url: Url, sending: Sending) -> Response:
        """`url` is the request's own as a browser sends it."""
        origin, connections, trusted = url.origin, self._connections, sending.is_trusted
        proxy = Proxy.of(request, origin) if request.meta.get("proxy") else None
        exchange = Exchange(self._crawler, request, url, proxy, self._limits)
        while True:
            special = self._special(request, origin, proxy, sending.is_resend)
            transfer = await connections.transfer_to(origin, proxy, special, trusted=trusted)
            try:
                if time.monotonic() > sending.use_by:
                    raise Overdue
                response = await exchange.run(transfer, connections.pool_for(origin), sending)
                if 0 < request.meta.get("download_warnsize", self._warnsize) < transfer.size:
                    log.warning("large_response", url=request.url, size=transfer.size)
                if self._keeps_certificates and origin.startswith("https:"):
                    response.certificate = self._certificate(origin, transfer.curl)
                return response
            except NotSent:
                await asyncio.sleep(_WAIT_FOR_DESCRIPTORS)
            except SloppyHeaders:
                self._sloppy[origin] = True
                if request.method not in HARMLESS:
                    raise
                raise SendAgain from None
            except BadCertificate:
                if pycurl.CAINFO_BLOB in special:
                    self._chains.completed.pop(origin, None)
                    raise
                is_short = transfer.curl.getinfo(pycurl.SSL_VERIFYRESULT) in LACKS_ISSUER
                if not (is_short and await self._complete_chain(request, origin, proxy, trusted)):
                    raise
            finally:
                connections.done(transfer)

    def _route(self, request: Request, proxy: Proxy | None) -> dict[int, Any]:
        route = {**self._trust.proxy_options, **proxy.options} if proxy else {}
        if bind := request.meta.get("bindaddress") or self._bind:
            host, port = (bind, 0) if isinstance(bind, str) else bind
            route |= {pycurl.INTERFACE: f"host!{host}", pycurl.LOCALPORT: port}
        return route

    def _special(
        self, request: Request, origin: str, proxy: Proxy | None, is_resend: bool
    ) -> Options:
        """What the request needs that a plain GET does not."""
        special = self._route(request, proxy)
        special.update(self._chains.completed.get(origin, ()))
        if origin in self._sloppy:
            return {**special, **lenient.CONNECT_ONLY}
        if is_resend:
            special[pycurl.FRESH_CONNECT] = True
        if request.method != "GET" or request.body:
            special |= _method_options(request)
        if request.method not in HARMLESS:
            special |= NEW_CONNECTION  # If an old one closed, nobody could tell whether it ran.
        return special

    def _certificate(self, origin: str, curl: pycurl.Curl) -> bytes | None:
        """libcurl shows it only to the request that made the connection."""
        if chain := chain_of(curl):
            self._certificates[origin] = chain[0].public_bytes(Encoding.DER)
        return self._certificates.get(origin)

    async def _complete_chain(
        self, request: Request, origin: str, proxy: Proxy | None, trusted: bool
    ) -> bool:
        if _FOR_ISSUER in request.meta:
            return False
        special, connections = {**self._route(request, proxy), **HANDSHAKE_ONLY}, self._connections
        transfer = await connections.transfer_to(origin, proxy, special, trusted=trusted)
        try:
            transfer.aim(origin, "/", [], 0)
            await transfer.start(
                connections.pool_for(origin), self._limits.seconds or 30, Share(self._budget)
            )
            chain = chain_of(transfer.curl)
        finally:
            transfer.stop()
            connections.done(transfer)

        async def fetch(location: str) -> bytes:
            route = {
                key: request.meta.get(key) for key in ("proxy", "proxy_headers", "bindaddress")
            }
            own = {key: request.headers.get(key) for key in ("User-Agent", "Proxy-Authorization")}
            issuer = Request(location, headers=own, meta=route | _ISSUER_META)
            url = resolve(location)
            is_trusted = trusted and host_of(url.origin) == host_of(origin)
            return (await self._fetch_now(issuer, url, trusted=is_trusted)).body

        return await self._chains.complete(origin, chain, fetch)
