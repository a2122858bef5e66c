"""Reading the places of a crawl's results, a window at a time. results.lua keeps them."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from longline_shared.frontier.runs import find_crawl
from longline_shared.frontier.series import read_history
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import Count
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.records import ResultStream
from longline_shared.status.run_history import CrawlQuery, RunNumber
from longline_shared.status.snapshot import read_snapshot

_MOST_A_SHARD, _MOST = 2_000, 32_000

Positions = Annotated[list[Count], Field(max_length=16_384)]
"""For each shard, a number of its places."""


class WindowQuery(CrawlQuery):
    """Which places are wanted: those of `run_id`, or else of `run`, or else of the latest run."""

    stream: ResultStream = "crawled"
    run: RunNumber | None = None
    run_id: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")] | None = None
    starts: Positions = Field(default_factory=list)
    stops: Positions | None = None
    """Only to read an earlier window again. Empty for no places at all."""


class Window(BaseModel):
    """Some places, in no order, and what the crawl was like just before they were read."""

    model_config = ConfigDict(defer_build=True)

    spiderids: list[str]
    """Those that match. The rest is there only if that is one."""
    run_id: str | None = None
    run: int | None = None
    latest: int = 0
    """If there is no run with the number that was asked for, that of the crawl's latest."""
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
    if query.run and not query.run_id:
        return await _read_numbered(store, query, query.run)
    found = [query.run_id] if query.run_id else await find_crawl(store, *ids, query.spiderid)
    statuses = (await read_snapshot(store, found)).statuses
    spiderids = sorted(s.run.spiderid for s in statuses if s.run.key[:2] == ids)
    if len(spiderids) == 1:
        run, finished = statuses[0].run.id, statuses[0].finished
    elif query.run_id and query.spiderid and not statuses:
        run, finished, spiderids = query.run_id, None, [query.spiderid]
    else:
        return Window(spiderids=spiderids)

    window = Window(spiderids=spiderids, run_id=run, finished=finished)
    window.started_at = statuses[0].run.opened / 1000 if statuses else None
    window.run = statuses[0].run.number if statuses else query.run
    listed = await _fill(window, store, query)
    window.is_over = bool(finished) or not statuses
    if finished:
        is_failed = query.stream == "failed"
        counted = finished.failed + finished.skipped if is_failed else finished.items
        window.unlisted = max(0, counted - listed)
    is_gone = not statuses and (not listed or listed < sum(query.starts))
    return Window(spiderids=[], latest=query.run or 0) if is_gone else window


async def _read_numbered(store: Store, query: WindowQuery, number: int) -> Window:
    found = await query.read_series(store)
    if len(found) != 1:
        return Window(spiderids=sorted(series.key.spiderid for series in found))
    (series,) = found
    if run_id := (await read_history(store, series.key, number, 1)).get(number):
        named = {"run_id": run_id, "spiderid": series.key.spiderid}
        return await read_window(store, query.model_copy(update=named))
    return Window(spiderids=[], latest=series.latest)


async def _fill(window: Window, store: Store, query: WindowQuery) -> int:
    """Returns how many places the run has had in all."""
    most = min(_MOST_A_SHARD, _MOST // len(store.shards))
    starts, given = dict(enumerate(query.starts)), dict(enumerate(query.stops or ()))

    async def read(shard: int) -> tuple[int, int, list[bytes], int]:
        start = starts.get(shard, 0)
        stop = start + most if query.stops is None else min(given.get(shard, 0), start + most)
        wanted = {"run": window.run_id, "stream": query.stream, "start": start, "stop": stop}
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
