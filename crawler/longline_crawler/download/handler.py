"""Longline's download handler: from a Scrapy request to a response, within limits."""

import asyncio
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any, Self

import aiohttp
from multidict import CIMultiDict
from scrapy import Request, exceptions, signals
from scrapy.crawler import Crawler
from scrapy.http import Headers, Response
from yarl import URL

from longline_crawler import internals
from longline_crawler.download.connections import Answer, Connections, Proxy
from longline_crawler.failures import (
    BadCertificate,
    BadResponse,
    GatewayError,
    NoSuchHost,
    ProxyError,
    ResponseTooLarge,
    TlsError,
)
from longline_shared.urls import resolve

_NAME_NOT_FOUND = (4, socket.EAI_NONAME)  # From c-ares, and from the system's resolver.
_cached_address = lru_cache(maxsize=1024)(ip_address)


class HttpHandler:
    """Fetches HTTP and HTTPS, directly or through a proxy, which may have any address."""

    lazy = True

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._settings = crawler, crawler.settings["LONGLINE"]
        self._max_size = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._time_limit = crawler.settings.getfloat("DOWNLOAD_TIMEOUT")
        self._pools: dict[tuple[bool, Any], Connections] = {}
        self._tls: ssl.SSLContext | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    async def close(self) -> None:
        for pool in self._pools.values():
            await pool.close()

    def _pool(self, trusted: bool, bind: Any) -> Connections:
        bind = tuple(bind) if isinstance(bind, list) else bind
        if (pool := self._pools.get((trusted, bind))) is None:
            own = bind or self._crawler.settings["DOWNLOAD_BIND_ADDRESS"]
            pool = self._pools[trusted, bind] = Connections(
                None if trusted else self._settings.allowed_networks,
                self._settings.dns_servers,
                tuple(own) if isinstance(own, list) else own,
            )
        return pool

    async def download_request(self, request: Request) -> Response:
        return await self.fetch(request, str(resolve(request.url)), trusted=False)

    async def fetch(
        self, request: Request, url: str, *, trusted: bool, statuses: list[int] | None = None
    ) -> Response:
        """`url` is the request's own as a browser sends it. A `trusted` host is not checked.

        The status is added to `statuses` as soon as it comes, whatever becomes of the body.
        """
        meta = request.meta
        seconds = meta.get("download_timeout", self._time_limit)
        headers = CIMultiDict(
            [
                (name.decode(), value.decode(errors="replace"))
                for name, found in request.headers.items()
                for value in found
            ]
        )
        proxy = _proxy_for(request, url, headers, seconds) if meta.get("proxy") else None
        if self._tls is None and (proxy or url.startswith("https:")):
            self._tls = internals.tls_context(self._crawler)
        tls = self._tls if proxy or url.startswith("https:") else None
        pool = self._pool(trusted or proxy is not None, meta.get("bindaddress"))
        started = time.monotonic()
        time_limit = asyncio.timeout(seconds or None)
        try:
            async with time_limit:
                answer = await pool.send(request.method, url, headers, request.body, tls, proxy)
                try:
                    meta["download_latency"] = time.monotonic() - started
                    meta["status_msg"] = answer.response.reason or ""
                    if proxy and url.startswith("http:"):
                        _refuse_proxys_own(answer.response)
                    if statuses is not None:
                        statuses.append(answer.response.status)
                    return await self._read(request, answer)
                finally:
                    answer.response.release()
        except (aiohttp.ClientError, OSError) as error:
            raise _translated(error, seconds, is_late=time_limit.expired(), proxy=proxy) from None

    async def _read(self, request: Request, answer: Answer) -> Response:
        meta, response = request.meta, answer.response
        limit = meta.get("download_maxsize", self._max_size)
        headers = Headers([(name.title(), value) for name, value in response.raw_headers])
        expected = response.content_length if request.method != "HEAD" else None
        if limit and expected and expected > limit and "download_truncate" not in meta:
            raise ResponseTooLarge(f"the body has {expected:,} bytes, and the limit is {limit:,}")
        stop = internals.signal_stops(
            self._crawler, signals.headers_received, request, headers=headers, body_length=expected
        )
        chunks: list[bytes] = []
        flags = None
        try:
            if meta.get("body_file"):
                with _open_body_file(meta) as file:
                    stop = stop or await self._read_body(request, response, limit, file.write)
            else:
                stop = stop or await self._read_body(request, response, limit, chunks.append)
        except aiohttp.ClientPayloadError as error:
            default = self._crawler.settings.getbool("DOWNLOAD_FAIL_ON_DATALOSS")
            if meta.get("download_fail_on_dataloss", default):
                raise exceptions.ResponseDataLossError(str(error)) from None
            flags = ["dataloss"]
        return internals.build_response(
            url=request.url,
            status=response.status,
            headers=headers,
            body=b"".join(chunks),
            flags=flags,
            certificate=answer.certificate,
            ip_address=answer.address and _cached_address(answer.address),
            protocol="HTTP/1.0" if response.version == aiohttp.HttpVersion10 else "HTTP/1.1",
            stop_download=stop,
            body_file=meta.get("body_file") or None,
        )

    async def _read_body(
        self, request: Request, response: Any, limit: int, write: Callable[[bytes], object]
    ) -> exceptions.StopDownload | None:
        """Meta `download_truncate` is a size at which to stop reading, without an error."""
        size, cut, content = 0, request.meta.get("download_truncate"), response.content
        while not content.at_eof() and (chunk := await content.readany()):
            write(chunk)
            size += len(chunk)
            if cut and size >= cut:
                break
            if limit and size > limit:
                raise ResponseTooLarge(f"the body is past the limit of {limit:,} bytes")
            if stop := internals.signal_stops(
                self._crawler, signals.bytes_received, request, data=chunk
            ):
                return stop
        return None


