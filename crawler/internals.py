"""Every use of Scrapy's private parts. `tests/unit/test_scrapy_internals.py` guards them.

Scrapy has no public way to learn that a request has been fully processed, to cancel one, or to wake
the engine. So each scheduled request runs here as one task, through Scrapy's own components.
"""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from functools import cached_property, partial
from types import CoroutineType, MethodType
from typing import Any, Protocol, cast

from pydispatch import dispatcher
from scrapy import Request, signals
from scrapy.core.downloader import _DELAY_DEADLINE_META_KEY, _start_delay_countdown
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.scraper import Scraper
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.exceptions import CloseSpider, StopDownload
from scrapy.http import Headers, Response
from scrapy.http.request import _active_crawler
from scrapy.responsetypes import responsetypes
from scrapy.utils._compression import gunzip as gunzip
from scrapy.utils._download_handlers import check_stop_download, make_response
from scrapy.utils._sitemap import Sitemap as Sitemap
from scrapy.utils._ssl import _make_ssl_context
from scrapy.utils.defer import ensure_awaitable
from scrapy.utils.log import logformatter_adapter
from tldextract import TLDExtract
from twisted.python.failure import Failure

_engine_log = logging.getLogger("scrapy.core.engine")


class Observer(Protocol):
    """Is told what becomes of the request that the current task is running."""

    def reached_spider(self, result: Response | Failure) -> None: ...

    def spider_failed(self, error: BaseException) -> None: ...

    def spider_asked_to_close(self) -> bool:
        """Returns whether that has been dealt with. If not, the worker closes."""

    def next_item(self) -> None: ...

    def pause(self) -> Awaitable[None]:
        """Called every so many outputs, to let what has gathered be written."""


class _ObservedScraper(Scraper):
    observer: Observer
    only_pipeline: Any
    """Longline's own, if the project has no other."""
    is_bare: bool
    """The spider is a built-in one, with no spider middleware and no pipeline of a user's."""

    async def _scrape(self, result: Response | Failure, request: Request) -> None:
        if not self.is_bare or isinstance(result, Failure):
            return await super()._scrape(result, request)
        # With nothing between the callback and its output, Scrapy's layers would only cost time.
        self.observer.reached_spider(result)
        callback = request.callback or cast(Any, self.crawler.spider).parse
        return await self.handle_spider_output_async(_each(callback(result)), request, result)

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
                        self.crawler.engine.crawl(output)
                    elif output is not None:
                        self.observer.next_item()
                        await self._start_item(output, response, running)
                    if (count := count + 1) % 500 == 0:
                        await self.observer.pause()
            except Exception as error:
                self._handle_spider_error(error, request, response)
            if running:
                await asyncio.wait(running)
        finally:
            for task in running:
                task.cancel()

    async def _start_item(self, item: Any, response: Any, running: set[asyncio.Task[None]]) -> None:
        if self.is_bare and not has_receivers(self.crawler, signals.item_scraped):
            self.only_pipeline.process_item(item)
            return None
        if self.only_pipeline:
            return await self.start_itemproc_async(item, response=response)
        if len(running) >= self.concurrent_items:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        task = asyncio.create_task(self.start_itemproc_async(item, response=response))
        running.add(task)
        return task.add_done_callback(running.discard)


async def _each(outputs: Iterable[Any]) -> AsyncIterator[Any]:
    for output in outputs:
        yield output


class Engine:
    """The crawler's engine, made to hand each scheduled request to `start`."""

    def __init__(self, crawler: Crawler, observer: Observer, start: Callable[[Request], None]):
        self._crawler, self._start = crawler, start
        self._engine = cast(Any, crawler.engine)
        self._slot = self._engine._slot
        self._engine._start = None  # The spider's start() runs when a command asks for it.
        self._engine._start_scheduled_request = self._start_next
        scraper = self._engine.scraper
        scraper.__class__, scraper.observer = _ObservedScraper, observer
        pipelines = list(getattr(scraper.itemproc, "middlewares", ()))
        scraper.only_pipeline = pipelines[0] if len(pipelines) == 1 else None
        is_alone = scraper.only_pipeline and not scraper.spidermw.middlewares
        scraper.is_bare = bool(is_alone and getattr(crawler.spider, "is_built_in", False))

    def _start_next(self) -> bool:
        if (request := self._slot.scheduler.next_request()) is None:
            return False
        self._slot.add_request(request)
        self._start(request)
        return True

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


