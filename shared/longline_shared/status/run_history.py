"""Listing the numbered runs of a tracked or scheduled crawl, a page at a time."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from longline_shared.frontier.series import Series, find_series, read_history, read_series
from longline_shared.frontier.store import Store
from longline_shared.protocol.commands import AppId, ShortId, SpiderId
from longline_shared.protocol.messages import Counts, Finished
from longline_shared.protocol.tracking import notice_of
from longline_shared.status.snapshot import RunStatus, read_snapshot

MOST_RUNS_AT_ONCE = 500
"""So many fit in one reply."""

RunNumber = Annotated[int, Field(ge=1, le=10**12)]


class CrawlQuery(BaseModel):
    """A crawl. `spiderid` is needed only if several spiders have its other ids."""

    model_config = ConfigDict(defer_build=True)

    appid: AppId
    crawlid: ShortId
    spiderid: SpiderId | None = None

    async def read_series(self, store: Store) -> list[Series]:
        names = await find_series(store, self.appid, self.crawlid, self.spiderid)
        return await read_series(store, names)


class HistoryQuery(CrawlQuery):
    """Which runs are wanted: the `limit` newest, or those just `before` a number."""

    before: RunNumber | None = None
    limit: Annotated[int, Field(ge=0, le=MOST_RUNS_AT_ONCE)] = 100


class RunSummary(Counts):
    """One run of a tracked or scheduled crawl, with its counts so far."""

    model_config = ConfigDict(frozen=True)

    run: int
    state: str
    """running, paused, finished, stopped or expired."""
    started_at: float
    finished_at: float | None
    """None while more results may come."""
    tracked_since: int | None
    memory: str | None
    """The same for all tracked runs from one `reset` to the next, and for no others."""
    notice: str | None
    retries: int = 0
    """How many `retry` actions it has had."""
    items_before: int | None = None
    started_before: float | None = None
    """The `items` and `started_at` of the run before, which may no longer be kept."""

    @classmethod
    def of(cls, status: RunStatus) -> Self:
        """A pause or a stop that came after a run's end is not that run's."""
        run, end, state = status.run, status.finished, status.state
        assert run.number
        if end:
            state = end.reason if end.reason in ("stopped", "expired") else "finished"
        return cls(
            **status.totals.counts(),
            run=run.number,
            state=state,
            started_at=run.opened / 1000,
            finished_at=end.finished_at if end else None,
            tracked_since=run.tracked_since,
            memory=run.memory,
            retries=run.retries,
            items_before=run.items_before,
            started_before=run.started_before,
            notice=notice_of(run.differs),
        )


class RunHistory(BaseModel):
    """Some of the runs that are still kept, newest first."""

    model_config = ConfigDict(defer_build=True)

    spiderids: list[str]
    """Those that have numbered runs with these ids. The rest is there only if that is one."""
    latest: int = 0
    is_scheduled: bool = False
    finished: Finished | None = None
    """Of the latest run that has, even if that is no longer kept."""
    runs: list[RunSummary] = []
    before: int | None = None
    """For the next page. None if there are no earlier runs."""


async def read_run_history(store: Store, query: HistoryQuery) -> RunHistory:
    found = await query.read_series(store)
    history = RunHistory(spiderids=sorted(series.key.spiderid for series in found))
    if len(found) != 1:
        return history
    (series,) = found
    history.latest, history.is_scheduled = series.latest, series.schedule is not None
    history.finished = series.finished
    stop = min(query.before or series.latest + 1, series.latest + 1)
    first = max(stop - query.limit, 1)
    if first < stop:
        ids = await read_history(store, series.key, first, stop - first)
        wanted = [ids[number] for number in reversed(ids) if number < stop]
        history.runs = list(map(RunSummary.of, (await read_snapshot(store, wanted)).statuses))
        oldest = min(await read_history(store, series.key, 1, 1), default=first)
        history.before = first if oldest < first else None
    return history
