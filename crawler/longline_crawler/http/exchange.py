"""One try of a request on a handle that is ready for it, and what its end means."""

import asyncio
import math
import time
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import quote

import pycurl
from scrapy import Request, exceptions
from scrapy.crawler import Crawler
from scrapy.http import Response

from longline_crawler import internals
from longline_crawler.byte_budget import Share, Stage
from longline_crawler.failures import ResponseTooLarge
from longline_crawler.http import lenient, raw
from longline_crawler.http.body_reader import BodyReader, needs_reader
from longline_crawler.http.errors import NotSent, SendAgain, SloppyHeaders, exception_for
from longline_crawler.http.head import Head, final_head, head_in, header_lines
from longline_crawler.http.pool import Pool
from longline_crawler.http.proxies import Proxy, own_error_in
from longline_crawler.http.sending import Sending
from longline_crawler.http.transfer import Transfer
from longline_shared.protocol.records import timestamp
from longline_shared.urls import Url

HARMLESS = frozenset({"GET", "HEAD", "OPTIONS"})

_LARGEST_RESERVATION = 64_000_000
_PRINTABLE = bytes(range(33, 127))
_NO_LIMIT = 10**7
_REDIRECTS = (301, 302, 303, 307, 308)
_cached_address = lru_cache(maxsize=1024)(ip_address)


class Limits(NamedTuple):
    """Scrapy's settings for a download, which a request's meta may override."""

    seconds: float
    size: int
    fails_on_loss: bool


def target_of(request: Request, url: Url) -> str:
    """The path and query to send. With meta `verbatim_url`, as they were written."""
    given = request.url
    if given == url.origin + url.path or not request.meta.get("verbatim_url"):
        return url.path
    before, mark, query = given.partition("#")[0].partition("?")
    return quote(f"/{before.partition('//')[2].partition('/')[2]}{mark}{query}", _PRINTABLE)


