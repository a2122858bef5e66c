"""What Scrapy logs about each request in a worker."""

import logging
from typing import Any, Self

from scrapy.crawler import Crawler
from scrapy.logformatter import LogFormatter


class QuietFormatter(LogFormatter):
    """Builds no debug lines that nobody will read, and leaves failures to their records."""

    def __init__(self, crawler: Crawler) -> None:
        self._debug = crawler.settings["LOG_LEVEL"] in ("DEBUG", logging.DEBUG)
        self._is_built_in = getattr(crawler.spidercls, "is_built_in", False)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def crawled(self, *args: Any, **kwargs: Any) -> Any:
        return super().crawled(*args, **kwargs) if self._debug else None

    def scraped(self, *args: Any, **kwargs: Any) -> Any:
        return super().scraped(*args, **kwargs) if self._debug and not self._is_built_in else None

    def download_error(self, *args: Any, **kwargs: Any) -> Any:
        line = super().download_error(*args, **kwargs)
        return line | {"level": logging.DEBUG} if self._is_built_in else line
