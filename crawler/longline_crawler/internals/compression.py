"""Scrapy's decompression, with the choice of when and where each body is unpacked."""

from collections.abc import Awaitable, Callable
from functools import partial

from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.utils._compression import _DecompressionMaxSizeExceeded

Unpack = Callable[[int], bytes]
"""Is given the size that the result may have."""


class ScheduledCompression(HttpCompressionMiddleware):
    """Leaves it to `schedule` to call each of Scrapy's decoders."""

    schedule: Callable[[Unpack, int, type[Exception]], Awaitable[bytes]]
    """Is given a decoder, the limit on its result, and the exception for passing a limit."""

    async def _handle_encoding(
        self, body: bytes, content_encoding: list[bytes], max_size: int
    ) -> tuple[bytes, list[bytes]]:
        codings, kept = self._split_encodings(content_encoding)
        if len(codings) > self._max_encodings:
            return await super()._handle_encoding(body, content_encoding, max_size)
        for coding in codings:
            unpack = partial(self._decode, body, coding)
            body = await self.schedule(unpack, max_size, _DecompressionMaxSizeExceeded)
        return body, kept