class DownloaderMiddlewares(DownloaderMiddlewareManager):
    """Scrapy's chain, without making a coroutine of every plain method's result."""

    @cached_property
    def _chains(self) -> list[list[Callable[..., Any]]]:
        chains = (self.methods[name] for name in ("process_request", "process_response"))
        return [[self._direct(method) for method in chain if method] for chain in chains]

    def _direct(self, method: Any) -> Any:
        if method in self._mw_methods_requiring_spider:
            return partial(method, spider=self._spider)
        if isinstance(method, MethodType) and method.__func__.__code__.co_qualname.startswith(
            "_warn_spider_arg."
        ):
            return MethodType(cast(Any, method).__wrapped__, method.__self__)
        return method

    async def download_async(self, download_func: Any, request: Request) -> Response | Request:
        if self._response_exceptions:
            return await super().download_async(download_func, request)
        before, after = self._chains
        result: Any
        try:
            for method in before:
                result = method(request=request)
                if result is not None and (result := await _resolved(result, method)) is not None:
                    break
            else:
                result = await download_func(request)
        except Exception as error:
            result, _ = await self._process_exception(error, request)
        for method in after:
            if isinstance(result, Request):
                break
            given, result = result, method(request=request, response=result)
            if result is not given and (result := await _resolved(result, method)) is None:
                raise TypeError(f"{method} must return a Response or a Request, not None")
        return cast("Response | Request", result)

    def _count_response_size(self, response: Response, request: Request) -> None:
        """The worker counts responses while they are scraped, not until they are collected."""


async def _resolved(result: Any, method: Any) -> Response | Request | None:
    result = await (result if isinstance(result, CoroutineType) else ensure_awaitable(result))
    if result is None or isinstance(result, Response | Request):
        return result
    raise TypeError(f"{method} must return a Response, a Request or None, not {type(result)}")


def has_receivers(crawler: Crawler, signal: object) -> bool:
    """Sending a signal costs more than asking whether anyone is listening."""
    for sender in (crawler, dispatcher.Any):
        receivers = dispatcher.connections.get(id(sender))
        if receivers and (receivers.get(signal) or receivers.get(dispatcher.Any)):
            return True
    return False


def send_signal(crawler: Crawler, signal: object, **arguments: Any) -> None:
    if has_receivers(crawler, signal):
        crawler.signals.send_catch_log(signal, spider=crawler.spider, **arguments)


def signal_stops(
    crawler: Crawler, signal: object, request: Request, **arguments: Any
) -> StopDownload | None:
    if not has_receivers(crawler, signal):
        return None
    return check_stop_download(signal, crawler, request, **arguments)


def build_response(*, headers: Headers, **fields: Any) -> Response:
    if fields["stop_download"] or fields["body_file"]:
        return make_response(headers=headers, **fields)
    del fields["stop_download"], fields["body_file"]
    cls = responsetypes.from_args(headers=headers, url=fields["url"], body=fields["body"])
    response = cls(**fields)
    response.headers = headers  # The constructor would copy them.
    return response


def handler_for(handlers: DownloadHandlers, request: Request, scheme: str) -> Any:
    return handlers._get_handler(request.meta.get("download_handler") or scheme)


def tls_context(crawler: Crawler) -> ssl.SSLContext:
    return _make_ssl_context(crawler.settings)


def pop_delay(request: Request) -> float:
    """The seconds that are left of the wait that the request's meta `delay` asked for."""
    _start_delay_countdown(request)
    _, deadline = request.meta.pop(_DELAY_DEADLINE_META_KEY, (0, 0))
    return max(0.0, float(deadline) - time.time())


def use_bundled_suffix_list() -> None:
    """Scrapy's cookie middleware would download the public suffix list, blocking as it does."""
    cookies._split_domain = TLDExtract(
        suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
    )
