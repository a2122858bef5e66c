"""The overview that `status` and the dashboard show, read from Redis alone.

Each crawl costs one small record a shard. Domains are read only for the crawls that are listed
and ten more, and only their largest, so the cost does not grow with the backlog. Times are Unix
seconds on Redis's clock.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from longline_shared.frontier import backlog, processes, runs
from longline_shared.frontier.backlog import Awaited, RunBacklog
from longline_shared.frontier.runs import Run
from longline_shared.frontier.store import Store
from longline_shared.protocol.messages import Counts
from longline_shared.status.snapshot import RunStatus, read_snapshot

_ACTIVE = ("running", "paused")
_DOMAINS_TO_EXPLAIN = _AWAITED = 5
_ARCHIVED_TO_SEARCH = 2_000
_CRAWLS_WITH_MANY_DOMAINS = 10
_OBSTACLES = {
    "rate": "the rate limit",
    "crawl-delay": "the Crawl-delay in robots.txt",
    "back-off": "a back-off, after errors or Retry-After",
    "ban": "a ban or a rate of zero",
    "concurrency": "the limit on fetches at once",
    "robots.txt": "robots.txt",
    "site": "its next probe, as it is in trouble",
    "retry": "a retry",
    "workers": "a worker with room",
}


class CrawlView(Counts):
    """One crawl's progress, and what it waits for."""

    appid: str
    crawlid: str
    spiderid: str
    state: str
    """running, paused, finished, stopped or expired."""
    queued: int
    """In Redis and in the overflow topic."""
    in_flight: int
    max_pages: int | None
    started_at: float
    expires_at: float | None
    progress_at: float | None
    """When a request last ended."""
    domains: int = 0
    """How many have requests queued."""
    waiting_for: str = ""
    """As for a domain, or resume, no-worker, fetches, overflow, seeds, spider or monitor."""
    why: str = ""
    """The same in words."""
    awaited: list[Awaited] = Field(default_factory=list)
    """The origins in trouble that it waits for, those that it will give up last first."""
    awaited_count: int = 0
    oldest_lease_at: float | None = None
    oldest_lease_origin: str | None = None


@dataclass(slots=True)
class DomainView:
    """One domain's backlog, and what it waits for."""

    domain: str
    queued: int
    waiting_for: str
    """rate, crawl-delay, back-off, ban, concurrency, robots.txt, site, retry, workers or resume."""
    seconds: float
    """Until its next fetch, or 0 if that is not a matter of time."""


@dataclass(slots=True)
class ProcessView:
    """One live process."""

    id: str
    role: str
    """crawler, kafka-monitor, redis-monitor or rest."""
    host: str
    pid: int
    started_at: float
    waiting: dict[str, str]
    """The servers that it cannot reach, and why."""
    spider: str | None
    """Its spiders' names, as one text."""
    spiders: list[str]
    in_flight: int | None
    pages: int | None
    lag: int | None
    """A Kafka monitor's commands that are not applied yet."""


@dataclass(slots=True)
class FailureView:
    """How often requests have failed for one reason."""

    reason: str
    last_hour: int
    lifetime: int
    examples: list[dict[str, Any]]
    """Up to three recent failure records, the newest first. A site chooses some of their text."""


@dataclass(slots=True)
class Overview:
    """The cluster's crawls, domains, processes and failures at one moment."""

    now: float
    pages: int
    """Over the cluster's lifetime, as of each worker's last report. Two readings give a rate."""
    queued: int = 0
    in_flight: int = 0
    crawl_count: int = 0
    """This and the two before count every crawl that matches, listed or not."""
    crawls: list[CrawlView] = field(default_factory=list)
    """Running and paused ones first, then the newest first."""
    domains: list[DomainView] = field(default_factory=list)
    """The largest backlogs, as far as they are among the largest of a listed or large run."""
    spiders_without_workers: list[str] = field(default_factory=list)
    nodes: list[ProcessView] = field(default_factory=list)
    failures: list[FailureView] = field(default_factory=list)


