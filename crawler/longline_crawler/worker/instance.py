"""One Scrapy crawler's part in a worker: taking its spider's work, and ending cleanly."""

import asyncio
from collections.abc import Callable
from typing import Self, cast

import structlog
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from longline_crawler import internals
from longline_crawler.byte_budget import budget_of
from longline_crawler.download.downloader import Downloader
from longline_crawler.failures import describe
from longline_crawler.http.connections import most_fetches
from longline_crawler.project.checks import refuse_unsent_signals
from longline_crawler.requests.children import Children
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.context import JobTerms, WorkerContext
from longline_crawler.worker.dispatcher import Dispatcher
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_crawler.worker.leasing import LeaseClient
from longline_crawler.worker.observer import LeaseObserver
from longline_crawler.worker.runner import Runner
from longline_crawler.worker.scheduler_events import SchedulerEvents
from longline_crawler.worker.unleased import Unleased
from longline_shared.frontier.redis import wakeups
from longline_shared.service.tasks import run_together
from longline_shared.urls import digest

log = structlog.get_logger(__name__)

_DRAIN_TIMEOUT = 10


def _origin_of_work() -> bytes:
    state = current_lease.get()
    return f"{state.lease.run} {state.entry.seed_time}".encode() if state else b""


class Instance:
    """Joins a crawler to its worker: that of a job, or the resident one of its spider.

    It connects in the background, so that a signal can stop one that is still waiting.
    """

    def __init__(self, crawler: Crawler) -> None:
        self.crawler = crawler
        self.commons: Commons | None = None
        self.job: JobTerms | None = None
        self.dispatcher: Dispatcher | None = None
        self.observer = LeaseObserver(crawler)
        self.unleased = Unleased()
        self.caches: list[Callable[[], None]] = []
        """For clearing them."""
        self._capacity: Capacity | None = None
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    @classmethod
    def of(cls, crawler: Crawler) -> Self:
        instance: Self = vars(crawler).get("longline_instance") or cls(crawler)
        vars(crawler)["longline_instance"] = instance
        return instance

    def join(self, commons: Commons, job: JobTerms | None = None) -> None:
        """Before its spider opens."""
        self.commons, self.job = commons, job
        commons.lend_to(self.crawler)

    def open(self, spider: Spider) -> None:
        assert self.commons
        crawler, is_built_in = self.crawler, getattr(spider, "is_built_in", False)
        refuse_unsent_signals(crawler)
        is_alone = bool(self.job and not self.job.seat.is_spread)
        self._codec = RequestCodec(spider, with_crawl_meta=not is_built_in, keeps=is_alone)
        self._events = None if is_built_in else SchedulerEvents(crawler, self._codec)
        self.children = Children(crawler, self._codec, is_built_in=is_built_in)
        self.observer.closes_spider = self.job is not None
        self._engine = internals.Engine(crawler, self.observer, self._start)
        internals.watch_media_stores(crawler, self._report_unstored)
        if not self.job:
            internals.divide_media_caches(crawler, _origin_of_work)
        self.caches += [spider.forget_links] if hasattr(spider, "forget_links") else []
        self._task = asyncio.create_task(self._live(self.commons))

    def _report_unstored(self, path: str, error: BaseException) -> None:
        detail = f"the file {path} cannot be stored: {describe(error)}"
        self.lease_in_hand().report("pipeline_error", detail, f"s{digest(path.encode()).hex()}")

    async def close(self) -> None:
        """The engine has finished its requests. Wait for their records, then leave."""
        self._closing.set()
        if self._task:
            if not self.dispatcher:
                self._task.cancel()
            await asyncio.wait([self._task])

    @property
    def held(self) -> int:
        return self._capacity.held if self._capacity else 0

    @property
    def has_requests_in_memory(self) -> bool:
        return bool(self.dispatcher and self._codec.unfinished)

    @property
    def is_busy(self) -> bool:
        return bool(self.held or self.crawler.engine.downloader.active) or not self.dispatcher

    async def _live(self, commons: Commons) -> None:
        await commons.connected.wait()
        concurrency = self.crawler.settings.getint("CONCURRENT_REQUESTS")
        capacity = self._capacity = Capacity(concurrency, budget_of(self.crawler), most_fetches())
        capacity.peers = commons.capacities
        commons.capacities.append(capacity)
        try:
            await self._work(commons, capacity)
        except Exception as error:
            commons.fail(error)
        finally:
            commons.capacities.remove(capacity)
            for task in self.dispatcher.tasks if self.dispatcher else ():
                task.cancel()

    async def _work(self, commons: Commons, capacity: Capacity) -> None:
        crawler, engine = self.crawler, self._engine
        context = WorkerContext(commons, crawler, self.job, self._events, engine.is_closing)
        downloader = cast(Downloader, crawler.engine.downloader)
        permits = downloader.connect(context, self.lease_in_hand)
        runner = Runner(crawler, engine, permits, downloader.judge, capacity, self.children)
        dispatcher = Dispatcher(context, engine, permits, runner, self._codec, capacity)
        leasing = LeaseClient(
            crawler, context, capacity, dispatcher, downloader.on_network, permits
        )
        self.dispatcher, context.hand_back = dispatcher, dispatcher.hand_back
        crawler.signals.connect(leasing.wake, signals.engine_started)
        self.unleased.connect(context, self.children, dispatcher.spawn_unleased)
        self.caches += [context.seen.clear, permits.robots.clear]
        handlers = {wakeups.worker_channel(leasing.name): leasing.wake_shard}
        await run_together(
            leasing.run(),
            self._leave_when_closing(dispatcher, leasing),
            wakeups.listen(context.store, handlers, leasing.wake),
            asyncio.wait_for(dispatcher.crash, None),
        )

    async def _leave_when_closing(self, dispatcher: Dispatcher, leasing: LeaseClient) -> None:
        await self._closing.wait()
        for task, state in dispatcher.tasks.items():
            # A start() can go on for hours. Another worker runs it again, and admits what is new.
            if state and state.is_start and not state.is_over:
                task.cancel()
        await run_together(dispatcher.drained(), self._out_of_time(_DRAIN_TIMEOUT))
        leasing.leave()
        await self._out_of_time(_DRAIN_TIMEOUT / 2)
        log.warning("left_without_goodbye", why="Redis is not answering; the leases will expire")

    async def _out_of_time(self, seconds: float) -> None:
        """A job that closes in a worker that stays can wait for Redis and the sink."""
        if self.job and self.commons:
            await self.commons.leaving.wait()
        await asyncio.sleep(seconds)

    # The scheduler's side.

    def next_request(self) -> Request | None:
        return self.dispatcher.next_request() if self.dispatcher else None

    def _start(self, request: Request) -> None:
        assert self.dispatcher
        if self._events:
            self._events.note_dequeued()
        self.dispatcher.start(request)

    def enqueue(self, request: Request) -> bool:
        state = current_lease.get()
        if state and not state.is_over:
            return self.children.add_request(
                state, request, continues=request is state.continuation
            )
        self.unleased.add_request(request)
        return True

    def keeps_items_private(self) -> bool:
        """Whether items go from the callback straight to the sink, unseen by any user's code."""
        return self._engine.keeps_items_private()

    def lease_in_hand(self) -> LeaseState:
        """The lease that a record belongs to."""
        state = current_lease.get()
        return state if state and not state.is_over else self.unleased.state_for_records()
