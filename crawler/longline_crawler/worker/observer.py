"""Noting what Scrapy does with each request, and with the pipelines."""

import asyncio
from collections.abc import Awaitable, Callable

from scrapy import signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable
from twisted.python.failure import Failure

from longline_crawler.failures import as_exception, describe, explain
from longline_crawler.worker.lease_state import current_lease, output_number
from longline_shared.frontier.leases import Cause


class LeaseObserver:
    """Notes on the current lease what Scrapy does with it. See `internals.scraper.Observer`."""

    as_exception = staticmethod(as_exception)

    def __init__(self, crawler: Crawler) -> None:
        crawler.signals.connect(self._on_item_error, signals.item_error)
        self.closes_spider = False
        """The instance serves one crawl, and so closes with it."""
        self.has_start_failed = self.was_asked_to_close = False
        self.problems: list[Cause] = []
        """What has failed as the spider closed."""
        self._crawler = crawler

    async def open_pipelines(self, step: Callable[[], Awaitable[None]]) -> None:
        await self._in_time(step)

    async def close_pipelines(self, step: Callable[[], Awaitable[None]]) -> None:
        await self.run_closing_step("pipeline_error", "close_spider", step)

    async def run_closing_step(self, reason: str, name: str, step: Callable[[], object]) -> None:
        try:
            await self._in_time(step)
        except BaseException as error:
            self.problems.append(Cause(reason, f"{name}: {describe(as_exception(error))}"))
            raise as_exception(error)  # noqa: B904

    async def _in_time(self, step: Callable[[], object]) -> None:
        seconds = self._crawler.settings["LONGLINE"].callback_timeout
        try:
            async with asyncio.timeout(seconds if self.closes_spider else None) as limit:
                await ensure_awaitable(step())
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"it took more than {seconds:g} s (CALLBACK_TIMEOUT)") from None
            raise

    def reached_spider(self, result: Response | Failure) -> None:
        if state := current_lease.get():
            if isinstance(result, Response):
                state.ending.reach_spider(result.url)
            elif result.value:
                state.ending.fail(*explain(result.value))

    def spider_failed(self, error: BaseException) -> None:
        if state := current_lease.get():
            state.ending.fail("callback_error", describe(error))
            self.has_start_failed |= state.is_start

    def _on_item_error(self, failure: Failure) -> None:
        if failure.value:
            self.item_failed(failure.value)

    def item_failed(self, error: BaseException) -> None:
        if state := current_lease.get():
            state.report("pipeline_error", describe(error), part=output_number.get())

    def spider_asked_to_close(self) -> bool:
        """CloseSpider ends the crawl, and not a resident instance, which serves others too."""
        if state := current_lease.get():
            state.ending.stop_crawl()
        self.was_asked_to_close = True
        return state is not None and not self.closes_spider

    def next_item(self) -> bool:
        """A revisit's items were all made on the first visit."""
        if state := current_lease.get():
            output_number.set(state.next_output())
        return not (state and state.entry.is_revisit)

    def pause(self) -> Awaitable[None]:
        state = current_lease.get()
        return state.settle() if state else asyncio.sleep(0)
