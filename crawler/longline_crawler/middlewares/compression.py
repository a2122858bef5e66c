"""Decompression within the worker's byte budget, and as a browser does it for built-in spiders."""

import asyncio
import contextlib
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import DecompressionError
from scrapy.http import Response, TextResponse
from zlib_ng import zlib_ng

from longline_crawler.byte_budget import MODEST, Stage, current_share
from longline_crawler.failures import ResponseTooLarge
from longline_crawler.http.transfer import SMALL
from longline_crawler.internals import ScheduledCompression, Unpack, build_response
from longline_crawler.middlewares.unpacking import CODINGS, unpacked
from longline_crawler.worker.lease_state import current_lease

_KEPT = ("flags", "certificate", "ip_address", "protocol")
_UNLIMITED_GUESS = 64_000_000


async def within_budget(unpack: Unpack, limit: int, too_large: type[Exception]) -> bytes:
    """A modest body is unpacked at once if there is room for it, and a large one in a thread."""
    state = current_lease.get()
    try:
        body = unpack(min(limit or MODEST, MODEST))
    except too_large:
        if 0 < limit <= MODEST:
            raise
        size = limit or _UNLIMITED_GUESS
    else:
        if _has_room_for(body):
            return body
        size = len(body)
        del body
    with state.progress if state else contextlib.nullcontext():
        if share := current_share.get(None):
            await share.grow(Stage.UNPACKING, size, 2 if size > MODEST else 1)
    return await asyncio.to_thread(unpack, limit)


def _has_room_for(body: bytes) -> bool:
    if len(body) <= SMALL or not (share := current_share.get(None)):
        return True
    return share.try_grow(Stage.UNPACKING, len(body), 1, lambda: None)


def _with_body(response: Response, body: bytes) -> Response:
    del response.headers[b"Content-Encoding"]
    kept = {name: getattr(response, name) for name in _KEPT}
    return build_response(response.url, response.status, response.headers, body, **kept)


class BudgetedCompressionMiddleware(ScheduledCompression):
    """Scrapy's own middleware, but a body waits for room before it is unpacked."""

    schedule = staticmethod(within_budget)

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        """Scrapy's raises on a name that is not UTF-8, and on a TextResponse that looks binary."""
        if not (encodings := response.headers.getlist(b"Content-Encoding")):
            return response
        if not all(map(bytes.isascii, encodings)):
            readable = [name.decode(errors="replace") for name in encodings]
            response.headers.setlist(b"Content-Encoding", readable)
        if isinstance(response, TextResponse) and request.method != "HEAD":
            if b",".join(encodings).rpartition(b",")[2].strip().lower() not in CODINGS:
                return response
            fields = {name: getattr(response, name) for name in Response.attributes}
            response = Response(**fields)
        return super().process_response(request, response)


class QuickCompressionMiddleware(BudgetedCompressionMiddleware):
    """Unpacks whole bodies, and leaves to Scrapy those that are known to be partial."""

    def __init__(self, *, crawler: Crawler) -> None:
        super().__init__(crawler=crawler)
        self._limit = crawler.settings.getint("DOWNLOAD_MAXSIZE")
        self._most_codings = crawler.settings.getint("COMPRESSION_MAX_ENCODINGS")

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        encodings = response.headers.getlist(b"Content-Encoding")
        if not encodings:
            return response
        if encodings == [b"gzip"] and (body := self._gunzip(request, response.body)):
            return _with_body(response, body)
        is_partial = "download_truncate" in request.meta or "dataloss" in response.flags
        if is_partial or not response.body:
            return super().process_response(request, response)
        names = (name.strip() for name in b",".join(encodings).lower().split(b","))
        codings = [name for name in names if name in CODINGS]  # Others are such as `UTF-8`.
        return self._unpack(request, response, codings) if codings else response

    async def _unpack(self, request: Request, response: Response, codings: list[bytes]) -> Response:
        if len(codings) > self._most_codings:
            raise DecompressionError(f"its {len(codings)} encodings pass COMPRESSION_MAX_ENCODINGS")
        body, limit = response.body, request.meta.get("download_maxsize", self._limit)
        for coding in reversed(codings):
            body = await within_budget(partial(unpacked, body, coding), limit, ResponseTooLarge)
        return _with_body(response, body)

    def _gunzip(self, request: Request, data: bytes) -> bytes | None:
        """None unless the data is one whole gzip member, for which there is room now."""
        limit = request.meta.get("download_maxsize", self._limit) or MODEST
        unpacker = zlib_ng.decompressobj(zlib_ng.MAX_WBITS | 16)
        try:
            body = unpacker.decompress(data, min(limit, MODEST))
        except zlib_ng.error:  # type: ignore[misc]
            return None
        is_whole = unpacker.eof and not unpacker.unused_data
        return body if is_whole and _has_room_for(body) else None
