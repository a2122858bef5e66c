"""Runs: their record on the home shard, their run shards, and reading and closing both."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from longline_shared.frontier.store import HOME, Store, unpack
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.messages import CHANGES, STATUS_CLASSES, Counts

CHUNK = 100
"""How many runs one script handles."""

_PAGE = 2_000
_READ_AT_ONCE = 500

RunState = Literal["open", "paused", "closed"]


class Totals(Counts):
    """A run's counters over all shards."""

    queued: int
    in_flight: int
    overflowed: int
    """Requests waiting in the overflow topic."""
    ended: int


class SpiderJob(BaseModel):
    """What a review needs of a run's job. seats.lua describes it all."""

    model_config = ConfigDict(defer_build=True)

    is_open: bool = False
    idle: int | None = None
    seats: dict[str, dict[str, Any]] | list[None]
    stats: list[str]

    @property
    def is_running(self) -> bool:
        return isinstance(self.seats, dict) and any("holder" in s for s in self.seats.values())

    @property
    def owes_feeds(self) -> bool:
        return isinstance(self.seats, dict) and any("has_feeds" in s for s in self.seats.values())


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
    patience: float | None = None
    job: SpiderJob | None = None
    retries: int = 0
    """How many `retry` actions it has had."""
    summary: Totals | None = None
    """Its last totals, once it is in the archive."""
    retriable: bool = False
    """It is in the archive with its run shards, so `retry` can open it again."""
    number: int | None = None
    """Its place in its crawl's series, if it is tracked or scheduled."""
    memory: str | None = None
    """If it is tracked, the id of its crawl's memory."""
    epoch: int = 0
    """The last run that rid the memory of URLs that give no page. See series.lua."""
    tracked_since: int | None = None
    items_before: int | None = None
    started_before: float | None = None
    """Those of the tracked run before, if that had finished when this one began."""
    differs: list[str] = []
    """The reading rules that are not those of the run before."""

    @property
    def key(self) -> CrawlKey:
        return CrawlKey(self.appid, self.crawlid, self.spiderid)


class RunShard(BaseModel):
    """One shard's copy of a run, with that shard's counters. Those of statuses are extras."""

    model_config = ConfigDict(defer_build=True, extra="allow")

    admitted: int = 0
    ended: int = 0
    queued: int = 0
    pages: int = 0
    items: int = 0
    failed: int = 0
    skipped: int = 0
    duplicates: int = 0
    purged: int = 0
    retryable: int = 0
    retried: int = 0
    forgotten: int = 0
    """These two are what the last `retry` found on the shelf, and found missing from it."""
    awaits: bool = False
    """It may be waiting for an origin in trouble."""
    at_limit: bool = False
    """It has had a request at the crawl's depth limit."""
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
    retrying: bool = False
    has_retries: bool = False
    has_revisits: bool = False
    owes_recall: bool = False
    """A tracked run has a recall to come, or a move to confirm."""
    held: int = 0
    """The pages that its crawl's memory had on this shard when it began."""
    known_urls: int = 0
    known_pages: int = 0
    """These two are what its crawl's memory has on this shard."""
    oldest: int | None = None
    """The arrival of its oldest live seed. From `busy` on, only `reviews.maintain` gives these."""


def totals_of(run: Run, shards: Sequence[RunShard]) -> Totals:
    def total(name: str) -> int:
        return sum([counts.get(name, 0) * copies for counts, copies in counters])

    if run.summary:
        return run.summary
    # `read_run_shards` gives one object for all the shards that are alike.
    distinct, repeats = {id(shard): shard for shard in shards}, Counter(map(id, shards))
    counters = [(vars(s) | (s.model_extra or {}), repeats[key]) for key, s in distinct.items()]
    overflowed, closed = max(0, total("spilled")), run.state == "closed"
    summed = ("pages", "items", "failed", "skipped", "duplicates", "retryable", "queued", "ended")
    return Totals(
        **{name: total(name) for name in summed},
        seeds=run.seeds,
        statuses={name: total(name) for name in STATUS_CLASSES},
        changes={name: total(name) for name in CHANGES} if run.memory else {},
        unchecked=max(0, total("held") - total("changed") - total("removed") - total("same")),
        purged=total("purged") + (overflowed if closed else 0),
        in_flight=max(0, total("admitted") - total("ended") - total("queued")),
        overflowed=0 if closed else overflowed,
    )


