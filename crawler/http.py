"""The HTTP handler: aiohttp, with the address rule applied to each address that it connects to."""

import resource
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self

import aiohttp
from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from yarl import URL

from crawler import internals
from crawler.addresses import Networks, check_address
from crawler.errors import BadResponse, NoSuchHost, ProxyError, TlsError, TooLarge, describe
from crawler.resolver import Resolver
from shared.urls import resolve

MAX_HEADERS = 256
MAX_HEADER_BYTES = 32_768

_NAME_NOT_FOUND = (4, socket.EAI_NONAME)  # From c-ares, and from the system's resolver.
_cached_address = lru_cache(maxsize=1024)(ip_address)


class _Dropped(Exception):
    """Not one of aiohttp's exceptions, so that it does not silently send the request again."""


async def _send_once(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
    try:
        response: aiohttp.ClientResponse = await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _Dropped(describe(error)) from None
    return response


class _Response(aiohttp.ClientResponse):
    """Notes its peer early, because a short response gives its connection back at once."""

    peer: Any = None
    tls: ssl.SSLObject | None = None

    async def start(self, connection: Any) -> aiohttp.ClientResponse:
        if transport := connection.transport:
            self.peer = transport.get_extra_info("peername")
            self.tls = transport.get_extra_info("ssl_object")
        return await super().start(connection)


@lru_cache(maxsize=64)
def _timeout(seconds: float, has_proxy: bool) -> aiohttp.ClientTimeout:
    connect = seconds / 2 if has_proxy else None
    return aiohttp.ClientTimeout(total=seconds, sock_connect=connect, ceil_threshold=1e9)


class HttpHandler:
    """A Scrapy download handler. A proxy may have any address."""

    lazy = True

    def __init__(self, crawler: Crawler, networks: Networks) -> None:
        self._crawler, self._networks = crawler, networks
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._time_limit = crawler.settings.getfloat("DOWNLOAD_TIMEOUT")
        self._clients: dict[tuple[bool, Any], aiohttp.ClientSession] = {}
        self._resolvers: list[Resolver] = []
        self._tls: ssl.SSLContext | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler, crawler.settings["LONGLINE"].allowed_networks)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()
        for resolver in self._resolvers:
            await resolver.close()

    def _checked_socket(self, address: Any) -> socket.socket:
        family, kind, protocol, _, peer = address
        check_address(peer[0], self._networks)
        return socket.socket(family, kind, protocol)

    def _client(self, trusted: bool, bind: Any) -> aiohttp.ClientSession:
        bind = tuple(bind) if isinstance(bind, list) else bind
        if (client := self._clients.get((trusted, bind))) is None:
            own = bind or self._crawler.settings["DOWNLOAD_BIND_ADDRESS"]
            files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
            servers = self._crawler.settings["LONGLINE"].dns_servers
            self._resolvers.append(Resolver(servers, None if trusted else self._networks))
            connector = aiohttp.TCPConnector(
                resolver=self._resolvers[-1],
                limit=0,
                # Idle connections must close before a broad crawl runs out of descriptors.
                keepalive_timeout=min(15, files / 4_000) if files > 0 else 15,
                local_addr=(own, 0) if isinstance(own, str) else own and tuple(own),
                socket_factory=None if trusted else self._checked_socket,
            )
            client = self._clients[trusted, bind] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
                middlewares=(_send_once,),
                response_class=_Response,
                max_headers=MAX_HEADERS,
                max_field_size=MAX_HEADER_BYTES,
                read_bufsize=1 << 18,
            )
        return client

    async def download_request(self, request: Request) -> Response:
        return await self.fetch(request, str(resolve(request.url)), trusted=False)

    async def fetch(self, request: Request, url: str, *, trusted: bool) -> Response:
        """`url` is the request's own as a browser sends it. A `trusted` host is not checked."""
        meta = request.meta
        proxy, seconds = meta.get("proxy"), meta.get("download_timeout", self._time_limit)
        headers = [
            (name.decode(), value.decode(errors="replace"))
            for name, found in dict.items(request.headers)
            for value in found
        ]
        options: dict[str, Any] = (
            _through(proxy, url, request, headers) if proxy else {"headers": headers}
        )
        if url.startswith("https:") or proxy:
            options["ssl"] = self._tls = self._tls or internals.tls_context(self._crawler)
        client = self._client(trusted or bool(proxy), meta.get("bindaddress"))
        started = time.monotonic()
        try:
            async with client.request(
                request.method,
                URL(url, encoded=True),
                data=request.body or None,
                allow_redirects=False,
                timeout=_timeout(seconds, bool(proxy)),
                **options,
            ) as answer:
                meta["download_latency"] = time.monotonic() - started
                meta["status_msg"] = answer.reason or ""
                if proxy and answer.status == 407:
                    raise ProxyError("the proxy wants credentials (status 407)")
                return await self._read(request, answer)
        except (aiohttp.ClientError, TimeoutError, _Dropped) as error:
            raise _translated(error, seconds, has_proxy=bool(proxy)) from None

    async def _read(self, request: Request, answer: Any) -> Response:
        meta, crawler = request.meta, self._crawler
        limit, cut = meta.get("download_maxsize", self._max_size), meta.get("download_truncate")
        headers = _headers(answer.raw_headers)
        expected = answer.content_length if request.method != "HEAD" else None
        if limit and expected and expected > limit and not cut:
            raise TooLarge(f"the body has {expected:,} bytes, and the limit is {limit:,}")
        stop = internals.signal_stops(
            crawler, signals.headers_received, request, headers=headers, body_length=expected
        )
        chunks: list[bytes] = []
        size, flags = 0, None
        with ExitStack() as files:
            write: Callable[[bytes], object] = chunks.append
            if meta.get("body_file") is True:
                meta["body_file"] = files.enter_context(NamedTemporaryFile(delete=False)).name
            if path := meta.get("body_file"):
                write = files.enter_context(Path(path).open("wb")).write
            try:
                while not stop and (chunk := await answer.content.readany()):
                    write(chunk)
                    size += len(chunk)
                    if cut and size >= cut:
                        break
                    if limit and size > limit:
                        raise TooLarge(f"the body is past the limit of {limit:,} bytes")
                    stop = internals.signal_stops(
                        crawler, signals.bytes_received, request, data=chunk
                    )
            except aiohttp.ClientPayloadError as error:
                default = crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
                if meta.get("download_fail_on_dataloss", default):
                    raise exceptions.ResponseDataLossError(str(error)) from None
                flags = ["dataloss"]
        return internals.build_response(
            url=request.url,
            status=answer.status,
            headers=headers,
            body=b"".join(chunks),
            flags=flags,
            certificate=answer.tls and answer.tls.getpeercert(binary_form=True),
            ip_address=answer.peer and _cached_address(answer.peer[0]),
            protocol=f"HTTP/{answer.version.major}.{answer.version.minor}",
            stop_download=stop,
            body_file=path,
        )


