"""Runs: their record on the home shard, their copies on every shard, and changes to both."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict

from shared.frontier.store import HOME, Store

CHUNK = 200
"""How many runs one script handles."""

State = Literal["open", "paused", "closed"]


class StaleCursor(Exception):
    """Redis is not where this intake left it. Read the source's mark, and go on from there."""


class Cursor(NamedTuple):
    source: str
    mark: int | None
    """The next position to apply, as Redis last gave it."""


class Crawl(BaseModel):
    """The home shard's record of a run."""

    model_config = ConfigDict(defer_build=True)

    id: str
    appid: str
    crawlid: str
    spiderid: str
    state: State
    reason: str | None = None
    version: int
    copied: int = 0
    opened: int
    changed: int
    expires: int
    max_pages: int
    domain_max_pages: int
    full: bool = False
    grants: list[int]
    feeders: dict[str, bool] | list[None]
    """Intakes that are writing seeds right now. Lua packs an empty table as a list."""
    more: bool = False
    fed: int
    fed_at: int
    seeds: int
    announced: int
    announced_fed: int = 0
    finished_at: int = 0


class Run(BaseModel):
    """One shard's part of a run."""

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
    spilled_to: int = 0
    progress: int = 0
    keep: float = 0
    """The longest dedupe timeout that the run has used."""
    granted: int = 0
    returned: int = 0
    used: int = 0
    busy: bool = False
    starved: bool = False
    oldest: int | None = None


class Totals(NamedTuple):
    """A run's counters over all shards."""

    seeds: int
    pages: int
    items: int
    failed: int
    skipped: int
    duplicates: int
    purged: int
    queued: int
    in_flight: int
    overflowed: int
    """Requests waiting in the overflow topic."""
    ended: int

    @classmethod
    def of(cls, crawl: Crawl, runs: Sequence[Run]) -> "Totals":
        def total(name: str) -> int:
            return sum(getattr(run, name) for run in runs)

        outside = max(0, total("spilled"))
        closed = crawl.state == "closed"
        return cls(
            seeds=crawl.seeds,
            pages=total("pages"),
            items=total("items"),
            failed=total("failed"),
            skipped=total("skipped"),
            duplicates=total("duplicates"),
            purged=total("purged") + (outside if closed else 0),
            queued=total("queued"),
            in_flight=max(0, total("admitted") - total("ended") - total("queued")),
            overflowed=0 if closed else outside,
            ended=total("ended"),
        )


@dataclass(slots=True)
class Wanted:
    """A crawl that is about to get seeds. Zero means that a value was not given."""

    appid: str
    crawlid: str
    spiderid: str
    expires: int = 0
    max_pages: int = 0
    domain_max_pages: int = 0


@dataclass(slots=True)
class Fed:
    """What an intake did for one run."""

    id: str
    version: int
    more: bool = False
    seeds: int = 0


def _index_name(*ids: str) -> str:
    return "".join(quote(part, safe="") + " " for part in ids)


def _checked(result: Any) -> Any:
    if result is False:
        raise StaleCursor
    return result


def _chunks(values: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))


async def cursor_of(store: Store, source: str) -> Cursor:
    mark = await store.redis.hget(store.home + "marks", f"done {source}")
    return Cursor(source, None if mark is None else int(mark))


async def forget_source(store: Store, source: str) -> None:
    """Drop the marks of a source that will never be read again."""
    for prefix in store.prefixes:
        await store.redis.hdel(prefix + "marks", source, f"done {source}", f"spilling {source}")


async def open_runs(
    store: Store, cursor: Cursor, wanted: Sequence[Wanted]
) -> tuple[int, list[Crawl]]:
    """Returns the seeds' time of arrival and each crawl's run, which `record_fed` must follow."""
    rows = [
        {
            **asdict(crawl),
            "name": _index_name(crawl.appid, crawl.crawlid, crawl.spiderid),
            "id": secrets.token_hex(5),
        }
        for crawl in wanted
    ]
    now, records = _checked(
        await store.run(HOME, "open", cursor=cursor._asdict(), feeder=cursor.source, crawls=rows)
    )
    crawls = [Crawl(**record) for record in records]
    await copy_to_shards(store, [c for c in crawls if c.copied < c.version], create=True)
    return now, crawls


