"""`info`: the backlog and progress of one crawl, or of all of an app's."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from longline_shared.actions.base import Cluster
from longline_shared.actions.control import CrawlAction
from longline_shared.actions.reply_size import MAX_REPLY_BYTES, fitted, size_of
from longline_shared.frontier import backlog, processes
from longline_shared.frontier.runs import find_crawl, in_chunks, index_name
from longline_shared.frontier.series import read_series
from longline_shared.frontier.store import Store
from longline_shared.protocol.messages import STATUS_CLASSES
from longline_shared.status.crawl_status import CrawlStatus, with_series
from longline_shared.status.snapshot import RunStatus, read_snapshot
from longline_shared.status.standing import rank_standing

_PROGRESS = ("in_flight", "pages", "failed", "skipped", "retryable")
_STATES = ("running", "paused", "finished", "stopped", "expired", "unknown")
_STANDING_BYTES = MAX_REPLY_BYTES // 2
"""Schedules and memories leave the rest of a reply to the backlogs."""


def _pending(statuses: list[RunStatus]) -> int:
    return sum(status.pending for status in statuses)


def _state(states: Iterable[str]) -> str:
    return min(states, key=_STATES.index, default="unknown")


def _progress(statuses: list[RunStatus]) -> dict[str, Any]:
    counts = {name: sum(getattr(status.totals, name) for status in statuses) for name in _PROGRESS}
    classes = {name: sum(s.totals.statuses[name] for s in statuses) for name in STATUS_CLASSES}
    return {"state": _state(status.state for status in statuses), **counts, "statuses": classes}


def _waiting_runs(statuses: list[RunStatus]) -> list[str]:
    return [status.run.id for status in statuses if status.pending]


def _deadline(crawls: list[CrawlStatus]) -> int:
    return max((crawl.deadline for crawl in crawls), default=0) // 1000


def _of_one_id(crawls: list[CrawlStatus], now: int) -> dict[str, Any]:
    """Of several spiders with one `crawlid`, the one with the next turn speaks for the series."""
    ranked = sorted(crawls, key=lambda c: (c.next_turn(now) or math.inf, not c.schedule))
    fields = next(filter(None, (crawl.series_fields(now) for crawl in ranked)), {})
    progress = _progress([crawl.latest for crawl in crawls])
    return progress | fields | {"state": _state(crawl.state for crawl in crawls)}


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
        now, statuses = await read_snapshot(store, await self.runs(cluster))
        names, running = await self.series(cluster), await processes.running_spiders(store)
        reply: dict[str, Any] = {"total_pending": _pending(statuses)}
        if self.crawlid is None:
            reply |= _progress(statuses)
            fields, spiders = await self._of_app(store, statuses, set(names), now)
            last = [crawl["domains"] for crawl in fields["crawlids"].values()][-1:]
            listings = [*last, fields["crawlids"]]
            fields |= await _standing(store, statuses, names, now)
            listed = (*fields.get("schedules", ()), *fields.get("memories", ()))
            reply["state"] = _state([reply["state"], *(crawl["state"] for crawl in listed)])
        else:
            crawls = with_series(statuses, await read_series(store, names))
            reply |= _of_one_id(crawls, now)
            count, domains, spiders = await _domains(store, statuses, self.max_domains)
            fields, listings = {"total_domains": count, "domains": domains}, [domains]
            if deadline := _deadline(crawls):
                fields["expires"] = str(deadline)
        idle = sorted(spiders - running)
        return fitted(reply | fields | {"spiders_without_workers": idle}, *listings, idle)

    async def _of_app(
        self, store: Store, statuses: list[RunStatus], in_series: set[str], now: int
    ) -> tuple[dict[str, Any], set[str]]:
        """Describes the largest crawls, until they overfill a reply. Also gives their spiders."""
        by_crawlid: dict[str, list[RunStatus]] = defaultdict(list)
        for status in statuses:
            by_crawlid[status.run.crawlid].append(status)
        waiting = sorted(filter(_pending, by_crawlid.values()), key=_pending, reverse=True)
        share = -(-self.max_domains // max(len(waiting), 1))
        described: dict[str, Any] = {}
        wanted, size = set[str](), 0
        for own in waiting:
            if size > MAX_REPLY_BYTES:
                wanted.update(status.run.spiderid for status in own if status.pending)
                continue
            count, domains, spiders = await _domains(store, own, share)
            wanted |= spiders
            summary = {"total": _pending(own), "distinct_domains": count, "domains": domains}
            names = in_series.intersection(index_name(*status.run.key) for status in own)
            crawls = with_series(own, await read_series(store, list(names)))
            summary |= _of_one_id(crawls, now)
            if deadline := _deadline(crawls):
                summary["expires"] = deadline
            described[own[0].run.crawlid] = summary
            size += size_of(summary) + len(own[0].run.crawlid)
        count = await backlog.distinct_domains(store, _waiting_runs(statuses))
        fields = {"total_domains": count, "total_crawlids": len(waiting), "crawlids": described}
        return fields, wanted


async def _standing(
    store: Store, live: list[RunStatus], names: list[str], now: int
) -> dict[str, Any]:
    """An app's `schedules` and `memories`, each with its total, if it has any."""
    ranked, size = await rank_standing(store, names), 0
    kinds = {own.name: "memories" if own.next is None else "schedules" for own in ranked}
    fields: dict[str, Any] = {}
    for kind, count in Counter(kinds.values()).items():
        fields |= {kind: [], f"total_{kind}": count}
    by_key = {status.run.key: [status] for status in live}
    for chunk in in_chunks(list(kinds)):
        for series in await read_series(store, chunk):
            for crawl in with_series(by_key.get(series.key, ()), [series]):
                _, crawlid, spiderid = series.key
                entry = {"crawlid": crawlid, "spiderid": spiderid, "state": crawl.state}
                entry |= crawl.series_fields(now)
                if (size := size + size_of(entry)) > _STANDING_BYTES:
                    return fields | {"truncated": True}
                fields[kinds[series.name]].append(entry)
    return fields


async def _domains(
    store: Store, statuses: list[RunStatus], limit: int
) -> tuple[int, dict[str, dict[str, int]], set[str]]:
    runs, count = _waiting_runs(statuses), 0
    domains: dict[str, dict[str, int]] = {}
    spiders: set[str] = set()
    for status in statuses:
        if not status.pending:
            continue
        found = await backlog.read_backlog(store, status.run.id, limit, shards=status.queued_on)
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
    return count, dict(sorted(domains.items(), key=lambda item: -item[1]["total"])), spiders
