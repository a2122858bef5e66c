"""The state and totals of runs at one moment. `info`, `stats`, the gauges, `status`, the
dashboard and `longline crawl` all format this."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from longline_shared.frontier.runs import (
    Run,
    RunShard,
    Totals,
    find_runs,
    in_chunks,
    read_run_shards,
    read_runs,
    totals_of,
)
from longline_shared.frontier.store import Store
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.tracking import notice_of

_AT_ONCE = 500


def finished_message(run: Run, totals: Totals, time: int) -> Finished:
    """A stop or an expiry after that `time` does not change how the run ended."""
    usual = "capped" if totals.purged else "done"
    return Finished(
        **run.key._asdict(),
        **totals.counts(),
        reason=usual if run.reason in (None, "done") or time < run.changed else str(run.reason),
        started_at=run.opened / 1000,
        finished_at=time / 1000,
        run=run.number,
        tracked_since=run.tracked_since,
        notice=notice_of(run.differs),
    )


class RunStatus(NamedTuple):
    """A run with its counters."""

    run: Run
    shards: list[RunShard]
    totals: Totals

    @property
    def state(self) -> str:
        """running, paused, finished, stopped or expired."""
        run, totals = self.run, self.totals
        if run.state == "closed":
            return "finished" if run.reason == "done" else str(run.reason)
        if run.state == "paused":
            return "paused"
        is_announced = run.announced == run.fed + totals.ended
        return "finished" if is_announced and not (totals.queued or totals.in_flight) else "running"

    @property
    def finished(self) -> Finished | None:
        """Its last `finished` without a job's stats, unless more may come of it."""
        run, totals = self.run, self.totals
        is_announced = run.announced >= run.fed + totals.ended and not self.pending
        has_closed = run.state == "closed" and run.finished_at >= run.changed
        if not (run.summary or has_closed or (is_announced and not totals.in_flight)):
            return None
        return finished_message(run, totals, run.finished_at or run.changed)

    @property
    def pending(self) -> int:
        """The requests that wait in Redis or in the overflow topic."""
        return 0 if self.run.state == "closed" else self.totals.queued + self.totals.overflowed

    @property
    def queued_on(self) -> list[int]:
        """The shards on which it has requests queued."""
        return [number for number, shard in enumerate(self.shards) if shard.queued]


class Snapshot(NamedTuple):
    """Some runs, and the time of their reading in milliseconds on Redis's clock."""

    now: int
    statuses: list[RunStatus]

    def pending_by_spider(self) -> dict[str, list[RunStatus]]:
        """The runs that have requests waiting."""
        by_spider = defaultdict(list)
        for status in self.statuses:
            if status.pending:
                by_spider[status.run.spiderid].append(status)
        return by_spider


async def read_snapshot(store: Store, ids: Sequence[str] | None = None) -> Snapshot:
    """Of these runs, or of every crawl's latest. Each costs one small record a shard."""
    statuses: list[RunStatus] = []
    # In parts, so that the event loop is never held for long.
    for part in list(in_chunks(await find_runs(store) if ids is None else ids, _AT_ONCE)) or [[]]:
        now, _, runs = await read_runs(store, part)
        pairs = zip(runs, await read_run_shards(store, [run.id for run in runs]), strict=True)
        statuses += [RunStatus(run, shards, totals_of(run, shards)) for run, shards in pairs]
    return Snapshot(now, statuses)
