"""Scrapy's scraper, made to say what becomes of each request."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from types import AsyncGeneratorType
from typing import Any, Protocol, cast

from scrapy import Request, signals
from scrapy.core.scraper import Scraper
from scrapy.exceptions import CloseSpider
from scrapy.http import Response
from twisted.python.failure import Failure

from longline_crawler.internals.signals import has_receivers


class Observer(Protocol):
    """Is told what becomes of the request that the current task is running."""

    def reached_spider(self, result: Response | Failure) -> None: ...

    def spider_failed(self, error: BaseException) -> None: ...

    def item_failed(self, error: Exception) -> None: ...

    def as_exception(self, error: BaseException) -> Exception:
        """Raises it again if it is meant to end the task."""

    def spider_asked_to_close(self) -> bool:
        """Returns whether that has been dealt with. If not, the engine closes."""

    async def open_pipelines(self, step: Callable[[], Awaitable[None]]) -> None: ...

    async def close_pipelines(self, step: Callable[[], Awaitable[None]]) -> None: ...

    def next_item(self) -> bool:
        """Returns whether the item is to go to the pipelines."""

    def pause(self) -> Awaitable[None]:
        """Called every so many outputs, to let what has gathered be written."""


class ObservedScraper(Scraper):
    """Runs a callback and its output in the request's own task, and tells the observer."""

    observer: Observer
    schedule: Callable[[Request], None]
    only_pipeline: Any
    """Longline's own, if the project has no other."""
    is_bare: bool
    """The spider is a built-in one, with no spider middleware and no pipeline of a user's."""

    async def open_spider_async(self) -> None:
        await self.observer.open_pipelines(super().open_spider_async)

    async def close_spider_async(self) -> None:
        await self.observer.close_pipelines(super().close_spider_async)

    async def _scrape(self, result: Response | Failure, request: Request) -> None:
        is_closing = isinstance(result, Failure) and isinstance(result.value, CloseSpider)
        if is_closing and self.observer.spider_asked_to_close():
            return None
        if not self.is_bare or isinstance(result, Failure):
            return await super()._scrape(result, request)
        # With nothing between the callback and its output, Scrapy's layers would only cost time.
        self.observer.reached_spider(result)
        callback = request.callback or cast(Any, self.crawler.spider).parse
        outputs = callback(result)
        outputs = outputs if isinstance(outputs, AsyncGeneratorType) else _each(outputs)
        return await self.handle_spider_output_async(outputs, request, result)

    async def call_spider_async(self, result: Response | Failure, request: Request) -> Any:
        self.observer.reached_spider(result)
        return await super().call_spider_async(result, request)

    def _handle_spider_error(self, exc: Any, request: Any, response: Any) -> None:
        if not isinstance(exc, CloseSpider):
            self.observer.spider_failed(exc)
        elif self.observer.spider_asked_to_close():
            return
        super()._handle_spider_error(exc, request, response)

    async def handle_spider_output_async(self, result: Any, request: Any, response: Any) -> None:
        """Unlike Scrapy's, it numbers items as they are made, and starts no task for a request."""
        running: set[asyncio.Task[None]] = set()
        count = 0
        try:
            try:
                async for output in result:
                    if isinstance(output, Request):
                        self.schedule(output)
                    elif output is not None and self.observer.next_item():
                        await self._start_item(output, response, running)
                    if (count := count + 1) % 500 == 0:
                        await self.observer.pause()
            except BaseException as error:
                self._handle_spider_error(self.observer.as_exception(error), request, response)
            if running:
                await asyncio.wait(running)
        finally:
            for task in running:
                task.cancel()

    def keeps_items_private(self) -> bool:
        return self.is_bare and not has_receivers(self.crawler, signals.item_scraped)

    async def _start_item(self, item: Any, response: Any, running: set[asyncio.Task[None]]) -> None:
        if self.keeps_items_private():
            self.only_pipeline.process_item(item)
            return None
        if self.only_pipeline:
            return await self._process_item(item, response)
        if len(running) >= self.concurrent_items:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        task = asyncio.create_task(self._process_item(item, response))
        running.add(task)
        return task.add_done_callback(running.discard)

    async def _process_item(self, item: Any, response: Any) -> None:
        """Scrapy reports only an Exception, and only one of a pipeline's own."""
        try:
            await self.start_itemproc_async(item, response=response)
        except BaseException as error:
            self.observer.item_failed(self.observer.as_exception(error))


async def _each(outputs: Iterable[Any]) -> AsyncIterator[Any]:
    for output in outputs:
        yield output
