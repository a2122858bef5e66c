"""The overview that `status` and the dashboard show, read from Redis alone.

Each crawl costs one small record a shard. Domains are read only for the crawls that are listed
and ten more, and only their largest, so the cost does not grow with the backlog. Times are Unix
seconds on Redis's clock.
"""

import heapq
from dataclasses import dataclass, field

from longline_shared.frontier import backlog, processes
from longline_shared.frontier.backlog import RunBacklog
from longline_shared.frontier.entries import NO_ORIGIN
from longline_shared.frontier.series import read_series
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import CrawlKey
from longline_shared.status.crawl_status import GONE, CrawlStatus, with_series
from longline_shared.status.domains import CRAWLS_WITH_MANY_DOMAINS, busiest_domains, read_backlogs
from longline_shared.status.reports import failure_views, read_processes
from longline_shared.status.selection import matches, select_crawls
from longline_shared.status.snapshot import read_snapshot
from longline_shared.status.views import (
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
    """This and the two before count crawls whether they are listed or not. Of more than 1,000
    tracked or scheduled crawls, this one may miss some whose runs are no longer kept."""
    crawls: list[CrawlView] = field(default_factory=list)
    """Those under way, then those with a schedule or a memory, then the newest first."""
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
    selection = await select_crawls(store, appid, crawlid, search, max_crawls)
    now, statuses = await read_snapshot(store, selection.runs)
    statuses = [status for status in statuses if crawlid in (None, status.run.crawlid)]
    crawls = with_series(statuses, await read_series(store, selection.standing))
    found = _in_order([c for c in crawls if matches(search, c.latest.run.key)], selection.standing)
    listed = [(c.latest.run, _view(c, now)) for c in await _completed(store, found[:max_crawls])]
    live, counters = await read_processes(store), await processes.read_counters(store)
    spiders = {name for process in live for name in process.spiders}
    shown = {run.id for run, _ in listed}
    unlisted = (crawl for crawl in crawls if crawl.latest.run.id not in shown)
    largest = heapq.nlargest(CRAWLS_WITH_MANY_DOMAINS, unlisted, lambda crawl: crawl.latest.pending)
    examined = listed + [(crawl.latest.run, _view(crawl, now)) for crawl in largest]
    backlogs = await read_backlogs(store, examined, statuses, max_domains)
    awaiting = {s.run.id for s in statuses if any(shard.awaits for shard in s.shards)}
    overflowing = {status.run.id for status in statuses if status.totals.overflowed}
    oldest = await backlog.oldest_leases(store) if leases else {}
    for run, view in listed:
        own = backlogs.get(run.id, RunBacklog())
        view.domains = own.domain_count
        if view.state == "running" and run.id in awaiting:
            view.awaited_count, view.awaited = await backlog.read_awaited(store, run.id, _AWAITED)
        view.oldest_lease_at, origin = oldest.get(run.id, (None, None))
        view.oldest_lease_origin = None if origin == NO_ORIGIN else origin
        view.waiting_for, view.why = explain_wait(
            run, view, own, live, now / 1000, has_overflow=run.id in overflowing
        )
    wanted = {status.run.spiderid for status in statuses if status.pending}
    wanted.update(*(own.spiders for own in backlogs.values()))
    return Overview(
        now=now / 1000,
        pages=sum(counter.lifetime for name, counter in counters.items() if name[0] == "pages"),
        queued=sum(status.pending for status in statuses),
        in_flight=sum(status.totals.in_flight for status in statuses),
        crawl_count=max(len(found) + selection.unread, selection.unranked),
        crawls=[view for _, view in listed],
        domains=busiest_domains(examined, backlogs)[:max_domains],
        spiders_without_workers=sorted(name for name in wanted if name not in spiders),
        nodes=live,
        failures=failure_views(counters, await processes.recent_failures(store)),
    )


def _in_order(crawls: list[CrawlStatus], standing: list[str]) -> list[CrawlStatus]:
    places = {name: place for place, name in enumerate(standing)}

    def order(crawl: CrawlStatus) -> tuple[int, int, CrawlKey]:
        place = places.get(crawl.series.name, len(places)) if crawl.series else len(places)
        run = crawl.latest.run
        return -1 if crawl.is_under_way else place, -run.opened, run.key

    return sorted(crawls, key=order)


async def _completed(store: Store, crawls: list[CrawlStatus]) -> list[CrawlStatus]:
    """With the series of those that are listed for another reason than having one."""
    lacking = [crawl.name for crawl in crawls if not crawl.series]
    found = {series.name: series for series in await read_series(store, lacking)}
    return [CrawlStatus(crawl.latest, crawl.series or found.get(crawl.name)) for crawl in crawls]


def _view(crawl: CrawlStatus, now: int) -> CrawlView:
    run, shards, totals = crawl.latest
    return CrawlView(
        **run.key._asdict(),
        **totals.counts() | crawl.series_fields(now),
        state=crawl.state,
        queued=crawl.latest.pending,
        in_flight=totals.in_flight,
        max_pages=run.max_pages or None,
        started_at=run.opened / 1000,
        expires_at=(crawl.deadline or run.expires) / 1000 or None,
        progress_at=max(shard.progress for shard in shards) / 1000 or None,
        is_between_runs=bool(crawl.schedule) and not crawl.is_under_way,
        is_turn_waiting=crawl.is_turn_waiting(now),
        is_run_gone=run.id == GONE,
    )
