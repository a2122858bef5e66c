"""Carrying a job's progress towards its `CLOSESPIDER_*` limits over to the worker that goes on."""

import time

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.extensions.closespider import CloseSpider

_COUNTED = ("itemcount", "pagecount", "errorcount")
_SOON = 0.001


class ClosingLimits:
    """Make it before the crawler has its extensions, so that it hears `spider_opened` first."""

    def __init__(self, crawler: Crawler, earlier: dict[str, float]) -> None:
        self._crawler, self._earlier = crawler, earlier
        self._extension: CloseSpider | None = None
        self._opened = 0.0
        crawler.signals.connect(self._resume, signals.spider_opened)

    def _resume(self) -> None:
        extension = self._extension = self._crawler.get_extension(CloseSpider)
        seconds = self._earlier.get("timeout", 0)
        self._opened = time.monotonic() - seconds
        if not extension:
            return
        for name in _COUNTED:
            if limit := extension.close_on[name]:  # Scrapy closes only as a count meets its limit.
                extension.counter[name] = min(int(self._earlier.get(name, 0)), limit - 1)
        if limit := extension.close_on["timeout"]:
            extension.close_on["timeout"] = max(limit - seconds, _SOON)

    def progress(self) -> dict[str, float]:
        """Empty for a job without such limits."""
        if not self._extension:
            return {}
        counts = {name: self._extension.counter[name] for name in _COUNTED}
        return {**counts, "timeout": time.monotonic() - self._opened}
