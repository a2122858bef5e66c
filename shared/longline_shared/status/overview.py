"""The overview that `status` and the dashboard show, read from Redis alone.

Each crawl costs one small record a shard. Domains are read only for the crawls that are listed
and ten more, and only their largest, so the cost does not grow with the backlog. Times are Unix
seconds on Redis's clock.
"""

from dataclasses import dataclass, field

from longline_shared.frontier import backlog, processes
from longline_shared.frontier.backlog import RunBacklog
from longline_shared.frontier.store import Store
from longline_shared.status.domains import CRAWLS_WITH_MANY_DOMAINS, busiest_domains, read_backlogs
from longline_shared.status.reports import failure_views, read_processes
from longline_shared.status.selection import matches, select_runs
from longline_shared.status.snapshot import RunStatus, read_snapshot
from longline_shared.status.views import (
    ACTIVE_STATES,
    CrawlView,
    DomainView,
    FailureView,
    ProcessView,
)
from longline_shared.status.waiting import explain_wait

_AWAITED = 5


@dataclass(slots=True)
class Overview:
    """The cluster's crawls, domains, processes and failures at one moment."""

    now: float
    pages: int
    """Over the cluster's lifetime, as of each worker's last report. Two readings give a rate."""
    queued: int = 0
    in_flight: int = 0
    crawl_count: int = 0
    """This and the two before count crawls whether they are listed or not."""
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
    search: str = "",
    max_crawls: int = 100,
    max_domains: int = 20,
    leases: bool = False,
) -> Overview:
    """The whole cluster, with its crawls and domains narrowed to `appid` and `crawlid` if given.

    `search` narrows only `crawls` and `crawl_count`, to those with each of its words in an id.
    `leases` fills in each crawl's oldest lease, which reads every lease of every worker.
    """
    ids, unread = await select_runs(store, appid, crawlid, search, max_crawls)
    now, statuses = await read_snapshot(store, ids)
    rows = [(s.run, _view(s)) for s in statuses if crawlid in (None, s.run.crawlid)]
    rows.sort(key=lambda row: (row[1].state not in ACTIVE_STATES, -row[1].started_at))
    found = [row for row in rows if matches(search, row[0].key)]
    listed, live = found[:max_crawls], await read_processes(store)
    counters = await processes.read_counters(store)
    spiders = {name for process in live for name in process.spiders}
    shown = {run.id for run, _ in listed}
    unlisted = sorted((r for r in rows if r[0].id not in shown), key=lambda row: -row[1].queued)
    examined = listed + unlisted[:CRAWLS_WITH_MANY_DOMAINS]
    backlogs = await read_backlogs(store, examined, statuses, max_domains)
    awaiting = {s.run.id for s in statuses if any(shard.awaits for shard in s.shards)}
    oldest = await backlog.oldest_leases(store) if leases else {}
    for run, view in listed:
        own = backlogs.get(run.id, RunBacklog())
        view.domains = own.domain_count
        if view.state == "running" and run.id in awaiting:
            view.awaited_count, view.awaited = await backlog.read_awaited(store, run.id, _AWAITED)
        view.waiting_for, view.why = explain_wait(run, view, own, live, now / 1000)
        view.oldest_lease_at, view.oldest_lease_origin = oldest.get(run.id, (None, None))
    wanted = {view.spiderid for _, view in rows if view.queued}
    wanted.update(*(own.spiders for own in backlogs.values()))
    return Overview(
        now=now / 1000,
        pages=sum(counter.lifetime for name, counter in counters.items() if name[0] == "pages"),
        queued=sum(view.queued for _, view in rows),
        in_flight=sum(view.in_flight for _, view in rows),
        crawl_count=len(found) + unread,
        crawls=[view for _, view in listed],
        domains=busiest_domains(examined, backlogs)[:max_domains],
        spiders_without_workers=sorted(name for name in wanted if name not in spiders),
        nodes=live,
        failures=failure_views(counters, await processes.recent_failures(store)),
    )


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