async def read_overview(
    store: Store,
    appid: str | None = None,
    crawlid: str | None = None,
    *,
    max_crawls: int = 100,
    max_domains: int = 20,
    leases: bool = False,
) -> Overview:
    """The whole cluster, with its crawls and domains narrowed to `appid` and `crawlid` if given.

    `leases` fills in each crawl's oldest lease, which reads every lease of every worker.
    """
    ids, unread = await _find(store, appid, crawlid, max_crawls)
    now, statuses = await read_snapshot(store, ids)
    rows = [(s.run, _view(s)) for s in statuses if crawlid in (None, s.run.crawlid)]
    rows.sort(key=lambda row: (row[1].state not in _ACTIVE, -row[1].started_at))
    listed, live = rows[:max_crawls], await read_processes(store)
    counters = await processes.read_counters(store)
    spiders = {name for process in live for name in process.spiders}
    unlisted = sorted(rows[max_crawls:], key=lambda row: -row[1].queued)
    examined = listed + unlisted[:_CRAWLS_WITH_MANY_DOMAINS]
    backlogs = await _read_backlogs(store, examined, statuses, max_domains)
    awaiting = {s.run.id for s in statuses if any(shard.awaits for shard in s.shards)}
    oldest = await backlog.oldest_leases(store) if leases else {}
    for run, view in listed:
        own = backlogs.get(run.id, RunBacklog())
        view.domains = own.domain_count
        if view.state == "running" and run.id in awaiting:
            view.awaited_count, view.awaited = await backlog.read_awaited(store, run.id, _AWAITED)
        view.waiting_for, view.why = _explain(run, view, own, live, now / 1000)
        view.oldest_lease_at, view.oldest_lease_origin = oldest.get(run.id, (None, None))
    wanted = {view.spiderid for _, view in rows if view.queued}
    wanted.update(*(own.spiders for own in backlogs.values()))
    return Overview(
        now=now / 1000,
        pages=sum(counter.lifetime for name, counter in counters.items() if name[0] == "pages"),
        queued=sum(view.queued for _, view in rows),
        in_flight=sum(view.in_flight for _, view in rows),
        crawl_count=len(rows) + unread,
        crawls=[view for _, view in listed],
        domains=_busiest(examined, backlogs)[:max_domains],
        spiders_without_workers=sorted(name for name in wanted if name not in spiders),
        nodes=live,
        failures=_failures(counters, await processes.recent_failures(store)),
    )


async def _find(
    store: Store, appid: str | None, crawlid: str | None, max_crawls: int
) -> tuple[list[str], int]:
    """The runs that may be listed, and how many more archived ones match."""
    if appid and crawlid:
        return await runs.find_crawl(store, appid, crawlid, None), 0
    limit = _ARCHIVED_TO_SEARCH if crawlid else max_crawls
    count, archived = await runs.newest_archived(store, appid, limit)
    return [*{*await runs.find_runs(store, appid), *archived}], 0 if crawlid else count - len(
        archived
    )


async def read_processes(store: Store) -> list[ProcessView]:
    """The live processes, by role and host."""
    return list(map(_process_view, await processes.live_processes(store)))


def _process_view(process: dict[str, Any]) -> ProcessView:
    own = {key: process[key] for key in ("id", "role", "host", "pid", "waiting")}
    own |= {key: process.get(key) for key in ("in_flight", "pages", "lag")}
    spiders = list(process.get("spiders", ()))
    names = ", ".join(spiders) or None
    return ProcessView(**own, started_at=process["started"], spider=names, spiders=spiders)


def _view(status: RunStatus) -> CrawlView:
    run, shards, totals = status
    return CrawlView(
        **run.key._asdict(),
        **totals.counts(),
        state=status.state,
        queued=status.pending,
        in_flight=totals.in_flight,
        max_pages=run.max_pages or None,
        started_at=run.opened / 1000,
        expires_at=run.expires / 1000 or None,
        progress_at=max(shard.progress for shard in shards) / 1000 or None,
    )


