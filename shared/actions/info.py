"""`info`: the backlog and progress of one crawl, or of all of an app's."""

from collections import defaultdict
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from shared.actions.base import Cluster
from shared.actions.control import CrawlAction
from shared.frontier import backlog, crawls, nodes
from shared.frontier.crawls import Crawl, Totals
from shared.frontier.store import Store

_PROGRESS = ("in_flight", "pages", "failed", "skipped")
_STATES = ("running", "paused", "finished", "stopped", "expired", "unknown")

Part = tuple[Crawl, Totals]


def state_of(crawl: Crawl, totals: Totals) -> str:
    if crawl.state == "closed":
        return "finished" if crawl.reason == "done" else str(crawl.reason)
    if crawl.state == "paused":
        return "paused"
    return (
        "finished"
        if crawl.announced == crawl.fed + totals.ended and not (totals.queued or totals.in_flight)
        else "running"
    )


async def read_totals(store: Store, runs: list[str]) -> list[Part]:
    found = (await crawls.read_crawls(store, runs)).crawls
    parts = await crawls.read_runs(store, [crawl.id for crawl in found])
    return [(crawl, Totals.of(crawl, shards)) for crawl, shards in zip(found, parts, strict=True)]


def _pending(parts: list[Part]) -> int:
    return sum(t.queued + t.overflowed for crawl, t in parts if crawl.state != "closed")


def _progress(parts: list[Part]) -> dict[str, Any]:
    states = {state_of(*part) for part in parts} | {"unknown"}
    counts = {name: sum(getattr(totals, name) for _, totals in parts) for name in _PROGRESS}
    return {"state": min(states, key=_STATES.index), **counts}


def _waiting_runs(parts: list[Part]) -> list[str]:
    return [crawl.id for crawl, totals in parts if totals.queued and crawl.state != "closed"]


def _deadline(parts: list[Part]) -> int:
    return max((c.expires for c, _ in parts if c.state != "closed"), default=0) // 1000


class Info(CrawlAction):
    action: Literal["info"]
    max_domains: Annotated[int, Field(ge=0, le=10_000)] = 1_000

    counted_as: ClassVar = ("ActionHandler", "InfoMonitor")

    def envelope(self) -> dict[str, Any]:
        return {key: value for key, value in super().envelope().items() if key != "action"}

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        store = cluster.store
        parts = await read_totals(store, await self.runs(cluster))
        running = {node.get("spider") for node in await nodes.live_nodes(store)}
        reply = {"total_pending": _pending(parts), **_progress(parts)}
        if self.crawlid is not None:
            count, domains, spiders = await _domains(store, parts, self.max_domains)
            reply |= {"total_domains": count, "domains": domains}
            if deadline := _deadline(parts):
                reply["expires"] = str(deadline)
            return reply | {"spiders_without_workers": sorted(spiders - running)}

        by_crawlid: dict[str, list[Part]] = defaultdict(list)
        for part in parts:
            by_crawlid[part[0].crawlid].append(part)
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
            "total_domains": await backlog.distinct_domains(store, _waiting_runs(parts)),
            "total_crawlids": len(described),
            "crawlids": described,
            "spiders_without_workers": sorted(wanted - running),
        }


async def _domains(
    store: Store, parts: list[Part], limit: int
) -> tuple[int, dict[str, dict[str, int]], set[str]]:
    runs, count = _waiting_runs(parts), 0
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