def _open_body_file(meta: dict[str, Any]) -> IO[bytes]:
    if meta["body_file"] is not True:
        return Path(meta["body_file"]).open("wb")
    file = NamedTemporaryFile(delete=False)  # noqa: SIM115
    meta["body_file"] = file.name
    return file


def _proxy_for(request: Request, url: str, headers: CIMultiDict[str], seconds: float) -> Proxy:
    """A tunnelled request goes to the site itself, so the proxy's own headers may not be on it."""
    own = CIMultiDict(Headers(request.meta.get("proxy_headers")).to_tuple_list())
    if login := headers.pop("Proxy-Authorization", None):
        own["Proxy-Authorization"] = login
    if not url.startswith("https:"):
        headers.extend(own)
    address = request.meta["proxy"]
    address = address if "://" in address else f"http://{address.lstrip('/')}"
    return Proxy(URL(address), own, seconds / 2)


def _proxys_answer(status: int, reason: str | None) -> ProxyError:
    return (GatewayError if status >= 500 else ProxyError)(f"the proxy answered {status} {reason}")


def _refuse_proxys_own(response: aiohttp.ClientResponse) -> None:
    if is_proxys_own(response.status, response.headers):
        raise _proxys_answer(response.status, response.reason)


def _detail(error: Exception) -> str:
    """aiohttp's own text for a failed connection has the address of an object in it."""
    if not isinstance(error, aiohttp.ClientConnectorError):
        return str(error) or type(error).__name__
    cause = getattr(error, "certificate_error", None) or error.os_error
    return f"{error.host}:{error.port}: {str(cause) or 'closed during the TLS handshake'}"


def _translated(
    error: Exception, seconds: float, *, is_late: bool, proxy: Proxy | None
) -> Exception:
    """The exception that Scrapy's retry middleware and users' errbacks expect."""
    detail = _detail(error)
    if isinstance(error, aiohttp.ClientSSLError):
        is_proxys = proxy and (error.host, error.port) == (proxy.url.raw_host, proxy.url.port)
        is_certificate = isinstance(error, aiohttp.ClientConnectorCertificateError)
        return (ProxyError if is_proxys else BadCertificate if is_certificate else TlsError)(detail)
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return _proxys_answer(error.status, error.message)
    if isinstance(error, aiohttp.ClientResponseError):
        return BadResponse(" ".join(error.message.split())[:200])
    if proxy and not is_late:
        return ProxyError(detail)
    if is_late:
        return exceptions.DownloadTimeoutError(f"no complete answer within {seconds:g} s")
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = error.os_error.__cause__ or error.os_error
        is_missing = bool(cause.args) and cause.args[0] in _NAME_NOT_FOUND
        return (NoSuchHost if is_missing else exceptions.CannotResolveHostError)(detail)
    if isinstance(error, aiohttp.ClientConnectorError) and error.errno:
        return exceptions.DownloadConnectionRefusedError(detail)
    return exceptions.DownloadFailedError(detail)


def is_proxys_own(status: int, headers: Mapping[str, str]) -> bool:
    """Whether the answer to a plain HTTP request is an error page that the proxy made.

    Only 407 says so by itself. Squid and tinyproxy sign their other errors.
    """
    is_signed = "X-Squid-Error" in headers or headers.get("Server", "").startswith("tinyproxy/")
    return status == 407 or (status >= 400 and is_signed)
