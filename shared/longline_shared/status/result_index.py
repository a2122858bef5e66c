"""Reading the places of a crawl's results, a window at a time. results.lua keeps them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from longline_shared.frontier.runs import find_crawl
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import AppId, Count, ShortId, SpiderId
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.records import ResultStream
from longline_shared.status.snapshot import read_snapshot

_MOST_A_SHARD, _MOST = 2_000, 32_000

Positions = Annotated[list[Count], Field(max_length=16_384)]
"""For each shard, a number of its places."""


class WindowQuery(BaseModel):
    """Which places are wanted. Without `run`, those of the crawl's latest run."""

    model_config = ConfigDict(defer_build=True)

    appid: AppId
    crawlid: ShortId
    spiderid: SpiderId | None = None
    stream: ResultStream = "crawled"
    run: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")] | None = None
    starts: Positions = []
    stops: Positions | None = None
    """Only to read an earlier window again. Empty for no places at all."""


class Window(BaseModel):
    """Some places, in no order, and what the crawl was like just before they were read."""

    model_config = ConfigDict(defer_build=True)

    spiderids: list[str]
    """Those that match. The rest is there only if that is one."""
    run: str | None = None
    started_at: float | None = None
    places: list[int] = []
    stops: list[int] = []
    dropped: int = 0
    """How many of the window's places Redis no longer has."""
    has_more: bool = False
    """Whether there are more places already."""
    is_over: bool = False
    """Whether the run will get no more."""
    unlisted: int = 0
    """How many results a run that is over has counted, and never listed."""
    finished: Finished | None = None


async def read_window(store: Store, query: WindowQuery) -> Window:
    """A run that is no longer known can still be read by its id, for a while."""
    ids = query.appid, query.crawlid
    found = [query.run] if query.run else await find_crawl(store, *ids, query.spiderid)
    statuses = (await read_snapshot(store, found)).statuses
    spiderids = sorted(s.run.spiderid for s in statuses if s.run.key[:2] == ids)
    if len(spiderids) == 1:
        run, finished = statuses[0].run.id, statuses[0].finished
    elif query.run and query.spiderid and not statuses:
        run, finished, spiderids = query.run, None, [query.spiderid]
    else:
        return Window(spiderids=spiderids)

    window = Window(spiderids=spiderids, run=run, finished=finished)
    window.started_at = statuses[0].run.opened / 1000 if statuses else None
    listed = await _fill(window, store, query)
    window.is_over = bool(finished) or not statuses
    if finished:
        is_failed = query.stream == "failed"
        counted = finished.failed + finished.skipped if is_failed else finished.items
        window.unlisted = max(0, counted - listed)
    is_gone = not statuses and (not listed or listed < sum(query.starts))
    return Window(spiderids=[]) if is_gone else window


async def _fill(window: Window, store: Store, query: WindowQuery) -> int:
    """Returns how many places the run has had in all."""
    most = min(_MOST_A_SHARD, _MOST // len(store.shards))
    starts, given = dict(enumerate(query.starts)), dict(enumerate(query.stops or ()))

    async def read(shard: int) -> tuple[int, int, list[bytes], int]:
        start = starts.get(shard, 0)
        stop = start + most if query.stops is None else min(given.get(shard, 0), start + most)
        wanted = {"run": window.run, "stream": query.stream, "start": start, "stop": stop}
        first, places, total = await store.run_binary(shard, "status/read_results", **wanted)
        return start, first, places, total

    listed = 0
    for start, first, places, total in await store.on_every_shard(read):
        window.places += map(int.from_bytes, places)
        window.stops.append(first + len(places))
        window.dropped += first - start
        window.has_more |= window.stops[-1] < total
        listed += total
    return listed
