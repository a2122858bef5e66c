"""Reading what is queued and why it waits. Nothing here changes the frontier."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from longline_shared.frontier.entries import NO_ORIGIN, spider_key, spider_of
from longline_shared.frontier.leases import issue_time
from longline_shared.frontier.runs import in_chunks
from longline_shared.frontier.store import Store, unpack

_PAGE = 100
_RUNS_AT_ONCE = 500


@dataclass(slots=True)
class DomainBacklog:
    """What a run has queued for one domain."""

    domain: str
    total: int
    high_priority: int | None = None
    """None if all that the domain has is waiting for a retry."""
    low_priority: int | None = None
    waiting_for: str = ""
    """rate, crawl-delay, back-off, ban, concurrency, robots.txt, site, retry or workers."""
    seconds: float = 0


@dataclass(slots=True)
class RunBacklog:
    """The domains that a run has requests queued for."""

    domain_count: int = 0
    largest: list[DomainBacklog] = field(default_factory=list)
    spiders: set[str] = field(default_factory=set)
    """The spiders that the largest domains' requests are for."""


async def read_backlog(
    store: Store, run: str, limit: int, *, why: bool = False, shards: Iterable[int] | None = None
) -> RunBacklog:
    """How many domains the run has requests queued on, and the `limit` largest.

    `shards` are those on which it has any, if the caller knows.
    """
    backlog, wanted = RunBacklog(), max(limit, 1)

    async def read(shard: int) -> None:
        start = 0
        while True:
            stop = min(start + _PAGE, wanted) - 1
            page = await store.run(
                shard, "status/read_backlog", run=run, start=start, stop=stop, why=why
            )
            backlog.spiders.update(spider_of(unquote(queue)) for queue in page["spiders"])
            rows = [DomainBacklog(**row) for row in page["domains"] if row["domain"] != NO_ORIGIN]
            backlog.largest += rows
            backlog.domain_count -= len(page["domains"]) - len(rows)
            start += len(page["domains"])
            if start >= min(wanted, page["count"]):
                break
        backlog.domain_count += page["count"]

    await asyncio.gather(*map(read, store.shards if shards is None else shards))
    backlog.largest = sorted(backlog.largest, key=lambda row: -row.total)[:limit]
    return backlog


async def _read_domains(
    store: Store, shard: int, runs: list[str], limit: int
) -> AsyncIterator[tuple[str, int, dict[str, int]]]:
    """Each run, how many domains it has on the shard, and the backlogs of the `limit` largest."""
    start = 0
    while part := runs[start : start + _RUNS_AT_ONCE]:
        rows = await store.run(shard, "status/read_domains", runs=part, limit=limit)
        for run, row in zip(part, rows, strict=False):
            names, totals = row["largest"][::2], map(int, row["largest"][1::2])
            yield run, row["count"], dict(zip(names, totals, strict=True))
        start += len(rows)


async def largest_domains(store: Store, runs: list[str], limit: int) -> list[tuple[str, int]]:
    """The runs' largest backlogs together, as far as they are among the largest of one run."""
    totals: Counter[str] = Counter()
    for shard in store.shards:
        async for _, _, largest in _read_domains(store, shard, runs, limit):
            totals.update(largest)
    del totals[NO_ORIGIN]
    return totals.most_common(limit)


async def distinct_domains(store: Store, runs: list[str]) -> int:
    """How many domains have a backlog in any of the runs. Reads all but the largest run's names."""
    total = 0
    for shard, prefix in enumerate(store.prefixes):
        names, wide = {NO_ORIGIN}, []
        async for run, count, largest in _read_domains(store, shard, runs, _PAGE):
            if count > len(largest):
                wide.append((count, f"{prefix}domains:{run}"))
            else:
                names.update(largest)
        if not wide:
            total += len(names) - 1
            continue
        *others, (size, widest) = sorted(wide)
        for _, key in others:
            names.update([n.decode() async for n, _ in store.redis.zscan_iter(key, count=1_000)])
        for part in in_chunks(list(names), 1_000):
            size += (await store.redis.zmscore(widest, part)).count(None)
        total += size - 1
    return total


async def domains_ready(store: Store, spider: str) -> int:
    """Requests that could start right now, counting one for each crawl and domain."""
    key = spider_key(spider)
    return sum(
        await store.on_every_shard(lambda shard: store.run(shard, "status/count_ready", spider=key))
    )


async def oldest_leases(store: Store) -> dict[str, tuple[float, str]]:
    """For each run with a lease out: when its oldest was taken (Unix seconds), and its origin."""
    oldest: dict[str, tuple[float, str]] = {}
    for prefix in store.prefixes:
        for worker in await store.redis.zrange(prefix + "workers", 0, -1):
            leases = await store.redis.hgetall(f"{prefix}leases:{worker.decode()}")
            for token, stored in leases.items():
                lane = _lane_of(stored).split(" ")
                lease = (issue_time(token) / 1000, lane[-1])
                oldest[lane[0]] = min(oldest.get(lane[0], lease), lease)
    return oldest


def _lane_of(stored: bytes) -> str:
    # A lease is two packed values in a row, which a two-element array's mark makes one.
    lane: bytes = unpack(b"\x92" + stored, binary=True)[0][b"lane"]
    return lane.decode()


@dataclass(slots=True)
class Awaited:
    """An origin in trouble that a run waits for. Times are Unix seconds."""

    origin: str
    why: str
    since: float
    until_at: float
    """When the run's requests there fail, unless it has recovered."""


async def read_awaited(store: Store, run: str, limit: int) -> tuple[int, list[Awaited]]:
    """How many origins the run waits for, and the `limit` that it will give up last."""
    pages = await store.on_every_shard(
        lambda shard: store.run(shard, "status/read_awaited", run=run, count=limit)
    )
    found = [Awaited(**row) for page in pages for row in page["origins"]]
    return sum(page["count"] for page in pages), sorted(found, key=lambda a: -a.until_at)[:limit]


async def spiders_with_work(store: Store, spiders: list[str]) -> set[str]:
    """Those of them that may have a request due, outside any job."""
    keys = list(map(spider_key, spiders))
    found = await store.on_every_shard(lambda s: store.run(s, "status/find_work", spiders=keys))
    return {unquote(key) for own in found for key in own}
