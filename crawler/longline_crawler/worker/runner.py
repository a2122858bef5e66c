"""Running one lease through Scrapy, from its request to its acknowledgement."""

import asyncio
from collections.abc import Awaitable
from functools import partial

import structlog
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.http import Response
from twisted.python.failure import Failure

from longline_crawler.download.permits import Permits
from longline_crawler.failures import describe, explain
from longline_crawler.internals import Engine
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.lease_state import Work, current_work, output_number
from longline_shared.frontier import runs
from longline_shared.service.tasks import run_together

log = structlog.get_logger(__name__)


class WorkObserver:
    """Notes on the current work what Scrapy does with it. See `internals.scraper.Observer`."""

    def __init__(self, crawler: Crawler) -> None:
        crawler.signals.connect(self.item_failed, signals.item_error)

    def reached_spider(self, result: Response | Failure) -> None:
        if work := current_work.get():
            if isinstance(result, Response):
                work.is_page, work.landed_url = True, result.url
            elif result.value:
                work.problem = explain(result.value)

    def spider_failed(self, error: BaseException) -> None:
        if work := current_work.get():
            work.problem = work.problem or ("callback_error", describe(error))

    def item_failed(self, failure: Failure) -> None:
        if (work := current_work.get()) and failure.value:
            work.report("pipeline_error", describe(failure.value), part=output_number.get())

    def spider_asked_to_close(self) -> bool:
        """CloseSpider ends the crawl, not the worker, which serves other crawls too."""
        if work := current_work.get():
            work.stops_crawl = True
        return work is not None

    def next_item(self) -> None:
        if work := current_work.get():
            work.outputs += 1
            work.note_progress()
            output_number.set(work.outputs)

    def pause(self) -> Awaitable[None]:
        work = current_work.get()
        return work.settle() if work else asyncio.sleep(0)


def _cancellation(work: Work) -> tuple[str, str]:
    """Why the work was cancelled. Raises the error again if the worker is ending it."""
    if work.is_hung():
        seconds = work.context.settings.callback_timeout
        return "callback_timeout", f"no progress for {seconds:g} s (CALLBACK_TIMEOUT)"
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    return "callback_error", "it waited for something that was cancelled"


class Runner:
    def __init__(
        self, crawler: Crawler, engine: Engine, permits: Permits, capacity: Capacity
    ) -> None:
        self._crawler, self._engine, self._permits, self._capacity = (
            crawler,
            engine,
            permits,
            capacity,
        )

    async def run(self, work: Work) -> None:
        current_work.set(work)
        try:
            if work.request:
                await self._process(work, work.request)
            elif not work.problem and not await self._run_start(work):
                return  # The lease goes back as the worker leaves.
        except asyncio.CancelledError:
            work.problem = _cancellation(work)
        except Exception as error:
            log.exception("request_failed", url=work.url)
            work.problem = ("callback_error", describe(error))
        finally:
            self._permits.refund_unused(work)
            if work.request:
                self._engine.done(work.request)
        await self._finish(work)

    async def _run_start(self, work: Work) -> bool:
        """A `start()` may be endless, so it is cut short when its crawl takes no more requests.

        Returns False if the worker is closing, and another must run it.
        """
        context, read = work.context, partial(runs.read_runs, work.context.store, [work.lease.run])

        async def watch_crawl() -> None:
            while True:
                await asyncio.sleep(1)
                found = (await context.process.persist(read)).runs
                if not found or found[0].state == "closed" or found[0].full:
                    return

        await run_together(self._engine.run_start(), watch_crawl())
        return self._crawler.engine.running

    async def _process(self, work: Work, request: Request) -> None:
        try:
            result = await self._engine.download(request)
        finally:
            self._capacity.end_download()
        self._permits.refund_unused(work)
        if isinstance(result, Request):
            work.continuation = result
            self._crawler.engine.crawl(result)
            if not work.successor and not work.problem:
                work.problem = ("out_of_scope", f"it leads to {result.url}, which was filtered out")
            return
        size = (
            len(result.body)
            if isinstance(result, Response) and "body_file" not in request.meta
            else 0
        )
        self._capacity.response_bytes += size
        try:
            await self._engine.scrape(result, request)
        finally:
            self._capacity.response_bytes -= size

    async def _finish(self, work: Work) -> None:
        """Acknowledge last: only once the children are in Redis and the records in the sink."""
        context = work.context
        if work.problem:
            work.is_page = False
            work.report(*work.problem)
        work.is_over = True
        await work.settle()
        if work.stops_crawl:
            await context.process.persist(lambda: runs.stop_run(context.store, work.lease.run))
        shard_client = context.shard_clients[work.lease.permit.shard]
        if (outcome := work.outcome()) is None:
            return shard_client.give_up(work.lease.permit.token)
        context.process.totals["pages", context.spider] += outcome.pages
        context.process.totals["items", context.spider] += outcome.items
        return shard_client.acknowledge(outcome)
