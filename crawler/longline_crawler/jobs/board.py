"""Which jobs a worker runs: taking seats, reporting on them, and giving them up."""

import asyncio
import gc
import itertools
import os
import time
from collections import deque
from collections.abc import Callable
from functools import partial

import structlog
from scrapy.crawler import Crawler

from longline_crawler import internals
from longline_crawler.jobs.job import RunningJob
from longline_crawler.project.recipes import Recipe
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.instance import Instance
from longline_shared.frontier.seats import SeatHolder
from longline_shared.protocol.commands import CrawlKey
from longline_shared.service.tasks import Alarm, run_together
from longline_shared.signals import crawl_finished

log = structlog.get_logger(__name__)

_SOON, _GOODBYE_TIMEOUT = 0.05, 5
_MOST_ENDED, _COLLECT_EVERY = 64, 50


class JobBoard:
    """Tends the worker's seats once a second, and whenever there is news."""

    def __init__(self, commons: Commons, recipes: dict[str, Recipe], local: str | None) -> None:
        self._commons, self._recipes, self._local = commons, recipes, local
        self._jobs: dict[tuple[str, str], RunningJob] = {}
        self._ended: deque[tuple[CrawlKey, Crawler]] = deque()
        """Those that wait for `crawl_finished`."""
        self._alarm, self._ends = Alarm(), itertools.count(1)

    def wake(self, _: object = None) -> None:
        self._alarm.ring()

    def instances(self) -> list[Instance]:
        return [job.instance for job in self._jobs.values()]

    def take_ended(self, spider: str, appid: str, crawlid: str) -> list[Crawler]:
        own = [pair for pair in self._ended if pair[0] == CrawlKey(appid, crawlid, spider)]
        for pair in own:
            self._ended.remove(pair)
        return [crawler for _, crawler in own]

    async def run(self) -> None:
        """Returns once the worker is leaving, and its jobs have been handed over."""
        if self._recipes:
            await run_together(self._tend_until_left(), self._drain())

    async def abandon(self) -> None:
        """Close the jobs that are left after a failure. Their seats run out by themselves."""
        await self._close_all(RunningJob.lose)

    async def _close_all(self, close: Callable[[RunningJob], None]) -> None:
        """Again and again, since one that is opening cannot close yet."""
        while running := [job for job in self._jobs.values() if not job.task.done()]:
            for job in running:
                close(job)
            await asyncio.wait([job.task for job in running], timeout=_SOON)

    async def _drain(self) -> None:
        await self._commons.leaving.wait()
        self.wake()
        for job in self._jobs.values():
            if job.instance.has_requests_in_memory and not self._local:
                log.warning("finishing_requests_in_memory", crawl=job.key, to_leave="signal again")
        quiet_since = time.monotonic()
        while time.monotonic() < quiet_since + _GOODBYE_TIMEOUT:
            if any(not job.task.done() for job in self._jobs.values()):
                await self._close_all(RunningJob.hand_over)
                quiet_since = time.monotonic()
            await asyncio.sleep(_SOON)
        log.warning("left_without_goodbye", why="Redis is not answering; the seats will expire")

    async def _tend_until_left(self) -> None:
        process = self._commons.process
        holder = SeatHolder(process.store, process.id, f"{process.host}-{os.getpid()}")
        usual_pause = min(1, process.settings.lease_timeout / 4)
        while True:
            most = 0 if self._commons.leaving.is_set() else process.settings.concurrent_jobs
            is_more = await self._tend(holder, most)
            if not (most or self._jobs):
                return
            await self._alarm.sleep(_SOON if is_more else usual_pause)

    def _note_ended(self, job: RunningJob) -> None:
        job.task.result()
        if next(self._ends) % _COLLECT_EVERY == 0:
            gc.collect()  # A crawler is full of cycles, and a worker seldom looks for old ones.
        crawler = job.instance.crawler
        if job.key and internals.has_receivers(crawler, crawl_finished):
            self._ended.append((job.key, crawler))
            if len(self._ended) > _MOST_ENDED:
                internals.disconnect_receivers(self._ended.popleft()[1])
        else:
            internals.disconnect_receivers(crawler)

    async def _tend(self, holder: SeatHolder, most: int) -> bool:
        ended = [place for place, job in self._jobs.items() if job.task.done()]
        reports = [report for job in self._jobs.values() if (report := job.report())]
        for place in ended:
            self._note_ended(self._jobs[place])
        tend = partial(holder.tend, list(self._recipes), most, reports)
        held, is_more = await self._commons.process.persist(tend)
        for place in ended:
            del self._jobs[place]
        seats = {(seat.run, seat.number): seat for seat in held}
        for place in self._jobs.keys() - seats:
            self._jobs[place].lose()
        for place, seat in seats.items():
            if place in self._jobs:
                self._jobs[place].update(seat)
            else:
                recipe, commons = self._recipes[seat.spider], self._commons
                self._jobs[place] = RunningJob(
                    seat, holder, recipe, commons, self.wake, self._local
                )
        return is_more
