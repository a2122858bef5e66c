"""Runs: their record on the home shard, their run shards, and reading and closing both."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from longline_shared.frontier.store import HOME, Store
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import Counts

CHUNK = 200
"""How many runs one script handles."""

RunState = Literal["open", "paused", "closed"]


class Run(BaseModel):
    """One opening of a crawl, as the home shard stores it. Times are milliseconds."""

    model_config = ConfigDict(defer_build=True)

    id: str
    appid: str
    crawlid: str
    spiderid: str
    state: RunState
    reason: str | None = None
    version: int
    """Grows with each change that the run shards must learn of."""
    copied: int = 0
    """The version that every run shard is known to have."""
    opened: int
    changed: int
    expires: int
    max_pages: int
    domain_max_pages: int
    full: bool = False
    """It has `max_pages` pages."""
    grants: list[int]
    """Each shard's quota."""
    feeders: dict[str, bool] | list[None]
    """The sources whose seeds are being written right now. Lua packs an empty table as a list."""
    more: bool = False
    fed: int
    """How often an intake has begun to write seeds."""
    fed_at: int
    seeds: int
    announced: int
    """`fed` plus the requests that had ended, at the last `finished`."""
    finished_at: int = 0

    @property
    def key(self) -> CrawlKey:
        return CrawlKey(self.appid, self.crawlid, self.spiderid)


class RunShard(BaseModel):
    """One shard's copy of a run, with that shard's counters."""

    model_config = ConfigDict(defer_build=True)

    admitted: int = 0
    ended: int = 0
    queued: int = 0
    pages: int = 0
    items: int = 0
    failed: int = 0
    skipped: int = 0
    duplicates: int = 0
    purged: int = 0
    swept: int = 0
    """What was queued when the run closed."""
    spilled: int = 0
    """Requests that went to the overflow topic, less those that came back."""
    spilled_to: int = 0
    """The overflow topic's offset after the last of them."""
    progress: int = 0
    keep: float = 0
    """The longest dedupe timeout that the run has used."""
    granted: int = 0
    returned: int = 0
    used: int = 0
    """These three are the shard's quota: all that it got, gave back, and spent."""
    busy: bool = False
    starved: bool = False
    oldest: int | None = None
    """These three are known only after `reviews.maintain`."""


class Totals(Counts):
    """A run's counters over all shards."""

    queued: int
    in_flight: int
    overflowed: int
    """Requests waiting in the overflow topic."""
    ended: int

    @classmethod
    def of(cls, run: Run, shards: Sequence[RunShard]) -> "Totals":
        def total(name: str) -> int:
            return sum(getattr(shard, name) for shard in shards)

        overflowed, closed = max(0, total("spilled")), run.state == "closed"
        return cls(
            seeds=run.seeds,
            pages=total("pages"),
            items=total("items"),
            failed=total("failed"),
            skipped=total("skipped"),
            duplicates=total("duplicates"),
            purged=total("purged") + (overflowed if closed else 0),
            queued=total("queued"),
            in_flight=max(0, total("admitted") - total("ended") - total("queued")),
            overflowed=0 if closed else overflowed,
            ended=total("ended"),
        )


def index_name(*ids: str) -> str:
    """How a crawl's ids, or the first of them, start a member of the index."""
    return "".join(quote(part, safe="") + " " for part in ids)


def in_chunks(values: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))


async def stop_run(store: Store, run_id: str) -> None:
    """Close a run without a command, and so without a reply."""
    changed = await store.run(
        HOME, "intake/apply_action", runs=[run_id], state="closed", reason="stopped"
    )
    await copy_to_shards(store, [Run(**record) for record in changed])


_COPIED = {"id", "opened", "version", "state", "expires", "max_pages", "domain_max_pages", "full"}


async def copy_to_shards(store: Store, runs: Sequence[Run], *, create: bool = False) -> None:
    async def copy(shard: int) -> None:
        for chunk in in_chunks(runs):
            rows = [
                run.model_dump(include=_COPIED)
                | {"granted": run.grants[shard] if run.grants else 0}
                for run in chunk
            ]
            await store.run(shard, "intake/copy_runs", runs=rows, create=create)

    if runs:
        await store.on_every_shard(copy)


async def find_runs(
    store: Store, appid: str | None = None, crawlid: str | None = None, spiderid: str | None = None
) -> list[str]:
    """The ids of the latest run of each crawl that matches. A `crawlid` needs an `appid`."""
    prefix = index_name(*(part for part in (appid, crawlid) if part is not None)).encode()
    spider = None if spiderid is None else quote(spiderid, safe="").encode()
    found, start = [], b"[" + prefix
    while page := await store.redis.zrangebylex(
        store.home + "index", start, b"(" + prefix + b"\xff", 0, 2_000
    ):
        names = (member.split(b" ") for member in page)
        found += [name[3].decode() for name in names if spider in (None, name[2])]
        if len(page) < 2_000:
            break
        start = b"(" + page[-1]
    return found


class RunReading(NamedTuple):
    """Runs as the home shard had them at one moment."""

    now: int
    overflow_read: int
    """The first offset of the overflow topic that has not come back yet."""
    runs: list[Run]


async def read_runs(store: Store, ids: Sequence[str]) -> RunReading:
    """Runs that no longer exist are left out."""
    found: list[Run] = []
    for chunk in list(in_chunks(ids)) or [[]]:
        read = await store.run(HOME, "status/read_records", names=[f"crawl:{i}" for i in chunk])
        found += [Run(**record) for record in read["records"] if record]
    return RunReading(read["now"], read["overflow_read"], found)


async def read_run_shards(store: Store, ids: Sequence[str]) -> list[list[RunShard]]:
    """For each id, its run shards."""

    async def read(shard: int) -> list[Any]:
        records: list[Any] = []
        for chunk in in_chunks(ids):
            names = [f"run:{run_id}" for run_id in chunk]
            records += (await store.run(shard, "status/read_records", names=names))["records"]
        return records

    return by_run(await store.on_every_shard(read))


def by_run(by_shard: list[list[Any]]) -> list[list[RunShard]]:
    return [[RunShard(**(r or {})) for r in records] for records in zip(*by_shard, strict=True)]
