"""Reviewing each run when something has happened to it or one of its timers has run out."""

import asyncio

from longline_redis_monitor.lifecycle import is_quiet, maintenance, next_step
from longline_shared.frontier import reviews, runs
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.reviews import NOTHING_DUE, Maintenance
from longline_shared.frontier.scripts import MONITORS_CHANNEL
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm, run_together

_MAX_SLEEP = 2
_MIN_SLEEP = 0.002


class Reviewer:
    """Leases the runs that are due for review, and carries out each one's next step."""

    def __init__(self, process: ServiceProcess) -> None:
        self._process, self._store = process, process.store
        self._alarm = Alarm()
        self._due = [NOTHING_DUE] * len(self._store.shards)
        self._later: dict[str, float] = {}

    async def run(self) -> None:
        listening = wakeups.listen(
            self._store, {MONITORS_CHANNEL: self._alarm.ring}, self._alarm.ring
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
        # If this round fails, its review leases lapse and the runs come round again.
        self._due, self._later = [NOTHING_DUE] * len(done), {}
        due = await store.on_every_shard(lambda s: reviews.claim_reviews(store, s, done[s], later))
        ids = list({run for shard in due for run in shard.runs})
        for start in range(0, len(ids), reviews.BATCH):
            await self._review(ids[start : start + reviews.BATCH])
        self._due = due
        return 0 if ids else min(shard.wait for shard in due)

    async def _review(self, ids: list[str]) -> None:
        store, settings = self._store, self._process.settings
        now, overflow_read, found = await runs.read_runs(store, ids)
        needed = {run.id for run in found if run.retriable or not run.summary}
        await self._forget_orphans(set(ids) - needed, {run.id for run in found}, now)
        found = [run for run in found if not run.summary]
        await runs.copy_to_shards(store, found)
        first = await reviews.maintain(store, [Maintenance(run.id) for run in found])
        wanted = [maintenance(r, s, now, settings) for r, s in zip(found, first, strict=True)]
        second = await reviews.maintain(store, wanted)
        decisions = []
        for run, before, after in zip(found, first, second, strict=True):
            quiet = is_quiet(before, after)
            decision, self._later[run.id] = next_step(
                run, after, quiet=quiet, now=now, overflow_read=overflow_read, settings=settings
            )
            decisions.append(decision)
        await reviews.apply_decisions(store, decisions)

    async def _forget_orphans(self, ids: set[str], known: set[str], now: int) -> None:
        """Remove the run shards of runs that the home shard no longer knows, or needs none for."""
        wanted = [Maintenance(run, forget=True, is_archived=run in known) for run in ids]
        left = await reviews.maintain(self._store, wanted)
        for run, shards in zip(ids, left, strict=True):
            if any(shard.busy for shard in shards):
                self._later[run] = now