async def _read_backlogs(
    store: Store, listed: list[tuple[Run, CrawlView]], statuses: list[RunStatus], max_domains: int
) -> dict[str, RunBacklog]:
    by_id = {status.run.id: status for status in statuses}
    waiting = sorted((row for row in listed if row[1].queued), key=lambda row: -row[1].queued)
    backlogs: dict[str, RunBacklog] = {}
    step, limit = _CRAWLS_WITH_MANY_DOMAINS, max(max_domains, _DOMAINS_TO_EXPLAIN)
    for start in range(0, len(waiting), step):
        ids = [run.id for run, _ in waiting[start : start + step]]
        reads = (
            backlog.read_backlog(store, run, limit, why=True, shards=by_id[run].queued_on)
            for run in ids
        )
        backlogs.update(zip(ids, await asyncio.gather(*reads), strict=True))
        limit = _DOMAINS_TO_EXPLAIN
    return backlogs


def _explain(
    run: Run, view: CrawlView, own: RunBacklog, live: list[ProcessView], now: float
) -> tuple[str, str]:
    if view.state not in _ACTIVE:
        return "", ""
    if view.state == "paused":
        return "resume", "it is paused"
    workers = [p for p in live if not (own.spiders or {view.spiderid}).isdisjoint(p.spiders)]
    if not workers and (view.queued or view.in_flight or (run.job and run.job.is_open)):
        return "no-worker", f"no worker runs the spider {min(own.spiders or {view.spiderid})}"
    if workers and all(process.waiting for process in workers):
        return "workers", f"its workers are waiting for {', '.join(workers[0].waiting)}"
    if run.job and run.job.is_open and not run.job.is_running:
        return "workers", "its job is waiting for a worker with room (CONCURRENT_JOBS)"
    if view.awaited:
        return "site", describe_awaited(view.awaited[0], view.awaited_count, now)
    if own.largest:
        first = own.largest[0]
        due = f" (next in {first.seconds:.1f} s)" if first.seconds >= 0.1 else ""
        obstacle = _OBSTACLES.get(first.waiting_for, first.waiting_for)
        return first.waiting_for, f"{first.domain} is waiting for {obstacle}{due}"
    if view.in_flight:
        return "fetches", "its last requests are under way"
    if view.queued:
        return "overflow", "its requests are in the overflow topic, or about to start"
    if run.more or run.feeders:
        return "seeds", "a command said that more seeds are coming"
    if run.job and run.job.is_open and run.job.idle == run.fed:
        return "spider", "its spider is idle, and has yet to close"
    if not any(process.role == "redis-monitor" for process in live):
        return "monitor", "no Redis monitor is running to announce its end"
    return "monitor", "it is about to finish"


def describe_awaited(first: Awaited, count: int, now: float) -> str:
    """Which site a crawl waits for, why, and until when."""
    others = f" and {count - 1:,} more" if count > 1 else ""
    left = max(first.until_at - now, 0)
    time = f"{left / 60:.0f} min" if left >= 120 else f"{left:.0f} s"
    return f"waiting up to {time} more for {first.origin}{others} ({first.why})"


def _busiest(
    listed: list[tuple[Run, CrawlView]], backlogs: dict[str, RunBacklog]
) -> list[DomainView]:
    domains: dict[str, DomainView] = {}
    for run, view in listed:
        for row in backlogs.get(run.id, RunBacklog()).largest:
            domain = domains.setdefault(row.domain, DomainView(row.domain, 0, "resume", 0))
            domain.queued += row.total
            if view.state != "paused":
                domain.waiting_for, domain.seconds = row.waiting_for, row.seconds
    return sorted(domains.values(), key=lambda domain: (-domain.queued, domain.domain))


def _failures(
    counters: dict[processes.CounterName, processes.WindowedCount], recent: list[dict[str, Any]]
) -> list[FailureView]:
    views = {
        name[1]: FailureView(name[1], counter.windows[3600], counter.lifetime, [])
        for name, counter in counters.items()
        if name[0] == "failures"
    }
    shown: Counter[str] = Counter()
    for record in recent:
        shown[reason := record["reason"]] += 1
        if reason in views and shown[reason] <= 3:
            views[reason].examples.append(record)
    return sorted(views.values(), key=lambda view: (-view.last_hour, -view.lifetime))
