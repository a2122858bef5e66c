"""A crawl as a whole: its latest run, with the schedule and the memory that outlive that."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from longline_shared.frontier.runs import Run, RunShard, Totals, index_name
from longline_shared.frontier.series import Schedule, Series
from longline_shared.protocol.messages import Finished, LastRun
from longline_shared.protocol.tracking import notice_of
from longline_shared.status.snapshot import RunStatus

GONE = "gone"
"""The id of a run of which only its `finished` is left."""


class CrawlStatus(NamedTuple):
    """A crawl's latest run, and its series if it has one. Times are milliseconds."""

    latest: RunStatus
    series: Series | None = None

    @property
    def name(self) -> str:
        """As the index of series has it."""
        return index_name(*self.latest.run.key)

    @property
    def schedule(self) -> Schedule | None:
        return self.series.schedule if self.series else None

    @property
    def state(self) -> str:
        """That of the run. A paused schedule is paused whether or not its run is still live."""
        return "paused" if self.schedule and self.schedule.is_paused else self.latest.state

    @property
    def is_under_way(self) -> bool:
        """Whether its run has yet to finish. A pause between two runs does not make it so."""
        state = self.latest.state
        if state == "paused" and self.latest.run.number:
            return not self.latest.finished
        return state in ("running", "paused")

    @property
    def deadline(self) -> int:
        """The one that is still to come, or 0."""
        run = self.latest.run
        own = 0 if run.state == "closed" else run.expires
        return own or (self.schedule.expires if self.schedule else 0)

    def next_turn(self, now: int) -> float | None:
        if not (schedule := self.schedule) or schedule.is_paused:
            return None
        return None if 0 < schedule.expires <= max(schedule.next, now) else schedule.next

    def is_turn_waiting(self, now: int) -> bool:
        """A turn that fell due before the run opened is the one that began it."""
        turn = self.next_turn(now)
        return bool(turn and self.is_under_way and self.latest.run.opened < turn <= now)

    def series_fields(self, now: int) -> dict[str, Any]:
        """Those of `SeriesFacts` that it has. A crawl that is not in a series has none."""
        run, series = self.latest.run, self.series
        fields: dict[str, Any] = {
            "run": run.number,
            "changes": self.latest.totals.changes or None,
            "notice": notice_of(run.differs),
        }
        if series and (run.number or series.schedule or series.memory):
            turn, last = self.next_turn(now), series.finished
            fields |= {
                "schedule": series.schedule and series.schedule.timing,
                "next_run_at": turn and turn / 1000,
                "last_run": last and _last_run(last).model_dump(),
                "tracked_pages": series.memory and series.memory.pages,
            }
            if last and run.id == GONE:
                fields["notice"] = last.notice
        return {name: value for name, value in fields.items() if value is not None}


def with_series(statuses: Iterable[RunStatus], series: Iterable[Series]) -> list[CrawlStatus]:
    """One for each crawl among the runs, and for each standing crawl that has none of them."""
    # A new run may have begun between the readings of two indexes.
    latest = {s.run.key: s for s in sorted(statuses, key=lambda status: status.run.opened)}
    by_key = {own.key: own for own in series}
    for key, own in by_key.items():
        if key not in latest and own.finished and (own.schedule or own.memory):
            latest[key] = _gone_run(own.finished)
    return [CrawlStatus(status, by_key.get(key)) for key, status in latest.items()]


def _last_run(event: Finished) -> LastRun:
    own = event.model_dump(include={"reason", "started_at", "finished_at"})
    return LastRun.model_validate(event.counts() | own | {"number": event.run})


def _gone_run(event: Finished) -> RunStatus:
    """As the archive would have had it."""
    totals = Totals(**event.counts(), queued=0, in_flight=0, overflowed=0, ended=0)
    opened, ended = round(event.started_at * 1000), round(event.finished_at * 1000)
    run = Run(
        **event.model_dump(include={"appid", "crawlid", "spiderid", "seeds"}),
        id=GONE,
        number=event.run,
        state="closed",
        reason="done" if event.reason == "capped" else event.reason,
        opened=opened,
        changed=ended,
        finished_at=ended,
        summary=totals,
        version=0,
        expires=0,
        max_pages=0,
        domain_max_pages=0,
        grants=[],
        feeders={},
        fed=0,
        fed_at=opened,
        announced=0,
    )
    return RunStatus(run, [RunShard()], totals)
