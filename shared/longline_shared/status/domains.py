"""The largest domains in crawls' backlogs, at a cost that does not grow with the backlog."""

import asyncio

from longline_shared.frontier import backlog
from longline_shared.frontier.backlog import RunBacklog
from longline_shared.frontier.runs import Run
from longline_shared.frontier.store import Store
from longline_shared.status.snapshot import RunStatus
from longline_shared.status.views import CrawlView, DomainView

CRAWLS_WITH_MANY_DOMAINS = 10
_DOMAINS_TO_EXPLAIN = 5


async def read_backlogs(
    store: Store, listed: list[tuple[Run, CrawlView]], statuses: list[RunStatus], max_domains: int
) -> dict[str, RunBacklog]:
    by_id = {status.run.id: status for status in statuses}
    waiting = sorted((row for row in listed if row[1].queued), key=lambda row: -row[1].queued)
    backlogs: dict[str, RunBacklog] = {}
    step, limit = CRAWLS_WITH_MANY_DOMAINS, max(max_domains, _DOMAINS_TO_EXPLAIN)
    for start in range(0, len(waiting), step):
        ids = [run.id for run, _ in waiting[start : start + step]]
        reads = (
            backlog.read_backlog(store, run, limit, why=True, shards=by_id[run].queued_on)
            for run in ids
        )
        backlogs.update(zip(ids, await asyncio.gather(*reads), strict=True))
        limit = _DOMAINS_TO_EXPLAIN
    return backlogs


def busiest_domains(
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