def _headers(raw: tuple[tuple[bytes, bytes], ...]) -> Headers:
    """Scrapy's own constructor compares every name with every other."""
    headers = Headers()
    for name, value in raw:
        dict.setdefault(headers, name.title(), []).append(value)
    return headers


def _through(
    proxy: str, url: str, request: Request, headers: list[tuple[str, str]]
) -> dict[str, Any]:
    """A tunnelled request goes to the site itself, so the proxy's login may not be on it."""
    for_site = [pair for pair in headers if pair[0].lower() != "proxy-authorization"]
    for_proxy = [pair for pair in headers if pair[0].lower() == "proxy-authorization"]
    for_proxy += Headers(request.meta.get("proxy_headers")).to_tuple_list()
    address = proxy if "://" in proxy else f"http://{proxy}"
    if url.startswith("https:"):
        return {"proxy": address, "headers": for_site, "proxy_headers": dict(for_proxy)}
    return {"proxy": address, "headers": for_site + for_proxy}


def _translated(error: Exception, seconds: float, *, has_proxy: bool) -> Exception:
    """The exception that Scrapy's retry middleware and users' errbacks expect."""
    detail = str(error) or type(error).__name__
    if isinstance(error, aiohttp.ClientSSLError):
        return TlsError(detail)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ProxyError(f"the proxy answered {error.status} {error.message}")
    if isinstance(error, aiohttp.ClientResponseError):
        return BadResponse(" ".join(error.message.split())[:200])
    if has_proxy and (
        isinstance(error, aiohttp.ConnectionTimeoutError) or not isinstance(error, TimeoutError)
    ):
        return ProxyError(detail)
    if isinstance(error, TimeoutError):
        return exceptions.DownloadTimeoutError(f"no complete answer within {seconds:g} s")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = error.os_error.__cause__ or error.os_error
        is_missing = bool(cause.args) and cause.args[0] in _NAME_NOT_FOUND
        return (NoSuchHost if is_missing else exceptions.CannotResolveHostError)(detail)
    if isinstance(error, aiohttp.ClientConnectorError):
        return exceptions.DownloadConnectionRefusedError(detail)
    return exceptions.DownloadFailedError(detail)
