"""`stop`, `reset`, `pause`, `resume` and `retry`."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from longline_shared.actions.base import Action, Cluster
from longline_shared.frontier import runs
from longline_shared.frontier.cursors import Change
from longline_shared.frontier.series import find_series
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import Patience, ShortId, SpiderId
from longline_shared.status.snapshot import read_snapshot


class CrawlAction(Action):
    """An action on an app's crawls. No `spiderid` means every spider."""

    crawlid: ShortId | None = None
    spiderid: SpiderId | None = None

    async def runs(self, cluster: Cluster) -> list[str]:
        return await runs.find_runs(cluster.store, self.appid, self.crawlid, self.spiderid)

    async def series(self, cluster: Cluster) -> list[str]:
        return await find_series(cluster.store, self.appid, self.crawlid, self.spiderid)

    def envelope(self) -> dict[str, Any]:
        ids = self.model_dump(include={"crawlid", "spiderid"}, exclude_none=True)
        return super().envelope() | ids


class Stop(CrawlAction):
    """Purge what a crawl has queued, forget what it has seen, and end its schedule. Downloads under
    way go on. `reset` also forgets the pages that it tracks."""

    action: Literal["stop", "reset"]
    all: bool = False

    counted_as: ClassVar = ("ActionHandler", "StopMonitor")

    @model_validator(mode="after")
    def _names_its_target(self) -> Self:
        if self.crawlid is None and not self.all:
            raise ValueError(f"crawlid: {self.action} needs a `crawlid`, or `all: true`")
        if self.crawlid is not None and self.all:
            raise ValueError("all: give a `crawlid` or `all: true`, not both")
        return self

    async def apply(self, cluster: Cluster) -> Change:
        ids, series = await self.runs(cluster), await self.series(cluster)
        return Change(ids, "closed", "stopped", series=series, forget=self.action == "reset")

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        ended = {"total_schedules": len(cluster.schedules)} if cluster.schedules else {}
        return {"total_purged": await purged_on_closing(cluster.store, cluster.changed), **ended}


class Pause(CrawlAction):
    """Hold crawls' requests in their queues, or let them go on. No `crawlid` means all."""

    action: Literal["pause", "resume"]

    counted_as: ClassVar = ("ActionHandler", "PauseMonitor")

    async def apply(self, cluster: Cluster) -> Change:
        ids, series = await self.runs(cluster), await self.series(cluster)
        return Change(ids, "paused" if self.action == "pause" else "open", series=series)

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        reading = await runs.read_runs(cluster.store, cluster.changed)
        await runs.copy_to_shards(cluster.store, reading.runs)
        between_runs = {*cluster.schedules} - {runs.index_name(*run.key) for run in reading.runs}
        return {"total_crawls": len(cluster.changed) + len(between_runs)}


class Retry(CrawlAction):
    """Queue a crawl's retryable requests again. It then finishes once more."""

    action: Literal["retry"]
    crawlid: ShortId
    patience: Patience | None = None

    counted_as: ClassVar = ("ActionHandler", "RetryMonitor")

    async def runs(self, cluster: Cluster) -> list[str]:
        return await runs.find_crawl(cluster.store, self.appid, self.crawlid, self.spiderid)

    async def apply(self, cluster: Cluster) -> Change:
        patience = None if self.patience is None else self.patience * 1000
        return Change(await self.runs(cluster), retry=True, patience=patience)

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        store, retried, forgotten = cluster.store, 0, 0
        changed = (await runs.read_runs(store, cluster.changed)).runs
        await runs.copy_to_shards(store, changed)
        for run, shards, totals in (await read_snapshot(store, await self.runs(cluster))).statuses:
            if run.id in cluster.changed:
                retried += sum(shard.retried for shard in shards)
                forgotten += sum(shard.forgotten for shard in shards)
            else:
                forgotten += totals.retryable
        counts = {"total_retried": retried, "total_forgotten": forgotten}
        spiders = sorted(run.spiderid for run in changed)
        return {"total_crawls": len(cluster.changed), **counts, "spiderids": spiders}


async def purged_on_closing(store: Store, ids: list[str]) -> int:
    """Make sure that every shard has closed the runs, and count what they had waiting."""
    await runs.copy_to_shards(store, (await runs.read_runs(store, ids)).runs)
    return sum(
        status.totals.purged - sum(shard.purged - shard.swept for shard in status.shards)
        for status in (await read_snapshot(store, ids)).statuses
    )
