"""Scrapy's decompression for the built-in spiders, with a short cut for a plain gzipped page."""

from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.http import Response
from zlib_ng import zlib_ng

from longline_crawler.internals import build_response

_KEPT = ("flags", "certificate", "ip_address", "protocol")
_QUICK_BYTES = 2_000_000
"""Anything larger is left to Scrapy, which unpacks it in a thread."""


class QuickCompressionMiddleware(HttpCompressionMiddleware):
    """Unpacks one small gzip member itself, and leaves every other body to Scrapy."""

    def __init__(self, *, crawler: Crawler) -> None:
        super().__init__(crawler=crawler)
        self._limit = crawler.settings.getint("DOWNLOAD_MAXSIZE")

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        encodings = response.headers.getlist(b"Content-Encoding")
        if not encodings:
            return response
        if encodings == [b"gzip"] and (body := self._gunzip(request, response.body)):
            del response.headers[b"Content-Encoding"]
            kept = {name: getattr(response, name) for name in _KEPT}
            return build_response(response.url, response.status, response.headers, body, **kept)
        return super().process_response(request, response)

    def _gunzip(self, request: Request, data: bytes) -> bytes | None:
        """None unless the data is one whole gzip member of a modest size."""
        limit = request.meta.get("download_maxsize", self._limit) or _QUICK_BYTES
        unpacker = zlib_ng.decompressobj(zlib_ng.MAX_WBITS | 16)
        try:
            body = unpacker.decompress(data, min(limit, _QUICK_BYTES))
        except zlib_ng.error:  # type: ignore[misc]
            return None
        return body if unpacker.eof and not unpacker.unused_data else None
