"""The Redis monitor's side of the frontier: reviewing runs and recovering leases."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from longline_shared.frontier.runs import RunShard, by_run
from longline_shared.frontier.store import HOME, Store

BATCH = 50


class Due(NamedTuple):
    """The runs that one shard has given a monitor to review."""

    runs: list[str]
    claim: float
    wait: float
    """Seconds until the shard has more."""


NOTHING_DUE = Due([], 0, 0)


async def next_due(store: Store, shard: int, done: Due, later: Mapping[str, float]) -> Due:
    """Give back `done`, and claim more. `later` has the next review of each run that needs one."""
    claims = dict.fromkeys(done.runs, done.claim)
    times = later if shard == HOME else {}
    settled = [(run, claims.get(run, 0), times.get(run, 0)) for run in {*claims, *times}]
    runs, claim, wait = await store.run(
        shard,
        "monitor/claim_reviews",
        settled=settled,
        count=BATCH,
        lease_timeout=store.settings.lease_timeout * 1000,
    )
    return Due(runs, claim, max(wait, 0) / 1000)


class Tending(NamedTuple):
    run: str
    horizon: float = 0
    forget: bool = False


async def tend(store: Store, runs: Sequence[Tending]) -> list[list[RunShard]]:
    """Do some of each run's slow work, and return its part on each shard."""
    if not runs:
        return []
    return by_run(
        await store.on_every_shard(
            lambda shard: store.run(shard, "monitor/maintain_runs", runs=runs)
        )
    )


@dataclass(slots=True)
class RunDecision:
    """See apply_decisions.lua."""

    id: str
    fed: int
    version: int
    finished: str | None = None
    signature: int = 0
    expire: bool = False
    retire: bool = False
    forget: bool = False
    full: bool = False
    shards: list[tuple[int, int, bool, int]] | None = None


async def conclude(store: Store, verdicts: Sequence[RunDecision]) -> None:
    if verdicts:
        await store.run(HOME, "monitor/apply_decisions", verdicts=list(map(asdict, verdicts)))


async def reclaim(store: Store, *, all_dead: bool = False, blame: bool = True) -> dict[str, int]:
    """Requeue the leases of workers that have gone silent. Returns how many, by worker."""
    reclaimed: dict[str, int] = {}
    timeout = store.settings.lease_timeout * 1000
    for shard in store.shards:
        while found := await store.run(
            shard, "monitor/reclaim_leases", lease_timeout=timeout, dead=all_dead, blame=blame
        ):
            reclaimed[found[0]] = reclaimed.get(found[0], 0) + found[1]
    return reclaimed