class Exchange:
    """Sends the request once."""

    def __init__(
        self, crawler: Crawler, request: Request, url: Url, proxy: Proxy | None, limits: Limits
    ) -> None:
        self._crawler, self._request, self._proxy, self._limits = crawler, request, proxy, limits
        meta, self._origin = request.meta, url.origin
        self._seconds = meta.get("download_timeout", limits.seconds) or _NO_LIMIT
        self._size = 0 if "download_truncate" in meta else meta.get("download_maxsize", limits.size)
        self._is_forwarded = bool(proxy and not proxy.is_socks and url.origin.startswith("http:"))
        self._target = url.origin * self._is_forwarded + target_of(request, url)

    async def run(self, transfer: Transfer, pool: Pool, sending: Sending) -> Response:
        request, meta, curl = self._request, self._request.meta, transfer.curl
        size = 0 if request.method == "HEAD" else self._size
        transfer.aim(self._origin, self._target, header_lines(request.headers), size)
        reader, started = None, time.monotonic()
        if sending.has_room:
            transfer.reserved = math.inf
        if needs_reader(self._crawler, meta):
            reader = BodyReader(self._crawler, request, transfer)
        try:
            code, message = await transfer.start(pool, self._seconds, sending.share)
            if not code and pycurl.CONNECT_ONLY in transfer.special:
                code, message = await self._leniently(
                    transfer, started + self._seconds, sending.share
                )
            if reader:
                reader.note_head()
        finally:
            transfer.stop()
            if reader:
                reader.close()
        was_held_up = code and transfer.paused_for and not transfer.was_stopped
        if was_held_up and code != pycurl.E_FILESIZE_EXCEEDED and request.method in HARMLESS:
            raise SendAgain(self._size or _LARGEST_RESERVATION)  # The site tired of waiting.
        if not transfer.was_sent or (head := head_in(transfer.lines)) is None:
            raise self._error(transfer, code, message, has_head=False)
        latency = curl.getinfo(pycurl.STARTTRANSFER_TIME) or time.monotonic() - started
        meta["download_latency"], meta["status_msg"] = latency, head.reason
        if self._is_forwarded and (own := own_error_in(head)):
            raise own
        sending.statuses.append(head.status)
        if reader and reader.error:
            raise reader.error
        flags = self._flags_after(transfer, head, code, message) if code else None
        address = curl.getinfo(pycurl.PRIMARY_IP)
        if transfer.spool:
            await transfer.read_back()
        body = b"".join(transfer.chunks)
        if raw.REDIRECTED in meta:
            is_cut = bool(flags or transfer.was_stopped or meta.get("body_file"))
            self._keep_raw(transfer, body, address, is_cut)
        return internals.build_response(
            url=request.url,
            status=head.status,
            headers=head.headers,
            body=body,
            flags=flags,
            ip_address=_cached_address(address) if address else None,
            protocol=head.protocol,
            stop_download=reader and reader.stop,
            body_file=meta.get("body_file") or None,
        )

    def _keep_raw(self, transfer: Transfer, body: bytes, address: str, is_cut: bool) -> None:
        """Behind a proxy, the site's address is not known."""
        request, head = self._request, transfer.exact_head or final_head(transfer.lines)
        url, site = request.url.partition("#")[0], None if self._proxy else address or None
        response = raw.RawResponse(url, timestamp(), request.method, head, body, site, is_cut)
        raw.keep(request.meta, response)

    async def _leniently(
        self, transfer: Transfer, deadline: float, share: Share
    ) -> tuple[int, str]:
        def reserve(size: int) -> None:
            """Its time limit cannot wait, so it starts again once there is room."""
            if size <= transfer.reserved or share.try_grow(Stage.DOWNLOAD, size, 1, lambda: None):
                return
            if self._request.method in HARMLESS:
                raise SendAgain(self._size or _LARGEST_RESERVATION)

        request = lenient.request_for(self._request, self._origin, self._target)
        try:
            async with asyncio.timeout(deadline - time.monotonic()):
                return await lenient.exchange(transfer, request, self._size, reserve)
        except TimeoutError:
            return pycurl.E_OPERATION_TIMEDOUT, ""

    def _flags_after(self, transfer: Transfer, head: Head, code: int, message: str) -> list[str]:
        """For a body that libcurl did not see to its end. Raises unless it will do."""
        # Many servers end such a body without closing TLS properly, and browsers accept that.
        if transfer.was_stopped or ("close_notify" in message and head.ends_with_its_connection):
            return []
        error = self._error(transfer, code, message, has_head=True)
        is_needed = head.status not in _REDIRECTS or not head.headers.get(b"Location")
        usual = self._limits.fails_on_loss and is_needed
        fails = self._request.meta.get("download_fail_on_dataloss", usual)
        if fails or not isinstance(error, exceptions.ResponseDataLossError):
            raise error
        return ["dataloss"]

    def _error(self, transfer: Transfer, code: int, message: str, *, has_head: bool) -> Exception:
        if transfer.lacks_descriptors and not transfer.was_sent:
            return NotSent()
        if transfer.lost_its_connection:
            if pycurl.FRESH_CONNECT not in transfer.special:
                return SendAgain()
            code, message = pycurl.E_GOT_NOTHING, "the connection closed without an answer"
        if message == lenient.NO_COLON and not has_head:
            last = transfer.lines[-1].strip()[:100].decode(errors="replace")
            return SloppyHeaders(f"the header line after {last!r} has no colon")
        if message.startswith(lenient.REFUSALS) and not has_head:
            return SloppyHeaders(message)
        if code == pycurl.E_FILESIZE_EXCEEDED:
            return ResponseTooLarge(f"the body is past the limit of {self._size:,} bytes")
        if code == pycurl.E_OPERATION_TIMEDOUT:
            message = f"no complete answer within {self._seconds:g} s"
        blamed = self._proxy and not has_head and self._proxy.blame(transfer, code, message)
        return blamed or exception_for(code, message, self._origin, has_head=has_head)
