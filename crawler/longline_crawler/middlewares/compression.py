"""Decompression for the built-in spiders, with a short cut for a plain gzipped page."""

import asyncio
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.exceptions import DecompressionError
from scrapy.http import Response
from zlib_ng import zlib_ng

from longline_crawler.internals import build_response
from longline_crawler.middlewares.unpacking import CODINGS, unpacked

_KEPT = ("flags", "certificate", "ip_address", "protocol")
_QUICK_BYTES = 2_000_000
"""Anything larger is unpacked in a thread."""
_SMALL_PACKED_BYTES = 8192


def _with_body(response: Response, body: bytes) -> Response:
    del response.headers[b"Content-Encoding"]
    kept = {name: getattr(response, name) for name in _KEPT}
    return build_response(response.url, response.status, response.headers, body, **kept)


class QuickCompressionMiddleware(HttpCompressionMiddleware):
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
            if len(body) < _SMALL_PACKED_BYTES:
                body = unpacked(body, coding, limit)
            else:
                body = await asyncio.to_thread(unpacked, body, coding, limit)
        return _with_body(response, body)

    def _gunzip(self, request: Request, data: bytes) -> bytes | None:
        """None unless the data is one whole gzip member of a modest size."""
        limit = request.meta.get("download_maxsize", self._limit) or _QUICK_BYTES
        unpacker = zlib_ng.decompressobj(zlib_ng.MAX_WBITS | 16)
        try:
            body = unpacker.decompress(data, min(limit, _QUICK_BYTES))
        except zlib_ng.error:  # type: ignore[misc]
            return None
        return body if unpacker.eof and not unpacker.unused_data else None