async def record_fed(
    store: Store, cursor: Cursor, mark: int, runs: Iterable[Fed], *, drained: bool = False
) -> Cursor:
    arguments = {"cursor": cursor._asdict(), "feeder": cursor.source, "drained": drained}
    _checked(await store.run(HOME, "fed", mark=mark, runs=list(map(asdict, runs)), **arguments))
    return Cursor(cursor.source, mark)


@dataclass(frozen=True, slots=True)
class Change:
    """What an action does at once, in order with the commands around it."""

    runs: Sequence[str] = ()
    state: State = "open"
    reason: str | None = None
    rule: tuple[str, bytes] | None = None


async def apply_change(
    store: Store, cursor: Cursor, mark: int, change: Change, command: str
) -> Cursor:
    """Make the change and queue the job that answers `command`, once."""
    *first, last = list(_chunks(change.runs)) or [[]]
    common = {"state": change.state, "reason": change.reason, "cursor": cursor._asdict()}
    changed: list[Any] = []
    for runs in first:
        changed += _checked(await store.run(HOME, "act", runs=runs, **common))
    job = {"command": command, "earlier": [record["id"] for record in changed], "mark": mark}
    changed += _checked(await store.run(HOME, "act", runs=last, rule=change.rule, **job, **common))
    await copy_to_shards(store, [Crawl(**record) for record in changed])
    return Cursor(cursor.source, mark)


async def stop_run(store: Store, run: str) -> None:
    """Close a run without a command, and so without a reply."""
    change = {"runs": [run], "state": "closed", "reason": "stopped"}
    changed = await store.run(HOME, "act", cursor=Cursor("", None)._asdict(), **change)
    await copy_to_shards(store, [Crawl(**record) for record in changed])


async def copy_to_shards(store: Store, crawls: Sequence[Crawl], *, create: bool = False) -> None:
    fields = {
        "id",
        "opened",
        "version",
        "state",
        "expires",
        "max_pages",
        "domain_max_pages",
        "full",
    }

    async def copy(shard: int) -> None:
        for chunk in _chunks(crawls):
            rows = [
                {**c.model_dump(include=fields), "granted": c.grants[shard] if c.grants else 0}
                for c in chunk
            ]
            await store.run(shard, "copy", crawls=rows, create=create)

    if crawls:
        await store.on_every_shard(copy)


async def find_runs(
    store: Store, appid: str | None = None, crawlid: str | None = None, spiderid: str | None = None
) -> list[str]:
    """The ids of the latest run of each crawl that matches. A `crawlid` needs an `appid`."""
    prefix = _index_name(*(part for part in (appid, crawlid) if part is not None)).encode()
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


class Reading(NamedTuple):
    now: int
    drained: int
    """The first offset of the overflow topic that has not come back yet."""
    crawls: list[Crawl]


async def read_crawls(store: Store, ids: Sequence[str]) -> Reading:
    """Runs that no longer exist are left out."""
    now, drained, crawls = 0, 0, []
    for chunk in list(_chunks(ids)) or [[]]:
        now, drained, records = await store.run(HOME, "read", names=[f"crawl:{i}" for i in chunk])
        crawls += [Crawl(**record) for record in records if record]
    return Reading(now, drained, crawls)


async def read_runs(store: Store, ids: Sequence[str]) -> list[list[Run]]:
    """For each id, its part on each shard."""

    async def read(shard: int) -> list[Any]:
        records: list[Any] = []
        for chunk in _chunks(ids):
            records += (await store.run(shard, "read", names=[f"run:{i}" for i in chunk]))[2]
        return records

    return by_run(await store.on_every_shard(read))


def by_run(by_shard: list[list[Any]]) -> list[list[Run]]:
    return [[Run(**(record or {})) for record in parts] for parts in zip(*by_shard, strict=True)]
