"""One crawler process's part in the cluster: joining, taking work, and leaving cleanly."""

import asyncio
from typing import TYPE_CHECKING, Self, cast

import structlog
from pydantic_core import from_json
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from longline_crawler import internals
from longline_crawler.addon import start_urls_key
from longline_crawler.byte_budget import budget_of
from longline_crawler.download.downloader import Downloader
from longline_crawler.download.robots_parser import product_token
from longline_crawler.http.connections import most_fetches
from longline_crawler.requests.children import Children
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.options import options_from
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.dispatcher import Dispatcher
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_crawler.worker.leasing import LeaseClient
from longline_crawler.worker.runner import LeaseObserver, Runner
from longline_crawler.worker.unleased import admit_unleased, unleased_state
from longline_crawler.worker.watchdog import watch
from longline_shared.errors import LonglineError
from longline_shared.frontier.redis import wakeups
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.signals import crawl_finished
from longline_shared.sinks import Sink, open_sink

if TYPE_CHECKING:
    from longline_shared.service.health import Gauges

log = structlog.get_logger(__name__)

_SINK_LINGER = 0.02
_DRAIN_TIMEOUT = 10


class Worker:
    """Joins a Scrapy crawler to the cluster.

    It connects in the background, so that a signal can stop a worker that is still waiting.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._settings = crawler, crawler.settings["LONGLINE"]
        self._process = ServiceProcess("crawler", self._settings)
        self._dispatcher: Dispatcher | None = None
        self._unleased: list[Request] = []
        self._closing = asyncio.Event()
        self.error: Exception | None = None
        """Why the worker stopped by itself, if it did."""

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        worker: Self = vars(crawler).get("longline_worker") or cls(crawler)
        vars(crawler)["longline_worker"] = worker
        return worker

    def open(self, spider: Spider) -> None:
        crawler, is_built_in = self._crawler, getattr(spider, "is_built_in", False)
        self._spider = spider
        self._codec = RequestCodec(spider, with_crawl_meta=not is_built_in)
        self.children = Children(crawler, self._codec, is_built_in=is_built_in)
        self._observer = LeaseObserver(crawler)
        self._engine = internals.Engine(crawler, self._observer, self._start)
        self._capacity = Capacity(
            crawler.settings.getint("CONCURRENT_REQUESTS"),
            budget_of(crawler),
            most_fetches(),
        )
        self._task = asyncio.create_task(self._live())

    async def close(self) -> None:
        """The engine has finished its requests. Wait for their records, then leave."""
        self._closing.set()
        if not self._dispatcher:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _live(self) -> None:
        try:
            await self._process.start()
            sink = await open_sink(self._process, self._settings.sink, linger=_SINK_LINGER)
            try:
                await self._work(sink)
            finally:
                await sink.close()
        except Exception as error:
            self.error = error
            log.error(
                "worker_failed", why=str(error), exc_info=not isinstance(error, LonglineError)
            )
            closing = self._crawler.engine.close_spider_async(reason="longline_error", error=True)
            self._shutdown = asyncio.create_task(closing)
        finally:
            for task in self._dispatcher.tasks if self._dispatcher else ():
                task.cancel()
            await self._process.close()

    async def _work(self, sink: Sink) -> None:
        crawler, process, name = self._crawler, self._process, self._spider.name
        agent, debug = product_token(crawler.settings), crawler.settings.getbool("DUPEFILTER_DEBUG")
        context = self._context = WorkerContext(
            process,
            sink,
            name,
            agent,
            budget_of(crawler),
            logs_duplicates=debug,
            is_closing=self._engine.is_closing,
        )
        downloader = cast(Downloader, crawler.engine.downloader)
        permits, capacity = downloader.connect(context), self._capacity
        runner = Runner(crawler, self._engine, permits, downloader.judge, capacity)
        dispatcher = Dispatcher(context, self._engine, permits, runner, self._codec, capacity)
        leasing = LeaseClient(crawler, context, capacity, dispatcher, downloader.on_network)
        self._dispatcher = dispatcher
        crawler.signals.connect(leasing.wake, signals.engine_started)
        if self._unleased:
            self._admit_unleased()
        caches = [context.seen.clear, permits.robots.clear, options_from.cache_clear]
        caches += [self._spider.forget_links] if hasattr(self._spider, "forget_links") else []
        handlers = {
            wakeups.worker_channel(leasing.name): leasing.wake_shard,
            wakeups.finished_channel(name): self._crawl_finished,
        }
        self._announce()
        await run_together(
            leasing.run(),
            self._leave_when_closing(dispatcher, leasing),
            watch(dispatcher, process, caches),
            wakeups.listen(process.store, handlers, leasing.wake),
            asyncio.wait_for(dispatcher.crash, None),
        )

    def _announce(self) -> None:
        process, name = self._process, self._spider.name
        process.details = lambda: {
            "spider": name,
            "start_urls": start_urls_key(self._spider),
            "in_flight": self._capacity.held,
            "pages": process.totals["pages", name],
        }
        if process.health:
            process.health.read_gauges = self._read_gauges
        process.ready()

    async def _leave_when_closing(self, dispatcher: Dispatcher, leasing: LeaseClient) -> None:
        await self._closing.wait()
        for task, state in dispatcher.tasks.items():
            # A start() can go on for hours. Another worker runs it again, and admits what is new.
            if state and state.is_start and not state.is_over:
                task.cancel()
        if dispatcher.tasks:
            await asyncio.wait(dispatcher.tasks, timeout=_DRAIN_TIMEOUT)
        leasing.leave()
        await asyncio.sleep(_DRAIN_TIMEOUT / 2)
        log.warning("left_without_goodbye", why="Redis is not answering; the leases will expire")

    async def _read_gauges(self) -> "Gauges":
        return {("in_flight", self._spider.name): self._capacity.held}

    def _crawl_finished(self, event: bytes) -> None:
        assert self._dispatcher
        self._dispatcher.spawn_unleased(
            self._crawler.signals.send_catch_log_async(
                crawl_finished, spider=self._spider, finished=from_json(event)
            )
        )

    # The scheduler's side.

    def next_request(self) -> Request | None:
        return self._dispatcher.next_request() if self._dispatcher else None

    def _start(self, request: Request) -> None:
        assert self._dispatcher
        self._dispatcher.start(request)

    def enqueue(self, request: Request) -> bool:
        state = current_lease.get()
        if state and not state.is_over:
            return self.children.add_request(
                state, request, continues=request is state.continuation
            )
        self._unleased.append(request)
        if self._dispatcher and len(self._unleased) == 1:
            self._admit_unleased()
        return True

    def _admit_unleased(self) -> None:
        assert self._dispatcher
        self._dispatcher.spawn_unleased(
            admit_unleased(self._context, self.children, self._unleased)
        )

    def keeps_items_private(self) -> bool:
        """Whether items go from the callback straight to the sink, unseen by any user's code."""
        return self._engine.keeps_items_private()

    def lease_in_hand(self) -> LeaseState:
        """The lease that an item belongs to."""
        state = current_lease.get()
        if state and not state.is_over:
            return state
        assert self._dispatcher
        state = unleased_state(self._context)
        self._dispatcher.spawn_unleased(state.settle())
        return state
