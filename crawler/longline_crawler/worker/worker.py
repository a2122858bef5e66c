"""One crawler process's part in the cluster: joining, running its spiders, and leaving cleanly."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import structlog
from pydantic_core import from_json
from scrapy.crawler import Crawler

from longline_crawler import internals
from longline_crawler.byte_budget import ByteBudget, budget_of
from longline_crawler.jobs.board import JobBoard
from longline_crawler.project.recipes import Recipe
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.residents import Residents
from longline_crawler.worker.watchdog import watch
from longline_shared.errors import LonglineError
from longline_shared.frontier.redis import wakeups
from longline_shared.service.tasks import run_together
from longline_shared.signals import crawl_finished
from longline_shared.sinks import open_sink

if TYPE_CHECKING:
    from longline_shared.service.health import Gauges

log = structlog.get_logger(__name__)

_SINK_LINGER, _HANDLER_TIMEOUT = 0.02, 10


async def _signal_finished(crawler: Crawler, finished: dict[str, Any]) -> None:
    await crawler.signals.send_catch_log_async(
        crawl_finished, spider=crawler.spider, finished=finished
    )
    if Instance.of(crawler).job:
        internals.disconnect_receivers(crawler)


class Worker:
    """Runs the jobs and the resident instances of some spiders."""

    def __init__(self, recipes: Sequence[Recipe], budget: ByteBudget | None = None) -> None:
        """The first spider's settings are the process's."""
        limit = recipes[0].settings.getint("RESPONSE_MAX_ACTIVE_SIZE")
        self.commons = commons = Commons(recipes[0].own_settings, budget or ByteBudget(limit))
        self._recipes = {recipe.name: recipe for recipe in recipes}
        self._process, self._residents = commons.process, Residents(commons, self._recipes)
        custom = {recipe.name: recipe for recipe in recipes if not recipe.is_built_in}
        self._local = os.environ.get("LONGLINE_LOCAL_CRAWL")
        self._board = JobBoard(commons, custom, self._local)
        self._task: asyncio.Task[None] | None = None
        self._handlers: set[asyncio.Task[Any]] = set()

    @classmethod
    def around(cls, resident: Instance) -> Self:
        """Start the worker of a crawler that is open already."""
        crawler = resident.crawler
        recipe = Recipe.of_scrapy_command(crawler.spidercls)
        recipe.settings = crawler.settings
        worker = cls([recipe], budget_of(crawler))
        resident.join(worker.commons)
        worker._residents.instances[recipe.name] = resident
        worker._task = asyncio.create_task(worker._live())
        return worker

    def leave(self) -> None:
        self.commons.leaving.set()

    async def join(self) -> None:
        """Run until it has left."""
        self._task = self._task or asyncio.create_task(self._live())
        await asyncio.wait([self._task])

    def instances(self) -> list[Instance]:
        return [*self._residents.instances.values(), *self._board.instances()]

    async def _live(self) -> None:
        commons, recipes = self.commons, self._recipes.values()
        is_plain = all(recipe.is_built_in for recipe in recipes)
        try:
            for recipe in recipes:
                is_needed = is_plain or (recipe.makes_its_key and not self._local)
                if is_needed and recipe.name not in self._residents.instances:
                    self._residents.open(recipe, is_needed=True)
            await run_together(self._connect(), commons.leaving.wait())
            if not commons.leaving.is_set():
                await run_together(
                    self._serve(), self._listen(), watch(self._process, self.instances)
                )
        except Exception as error:
            commons.fail(error)
        try:
            if fault := commons.error:
                trace = None if isinstance(fault, LonglineError) else fault
                log.error("worker_failed", why=str(fault), exc_info=trace)
            await asyncio.gather(self._residents.close(), self._board.abandon())
        finally:
            await self._disconnect()

    async def _connect(self) -> None:
        await self._process.start()
        sink = await open_sink(self._process, self._process.settings.sink, linger=_SINK_LINGER)
        self.commons.sink = sink
        self.commons.connected.set()
        self._process.details = self._details
        if self._process.health:
            self._process.health.read_gauges = self._read_gauges
        self._process.ready()

    async def _disconnect(self) -> None:
        try:
            for connections in self.commons.connections.values():
                await connections.close()
            if self.commons.connected.is_set():
                await self.commons.sink.close()
        finally:
            await self._process.close()

    async def _serve(self) -> None:
        async def serve_residents() -> None:
            opening = self._residents.run(are_needed=bool(self._local))
            await run_together(opening, self.commons.leaving.wait())
            await self._residents.close()

        await asyncio.gather(serve_residents(), self._board.run())
        if self._handlers:
            await asyncio.wait(self._handlers, timeout=_HANDLER_TIMEOUT)

    async def _listen(self) -> None:
        handlers: dict[str, Callable[[bytes], None]] = {}
        for name in self._recipes:
            handlers[wakeups.finished_channel(name)] = partial(self._crawl_finished, name)
            handlers[wakeups.jobs_channel(name)] = self._board.wake
        await wakeups.listen(self._process.store, handlers, self._board.wake)

    def _crawl_finished(self, name: str, event: bytes) -> None:
        finished = from_json(event)
        if "stats" in finished:
            crawlers = self._board.take_ended(name, finished["appid"], finished["crawlid"])
        else:
            resident = self._residents.instances.get(name)
            crawlers = [resident.crawler] if resident and resident.dispatcher else []
        for crawler in crawlers:
            self._handlers.add(task := asyncio.create_task(_signal_finished(crawler, finished)))
            task.add_done_callback(self._handlers.discard)

    def _details(self) -> dict[str, Any]:
        spiders = {name: each.crawler.spider for name, each in self._residents.instances.items()}
        return {
            "spiders": {n: r.start_urls_key(spiders.get(n)) for n, r in self._recipes.items()},
            "in_flight": sum(instance.held for instance in self.instances()),
            "pages": sum(self._process.totals["pages", name] for name in self._recipes),
        }

    async def _read_gauges(self) -> "Gauges":
        gauges: Gauges = {("in_flight", name): 0 for name in self._recipes}
        for instance in self.instances():
            gauges["in_flight", instance.crawler.spidercls.name] += instance.held
        return gauges
