"""One crawler process's part in the cluster: joining, taking work, and leaving cleanly."""

import asyncio
import contextlib
import faulthandler
import gc
import logging
import math
import sys
import time
from typing import TYPE_CHECKING, Any, Self

import structlog
from pydantic_core import from_json
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler

from crawler import internals
from crawler.addon import start_urls_key
from crawler.capacity import Capacity
from crawler.children import Children
from crawler.dispatch import Dispatcher
from crawler.gate import policy_of
from crawler.requests import RequestCodec
from crawler.robots_rules import product_token
from crawler.runner import Runner, WorkObserver
from crawler.strays import admit_strays, stray_work
from crawler.uplink import Uplink
from crawler.work import Work, current_work
from shared.errors import LonglineError
from shared.frontier import wakeups
from shared.frontier.entries import Kind, spider_key
from shared.frontier.exchange import Exchange
from shared.frontier.leases import Lease
from shared.node import Node, run_together
from shared.signals import crawl_finished
from shared.sinks import open_sink

if TYPE_CHECKING:
    from shared.health import Gauges

log = structlog.get_logger(__name__)

_SINK_LINGER = 0.02
_DRAIN_TIMEOUT = 10
_IDLE_FORGET = 30


class Worker:
    """It connects in the background, so that a signal can stop a worker that is still waiting."""

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._settings = crawler, crawler.settings["LONGLINE"]
        self._node = Node("crawler", self._settings)
        self._dispatcher: Dispatcher | None = None
        self._exchanges: list[Exchange] = []
        self._shards_down: set[int] = set()
        self._strays: list[Request] = []
        self._closing = asyncio.Event()
        self._last_lease = 0.0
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
        self._observer = WorkObserver(crawler)
        self._engine = internals.Engine(crawler, self._observer, self._start)
        self._capacity = Capacity(
            crawler.settings.getint("CONCURRENT_REQUESTS"),
            crawler.settings.getint("RESPONSE_MAX_ACTIVE_SIZE"),
            self._wake_exchanges,
        )
        crawler.signals.connect(self._wake_exchanges, signals.engine_started)
        self._task = asyncio.create_task(self._live())

    async def close(self) -> None:
        """The engine has finished its requests. Wait for their records, then leave."""
        self._closing.set()
        if not self._dispatcher:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _live(self) -> None:
        try:
            await self._node.start()
            sink = await open_sink(self._node, self._settings.sink, linger=_SINK_LINGER)
            try:
                agent = product_token(self._crawler.settings)
                await self._work(
                    Uplink(self._node, self._spider.name, agent, sink, self._exchanges)
                )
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
            faulthandler.cancel_dump_traceback_later()
            for task in self._dispatcher.tasks if self._dispatcher else ():
                task.cancel()
            await self._node.close()

    async def _work(self, uplink: Uplink) -> None:
        crawler, node, name = self._crawler, self._node, self._spider.name
        own_name, policy = (
            f"{spider_key(name)} {node.id}",
            policy_of(node.settings, crawler.settings, name),
        )
        self._exchanges += [
            Exchange(node.store, s, own_name, policy, self) for s in node.store.shards
        ]
        self._uplink, self._downloader = uplink, crawler.engine.downloader
        self._gate = self._downloader.connect(uplink)  # type: ignore[attr-defined]
        runner = Runner(crawler, self._engine, self._gate, self._capacity)
        dispatcher = Dispatcher(
            uplink, self._engine, self._gate, runner, self._codec, self._capacity
        )
        self._dispatcher = dispatcher
        if crawler.settings.getbool("DUPEFILTER_DEBUG"):
            uplink.on_duplicate = _log_duplicate
        node.details = lambda: {
            "spider": name,
            "start_urls": start_urls_key(self._spider),
            "in_flight": self._capacity.held,
            "pages": node.totals["pages", name],
        }
        if node.health:
            node.health.read_gauges = self._read_gauges
        handlers = {
            wakeups.worker_channel(own_name): self._wake_shard,
            wakeups.finished_channel(name): self._crawl_finished,
        }
        if self._strays:
            self._admit_strays()
        gc.collect()
        gc.freeze()
        node.ready()
        await run_together(
            self._exchange_until_left(),
            self._leave_when_closing(dispatcher),
            self._watch(dispatcher),
            wakeups.listen(node.store, handlers, self._wake_exchanges),
            asyncio.wait_for(dispatcher.crash, None),
        )

    async def _exchange_until_left(self) -> None:
        await asyncio.gather(*(exchange.run() for exchange in self._exchanges))

    async def _leave_when_closing(self, dispatcher: Dispatcher) -> None:
        await self._closing.wait()
        for task, work in dispatcher.tasks.items():
            # A start() can go on for hours. Another worker runs it again, and admits what is new.
            if work and work.entry.kind is Kind.START and not work.is_over:
                task.cancel()
        if dispatcher.tasks:
            await asyncio.wait(dispatcher.tasks, timeout=_DRAIN_TIMEOUT)
        for exchange in self._exchanges:
            exchange.leave()
        await asyncio.sleep(_DRAIN_TIMEOUT / 2)
        log.warning("left_without_goodbye", why="Redis is not answering; the leases will expire")

    async def _watch(self, dispatcher: Dispatcher) -> None:
        """End hung callbacks, and keep an idle worker small."""
        timeout = self._settings.callback_timeout
        while True:
            # A callback that blocks the loop cannot be cancelled, so the process must go.
            with contextlib.suppress(OSError, ValueError):
                faulthandler.dump_traceback_later(timeout + 2, exit=True, file=sys.__stderr__ or 2)
            await asyncio.sleep(min(1, timeout / 4))
            for task, work in dispatcher.tasks.items():
                if work and work.is_hung():
                    task.cancel()
            if not dispatcher.tasks and 0 < self._last_lease < time.monotonic() - _IDLE_FORGET:
                self._last_lease = 0
                self._uplink.forget_confirmed()
                self._gate.robots.clear()
                getattr(self._spider, "forget_links", lambda: None)()

    async def _read_gauges(self) -> "Gauges":
        return {("in_flight", self._spider.name): self._capacity.held}

    def _crawl_finished(self, event: bytes) -> None:
        assert self._dispatcher
        self._capacity.held += 1
        self._dispatcher.spawn(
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
        work = current_work.get()
        if work and not work.is_over:
            return self.children.add_request(work, request, continues=request is work.continuation)
        self._strays.append(request)
        if self._dispatcher and len(self._strays) == 1:
            self._admit_strays()
        return True

    def _admit_strays(self) -> None:
        assert self._dispatcher
        self._capacity.held += 1
        self._dispatcher.spawn(admit_strays(self._uplink, self.children, self._strays))

    def work_in_hand(self) -> Work:
        """The work that an item belongs to."""
        work = current_work.get()
        if work and not work.is_over:
            return work
        assert self._dispatcher
        work = stray_work(self._uplink)
        self._capacity.held += 1
        self._dispatcher.spawn(work.settle())
        return work

    # The exchanges' side. See `exchange.Taker`.

    def reserve(self) -> int:
        engine, downloader = self._crawler.engine, self._downloader
        assert self._dispatcher
        if not engine.running or engine.paused or self._dispatcher.is_isolating:
            return self._capacity.reserve(0)
        on_network: Any = downloader.on_network  # type: ignore[attr-defined]
        room = self._capacity.room(on_network.values(), self._uplink.sink.pending_bytes)
        return self._capacity.reserve(math.ceil(room / math.sqrt(len(self._exchanges))))

    def receive(self, leases: list[Lease], reserved: int) -> None:
        assert self._dispatcher
        self._capacity.reserved -= reserved
        if leases:
            self._last_lease = time.monotonic()
        self._dispatcher.accept(leases)

    def connected(self, shard: int, error: Exception | None) -> None:
        if error:
            self._shards_down.add(shard)
            self._uplink.forget_confirmed()  # Redis may come back without its last writes.
        else:
            self._shards_down.discard(shard)
        if error or not self._shards_down:
            self._node.wait_for("Redis", error)

    def _wake_exchanges(self) -> None:
        for exchange in self._exchanges:
            exchange.wake()

    def _wake_shard(self, prefix: bytes) -> None:
        self._exchanges[self._node.store.prefixes.index(prefix.decode())].wake()


def _log_duplicate(url: str, _: bytes) -> None:
    logging.getLogger("scrapy.dupefilters").debug("Filtered duplicate request: %s", url)
