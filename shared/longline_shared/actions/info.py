"""`info`: the backlog and progress of one crawl, or of all of an app's."""

from collections import defaultdict
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from longline_shared.actions.base import Cluster
from longline_shared.actions.control import CrawlAction
from longline_shared.frontier import backlog, processes
from longline_shared.frontier.runs import find_crawl
from longline_shared.frontier.store import Store
from longline_shared.protocol.messages import STATUS_CLASSES
from longline_shared.status.snapshot import RunStatus, read_snapshot

_PROGRESS = ("in_flight", "pages", "failed", "skipped", "retryable")
_STATES = ("running", "paused", "finished", "stopped", "expired", "unknown")


def _pending(statuses: list[RunStatus]) -> int:
    return sum(status.pending for status in statuses)


def _progress(statuses: list[RunStatus]) -> dict[str, Any]:
    states = {status.state for status in statuses} | {"unknown"}
    counts = {name: sum(getattr(status.totals, name) for status in statuses) for name in _PROGRESS}
    classes = {name: sum(s.totals.statuses[name] for s in statuses) for name in STATUS_CLASSES}
    return {"state": min(states, key=_STATES.index), **counts, "statuses": classes}


def _waiting_runs(statuses: list[RunStatus]) -> list[str]:
    return [status.run.id for status in statuses if status.pending]


def _deadline(statuses: list[RunStatus]) -> int:
    return max((s.run.expires for s in statuses if s.run.state != "closed"), default=0) // 1000


class InfoAction(CrawlAction):
    """Report one crawl's backlog and progress, or those of all of an app's."""

    action: Literal["info"]
    max_domains: Annotated[int, Field(ge=0, le=10_000)] = 1_000

    counted_as: ClassVar = ("ActionHandler", "InfoMonitor")

    async def runs(self, cluster: Cluster) -> list[str]:
        """An app's totals leave out its archived crawls, of which there may be very many."""
        if self.crawlid is None:
            return await super().runs(cluster)
        return await find_crawl(cluster.store, self.appid, self.crawlid, self.spiderid)

    def envelope(self) -> dict[str, Any]:
        return {key: value for key, value in super().envelope().items() if key != "action"}

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        store = cluster.store
        statuses = (await read_snapshot(store, await self.runs(cluster))).statuses
        running = {process.get("spider") for process in await processes.live_processes(store)}
        reply = {"total_pending": _pending(statuses), **_progress(statuses)}
        if self.crawlid is not None:
            count, domains, spiders = await _domains(store, statuses, self.max_domains)
            reply |= {"total_domains": count, "domains": domains}
            if deadline := _deadline(statuses):
                reply["expires"] = str(deadline)
            return reply | {"spiders_without_workers": sorted(spiders - running)}

        by_crawlid: dict[str, list[RunStatus]] = defaultdict(list)
        for status in statuses:
            by_crawlid[status.run.crawlid].append(status)
        waiting = {crawlid: own for crawlid, own in by_crawlid.items() if _pending(own)}
        # The crawls share the list of domains, so that the reply fits in a record.
        share = -(-self.max_domains // max(len(waiting), 1))
        described, wanted = {}, set()
        for crawlid, own in waiting.items():
            count, domains, spiders = await _domains(store, own, share)
            wanted |= spiders
            summary = {"total": _pending(own), "distinct_domains": count, "domains": domains}
            described[crawlid] = summary | _progress(own)
            if deadline := _deadline(own):
                described[crawlid]["expires"] = deadline
        return reply | {
            "total_domains": await backlog.distinct_domains(store, _waiting_runs(statuses)),
            "total_crawlids": len(described),
            "crawlids": described,
            "spiders_without_workers": sorted(wanted - running),
        }


async def _domains(
    store: Store, statuses: list[RunStatus], limit: int
) -> tuple[int, dict[str, dict[str, int]], set[str]]:
    runs, count = _waiting_runs(statuses), 0
    domains: dict[str, dict[str, int]] = {}
    spiders: set[str] = set()
    for run in runs:
        found = await backlog.read_backlog(store, run, limit)
        count, spiders = found.domain_count, spiders | found.spiders
        for row in found.largest:
            high, low = row.high_priority or 0, row.low_priority or 0
            empty = {"total": 0, "high_priority": high, "low_priority": low}
            domain = domains.setdefault(row.domain, empty)
            domain["total"] += row.total
            domain["high_priority"] = max(domain["high_priority"], high)
            domain["low_priority"] = min(domain["low_priority"], low)
    if len(runs) > 1:
        count = await backlog.distinct_domains(store, runs)
    return count, domains, spiders