def index_name(*ids: str) -> str:
    """How a crawl's ids, or the first of them, start a member of the index."""
    return "".join(quote(part, safe="") + " " for part in ids)


def in_chunks(values: Sequence[Any], size: int = CHUNK) -> Iterable[Sequence[Any]]:
    return (values[start : start + size] for start in range(0, len(values), size))


async def stop_run(store: Store, run_id: str) -> None:
    """Close a run without a command, and so without a reply."""
    changed = await store.run(
        HOME, "intake/apply_action", runs=[run_id], state="closed", reason="stopped"
    )
    await copy_to_shards(store, [Run(**record) for record in changed["runs"]])


_COPIED = {"id", "opened", "version", "state", "expires", "max_pages", "domain_max_pages", "full"}
_COPIED |= {"appid", "patience", "retries", "number", "memory", "epoch"}


async def copy_to_shards(store: Store, runs: Sequence[Run], *, create: bool = False) -> None:
    async def copy(shard: int) -> None:
        for chunk in in_chunks(runs):
            rows = [
                run.model_dump(include=_COPIED)
                | {"granted": run.grants[shard] if run.grants else 0}
                for run in chunk
            ]
            await store.run(shard, "intake/copy_runs", runs=rows, create=create)

    # An archived run's own shards stay open, for `retry`.
    if runs := [run for run in runs if not run.summary]:
        await store.on_every_shard(copy)


async def members_of(
    store: Store, index: str, appid: str | None, crawlid: str | None, spiderid: str | None
) -> list[str]:
    """Those of an index of the home shard whose ids match. A `crawlid` needs an `appid`."""
    prefix = index_name(*(part for part in (appid, crawlid) if part is not None)).encode()
    spider = None if spiderid is None else quote(spiderid, safe="").encode()
    found, start = [], b"[" + prefix
    while page := await store.redis.zrangebylex(
        store.home + index, start, b"(" + prefix + b"\xff", 0, _PAGE
    ):
        found += [each.decode() for each in page if not spider or each.split(b" ")[2] == spider]
        if len(page) < _PAGE:
            break
        start = b"(" + page[-1]
    return found


async def find_runs(
    store: Store,
    appid: str | None = None,
    crawlid: str | None = None,
    spiderid: str | None = None,
    *,
    index: Literal["index", "archive"] = "index",
) -> list[str]:
    """The ids of the latest run of each live or each archived crawl that matches."""
    members = await members_of(store, index, appid, crawlid, spiderid)
    return [member.rpartition(" ")[2] for member in members]


async def find_crawl(store: Store, appid: str, crawlid: str, spiderid: str | None) -> list[str]:
    """The same for one crawl, whether it is live or archived."""
    live = await find_runs(store, appid, crawlid, spiderid)
    found = [*{*live, *await find_runs(store, appid, crawlid, spiderid, index="archive")}]
    # A new run may have taken an archived one's place between the two readings.
    return found or await find_runs(store, appid, crawlid, spiderid)


async def newest_archived(store: Store, appid: str | None, limit: int) -> tuple[int, list[str]]:
    """How many runs the archive has, of one app or of all, and the `limit` that ended last."""
    by_time = store.home + "archived"
    if appid is None:
        newest = await store.redis.zrevrange(by_time, 0, limit - 1)
        return await store.redis.zcard(by_time), [run.decode() for run in newest]
    ids, times = await find_runs(store, appid, index="archive"), []
    for start in range(0, len(ids), _PAGE):
        times += await store.redis.zmscore(by_time, ids[start : start + _PAGE])
    ended = sorted(zip((time or 0 for time in times), ids, strict=True), reverse=True)
    return len(ids), [run for _, run in ended[:limit]]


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

    async def read(shard: int) -> list[bytes | Literal[False]]:
        records: list[bytes | Literal[False]] = []
        for chunk in in_chunks(ids, _READ_AT_ONCE):
            records += await store.run_binary(shard, "status/read_run_shards", runs=chunk)
        return records

    def decode(records: Sequence[bytes | Literal[False]]) -> list[RunShard]:
        # The shards on which a run has had nothing to do have the same record.
        distinct = {stored: RunShard(**(unpack(stored) if stored else {})) for stored in {*records}}
        return [distinct[stored] for stored in records]

    return [decode(records) for records in zip(*await store.on_every_shard(read), strict=True)]


def by_run(by_shard: list[list[Any]]) -> list[list[RunShard]]:
    return [[RunShard(**(r or {})) for r in records] for records in zip(*by_shard, strict=True)]
