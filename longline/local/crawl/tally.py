"""Reading how far a local crawl has got."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from longline_shared.frontier import backlog, runs
from longline_shared.frontier.series import Series, read_series
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import CHANGES, STATUS_CLASSES, Counts
from longline_shared.status.snapshot import RunStatus, read_snapshot

_RUNNING_TOTALS = Counts.model_fields.keys() - {"statuses", "retryable", "changes", "unchecked"}


async def read_statuses(store: Store, keys: Collection[CrawlKey] | None = None) -> list[RunStatus]:
    """The latest run of each of these crawls or of all, whether it is live or archived."""
    ids = {*await runs.find_runs(store), *await runs.find_runs(store, index="archive")}
    statuses = (await read_snapshot(store, list(ids))).statuses
    return [status for status in statuses if keys is None or status.run.key in keys]


async def read_series_of(store: Store, keys: Iterable[CrawlKey]) -> list[Series]:
    return await read_series(store, [runs.index_name(*key) for key in keys])


def counts_by_run(statuses: Iterable[RunStatus]) -> dict[str, Counts]:
    return {status.run.id: Counts(**status.totals.counts()) for status in statuses}


def counts_since(before: Mapping[str, Counts], statuses: list[RunStatus]) -> Counts:
    """The sum of what the runs have counted since. `retryable` and `unchecked` are as of now."""
    sums: Counter[str] = Counter()
    for run, _, totals in statuses:
        sums.update(_flat(totals))
        sums.subtract(_flat(before[run.id]) if run.id in before else {})
    return Counts(
        **{name: sums[name] for name in _RUNNING_TOTALS},
        statuses={name: sums[name] for name in STATUS_CLASSES},
        changes={name: sums[name] for name in CHANGES if name in sums},
        retryable=sum(status.totals.retryable for status in statuses),
        unchecked=sum(status.totals.unchecked for status in statuses),
    )


def closed_since(before: Mapping[str, Counts], statuses: list[RunStatus]) -> list[runs.Run]:
    """The closed runs, less those of earlier attempts that no new command has reached yet."""
    return [
        run
        for run, _, totals in statuses
        if run.state == "closed" and (run.id not in before or _has_gone_on(before[run.id], totals))
    ]


def _has_gone_on(before: Counts, now: Counts) -> bool:
    return (before.pages, before.failed, before.skipped) != (now.pages, now.failed, now.skipped)


def _flat(counts: Counts) -> dict[str, int]:
    return counts.model_dump(include=_RUNNING_TOTALS) | counts.statuses | counts.changes


async def awaited_sites(
    store: Store, statuses: list[RunStatus]
) -> tuple[int, backlog.Awaited | None]:
    """How many sites in trouble the runs wait for, and the one that will be given up last."""
    count, found = 0, list[backlog.Awaited]()
    for status in statuses:
        if status.state == "running" and any(shard.awaits for shard in status.shards):
            own, first = await backlog.read_awaited(store, status.run.id, 1)
            count, found = count + own, found + first
    return count, max(found, key=lambda awaited: awaited.until_at, default=None)
