"""Reviewing each run when something has happened to it or one of its timers has run out."""

import asyncio

from longline_redis_monitor.lifecycle import horizon, is_quiet, next_step
from longline_shared.frontier import reviews, runs
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.reviews import NOTHING_DUE, Tending
from longline_shared.frontier.runs import RunShard
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm, run_together

_MAX_SLEEP = 2
_MIN_SLEEP = 0.002


class Reviewer:
    def __init__(self, process: ServiceProcess) -> None:
        self._process, self._store = process, process.store
        self._alarm = Alarm()
        self._due = [NOTHING_DUE] * len(self._store.shards)
        self._later: dict[str, float] = {}

    async def run(self) -> None:
        listening = wakeups.listen(
            self._store, {wakeups.MONITORS: self._alarm.ring}, self._alarm.ring
        )
        await run_together(listening, self._review_for_ever())

    async def _review_for_ever(self) -> None:
        while True:
            if wait := await self._process.persist(self.review_due):
                await self._alarm.sleep(min(wait, _MAX_SLEEP))
            await asyncio.sleep(_MIN_SLEEP)

    async def review_due(self) -> float:
        """Review one batch of runs. Returns the seconds until more are due."""
        store, done, later = self._store, self._due, self._later
        # If this round fails, its claims lapse and the runs come round again.
        self._due, self._later = [NOTHING_DUE] * len(done), {}
        due = await store.on_every_shard(lambda s: reviews.next_due(store, s, done[s], later))
        ids = list({run for shard in due for run in shard.runs})
        for start in range(0, len(ids), reviews.BATCH):
            await self._review(ids[start : start + reviews.BATCH])
        self._due = due
        return 0 if ids else min(shard.wait for shard in due)

    async def _review(self, ids: list[str]) -> None:
        store = self._store
        now, drained, found = await runs.read_runs(store, ids)
        await self._forget_strays(set(ids) - {crawl.id for crawl in found}, now)
        await runs.copy_to_shards(store, found)
        first = await reviews.tend(store, [Tending(crawl.id) for crawl in found])
        second = await reviews.tend(
            store, [Tending(c.id, horizon(runs, now)) for c, runs in zip(found, first, strict=True)]
        )
        verdicts = []
        for crawl, before, after in zip(found, first, second, strict=True):
            quiet, settings = is_quiet(before, after), self._process.settings
            verdict, later = next_step(
                crawl, after, quiet=quiet, now=now, drained=drained, settings=settings
            )
            verdicts.append(verdict)
            self._later[crawl.id] = now if verdict.forget else later
        await reviews.conclude(store, verdicts)

    async def _forget_strays(self, ids: set[str], now: int) -> None:
        """Remove the shards' copies of runs that the home shard no longer knows."""
        parts: list[list[RunShard]] = await reviews.tend(
            self._store, [Tending(run, forget=True) for run in ids]
        )
        for run, shards in zip(ids, parts, strict=True):
            if any(part.busy for part in shards):
                self._later[run] = now
