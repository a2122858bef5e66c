"""Running each scheduled request as one task, through Scrapy's own components.

Scrapy has no public way to learn that a request has been fully processed, to cancel one, or to wake
the engine.
"""

import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, cast

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.http.request import _active_crawler
from scrapy.utils.log import logformatter_adapter
from twisted.python.failure import Failure

from longline_crawler.internals.scheduling import QuickScheduling
from longline_crawler.internals.scraper import ObservedScraper, Observer
from longline_crawler.internals.signals import send_signal
from longline_crawler.internals.spider_output import fuse_stock_middlewares

_engine_log = logging.getLogger("scrapy.core.engine")


class Engine:
    """The crawler's engine, made to hand each scheduled request to `start`."""

    def __init__(self, crawler: Crawler, observer: Observer, start: Callable[[Request], None]):
        self._crawler, self._start = crawler, start
        self._engine = cast(Any, crawler.engine)
        self._slot = self._engine._slot
        self._engine._start = None  # The spider's start() runs when a command asks for it.
        self._engine._start_scheduled_request = self._start_next
        scraper = self._engine.scraper
        scraper.__class__, scraper.observer = ObservedScraper, observer
        scraper.schedule = QuickScheduling(crawler).schedule
        fuse_stock_middlewares(scraper.spidermw)
        pipelines = list(getattr(scraper.itemproc, "middlewares", ()))
        scraper.only_pipeline = pipelines[0] if len(pipelines) == 1 else None
        is_alone = scraper.only_pipeline and not scraper.spidermw.middlewares
        scraper.is_bare = bool(is_alone and getattr(crawler.spider, "is_built_in", False))

    def _start_next(self) -> bool:
        if (request := self._slot.scheduler.next_request()) is None:
            send_signal(self._crawler, signals.scheduler_empty)
            return False
        self._slot.add_request(request)
        self._start(request)
        return True

    def is_closing(self) -> bool:
        """Whether the engine is waiting for its last requests."""
        return self._slot.closing is not None

    def should_start(self) -> bool:
        return bool(self._engine.running and not self._engine.paused and not self.is_closing())

    def keeps_items_private(self) -> bool:
        return bool(self._engine.scraper.keeps_items_private())

    def wake(self) -> None:
        self._engine._start_scheduled_requests()

    def done(self, request: Request) -> None:
        self._slot.remove_request(request)

    async def download(self, request: Request) -> Response | Request | Failure:
        crawler = self._crawler
        _active_crawler.set(crawler)
        try:
            result: Response | Request = await self._engine.downloader.download(request)
        except Exception:
            return Failure()  # type: ignore[no-untyped-call]
        if isinstance(result, Response):
            result.request = result.request or request
            assert crawler.spider
            if line := crawler.logformatter.crawled(result.request, result, crawler.spider):
                _engine_log.log(*logformatter_adapter(line), extra={"spider": crawler.spider})
            send_signal(crawler, signals.response_received, response=result, request=result.request)
        return result

    def scrape(self, result: Response | Failure, request: Request) -> Coroutine[Any, Any, None]:
        scraping: Coroutine[Any, Any, None] = self._engine.scraper._scrape(result, request)
        return scraping

    async def run_start(self) -> None:
        """Run the spider's `start()` through its middlewares, until the engine closes."""
        _active_crawler.set(self._crawler)
        engine = self._engine

        async def while_running() -> AsyncIterator[Any]:
            async for output in await engine.scraper.spidermw.process_start():
                if not engine.running:
                    return
                yield output

        await engine.scraper.handle_spider_output_async(
            while_running(), Request("data:,start"), None
        )
