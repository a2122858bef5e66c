"""Scrapy's decompression for the built-in spiders, with a short cut for a plain gzipped page."""

import zlib
from typing import Any

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.http import Response
from scrapy.responsetypes import responsetypes

_QUICK_BYTES = 2_000_000
"""Anything larger is left to Scrapy, which unpacks it in a thread."""


class QuickCompressionMiddleware(HttpCompressionMiddleware):
    def __init__(self, *, crawler: Crawler) -> None:
        super().__init__(crawler=crawler)
        self._limit = crawler.settings.getint("DOWNLOAD_MAXSIZE")

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        encodings = response.headers.getlist(b"Content-Encoding")
        if not encodings:
            return response
        if encodings == [b"gzip"] and (body := self._gunzip(request, response.body)):
            headers = response.headers
            del headers[b"Content-Encoding"]
            cls = responsetypes.from_args(headers=headers, url=response.url, body=body)
            route = {
                key: getattr(response, key) for key in ("certificate", "ip_address", "protocol")
            }
            plain = cls(response.url, response.status, body=body, flags=response.flags, **route)
            plain.headers = headers  # The constructor would copy them.
            return plain
        return super().process_response(request, response)

    def _gunzip(self, request: Request, data: bytes) -> bytes | None:
        """None unless the data is one whole gzip member of a modest size."""
        limit = request.meta.get("download_maxsize", self._limit) or _QUICK_BYTES
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            body = unpacker.decompress(data, min(limit, _QUICK_BYTES))
        except zlib.error:
            return None
        return body if unpacker.eof and not unpacker.unused_data else None
