"""The Redis monitor's side of the frontier: reviewing runs and recovering leases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from longline_shared.frontier import memory
from longline_shared.frontier.runs import RunShard, by_run
from longline_shared.frontier.store import HOME, Store

BATCH = 50


class DueReviews(NamedTuple):
    """The runs that one shard has leased to a monitor for review."""

    runs: list[str]
    lease: float
    wait: float
    """Seconds until the shard has more."""


NOTHING_DUE = DueReviews([], 0, 0)


async def claim_reviews(
    store: Store, shard: int, done: DueReviews, later: Mapping[str, float]
) -> DueReviews:
    """Give back `done`, and lease more. `later` has the next review of each run that needs one."""
    leases = dict.fromkeys(done.runs, done.lease)
    times = later if shard == HOME else {}
    settled = [
        {"run": run, "lease": leases.get(run, 0), "later": times.get(run, 0)}
        for run in {*leases, *times}
    ]
    timeout = store.settings.lease_timeout * 1000
    due = await store.run(
        shard, "monitor/claim_reviews", settled=settled, count=BATCH, lease_timeout=timeout
    )
    return DueReviews(due["runs"], due["lease"], max(due["wait"], 0) / 1000)


class Maintenance(NamedTuple):
    """What maintain_runs.lua is to do for one run, besides the usual."""

    run: str
    horizon: float = 0
    """Fetches before this time are forgotten."""
    forget: bool = False
    """Remove the run shards altogether."""
    revisit: Literal["now", "overdue"] | None = None
    """Which of the pages that were found by a shorter path to queue: see shortcuts.lua."""
    finished_at: int = 0
    is_archived: bool = False
    """Its results are to outlast the run shards."""
    recall: int = 0
    """The last `RecallStage` that a tracked run may begin now."""


async def maintain(store: Store, wanted: Sequence[Maintenance]) -> list[list[RunShard]]:
    """Do some of each run's slow work, and return its run shards."""
    if not (runs := [each._asdict() for each in wanted]):
        return []
    arguments = {"runs": runs, "retention": store.settings.crawl_retention * 1000}
    return by_run(
        await store.on_every_shard(lambda s: store.run(s, "monitor/maintain_runs", **arguments))
    )


@dataclass(slots=True)
class RunDecision:
    """What a review found that a run needs."""

    id: str
    fed: int
    version: int
    """As the review saw these two. If either has changed since, the run is reviewed again."""
    finished: str | None = None
    """The event to publish."""
    signature: int = 0
    """The run's next `announced`."""
    idle: bool = False
    """Tell its job's instances that nothing is left."""
    expire: bool = False
    retire: bool = False
    summary: dict[str, Any] | None = None
    """Move it to the archive, with these totals."""
    retriable: bool = False
    forget: bool = False
    full: bool = False
    quotas: list[dict[str, Any]] | None = None
    """Each shard's `granted`, `returned`, `used` and `starved`, if one of them needs more."""
    known: dict[str, int] | None = None
    """How many `urls` and `pages` a tracked crawl's memory has."""


async def apply_decisions(store: Store, decisions: Sequence[RunDecision]) -> None:
    if decisions:
        await store.run(HOME, "monitor/apply_decisions", decisions=list(map(asdict, decisions)))


async def reclaim(store: Store, *, all_dead: bool = False, blame: bool = True) -> dict[str, int]:
    """Requeue the leases of workers that have gone silent. Returns how many, by worker."""
    reclaimed: Counter[str] = Counter()
    timeout = store.settings.lease_timeout * 1000
    for shard in store.shards:
        while found := await store.run(
            shard, "monitor/reclaim_leases", lease_timeout=timeout, dead=all_dead, blame=blame
        ):
            reclaimed[found["worker"]] += found["leases"]
    return reclaimed


async def tidy(store: Store) -> None:
    """Drop what has had its time or been forgotten, and make room if need be."""
    short = 0.0
    for shard in reversed(store.shards):
        own = {"retention": store.settings.crawl_retention * 1000, "short": short}
        arguments = {"room": store.room, **(own if shard == HOME else {})}
        while (result := await store.run(shard, "monitor/tidy", **arguments))["more"]:
            arguments.pop("short", None)
        short = max(short, result["short"])
        if forgotten := result.get("forgotten"):
            await memory.discard(store, forgotten)
