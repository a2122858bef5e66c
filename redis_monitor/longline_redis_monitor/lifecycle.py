"""What a run needs next, decided from one reading of it. No I/O.

Times are milliseconds on Redis's clock.
"""

from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from longline_shared.frontier.entries import RecallStage
from longline_shared.frontier.reviews import Maintenance, RunDecision
from longline_shared.frontier.runs import Run, RunShard, Totals, totals_of
from longline_shared.protocol.records import Record
from longline_shared.settings import Settings
from longline_shared.status.snapshot import finished_message

_CLOSED_LINGER = 3
"""In lease timeouts: a stop's reply needs the run's counts, even if a monitor dies holding it."""
_OVERFLOW_POLL = 500
_MIN_ROUND, _MAX_ROUND = 2_000, 60_000
_NOT_COUNTS = ("max", "memusage/", "elapsed_time")
_QUOTA = {"granted", "returned", "used", "starved"}


class NextStep(NamedTuple):
    """What to do with a run now, and when to look at it again."""

    decision: RunDecision
    later: float
    """The next review if nothing happens to the run sooner, or 0 for never."""


def is_quiet(first: list[RunShard], second: list[RunShard]) -> bool:
    """Both counters only grow, so if all that was admitted by the second reading had ended by the
    first, there was a moment with nothing left, and nothing can have followed from it."""
    return sum(shard.ended for shard in first) >= sum(shard.admitted for shard in second)


def horizon(shards: list[RunShard], now: int) -> float:
    """Fetches before this time can no longer make any link a duplicate. 0 if that is unknown."""
    if any(shard.spilled > 0 for shard in shards):
        return 0
    oldest = min((shard.oldest for shard in shards if shard.oldest is not None), default=now)
    return max(0, oldest - max(shard.keep for shard in shards))


def maintenance(run: Run, shards: list[RunShard], now: int, settings: Settings) -> Maintenance:
    """The slow work that a first reading of the run calls for."""
    revisit: Literal["now", "overdue"] | None = None
    is_idle = is_quiet(shards, shards) and sum(shard.spilled for shard in shards) <= 0
    if not is_idle:
        revisit = "overdue"
    elif _owes_revisits(shards):
        revisit = "now"
    has_nothing_else = is_idle and now >= _end_of_seeds(run, settings)
    is_job = run.job and run.job.is_open  # `spider_idle` may yet queue anything that it has seen.
    return Maintenance(
        run.id,
        horizon=0 if is_job else horizon(shards, now),
        revisit=revisit,
        finished_at=run.finished_at,
        recall=RecallStage.LAST if has_nothing_else else RecallStage.FIRST,
    )


def _end_of_seeds(run: Run, settings: Settings) -> float:
    """When the run stops waiting for more of them."""
    wait = settings.more_timeout if run.more or run.feeders else settings.finish_grace
    return run.fed_at + wait * 1000


def _owes_revisits(shards: list[RunShard]) -> bool:
    """A shorter path to a page can only matter if the depth limit has cut some path short."""
    return any(shard.at_limit for shard in shards) and any(shard.has_revisits for shard in shards)


def next_step(
    run: Run,
    shards: list[RunShard],
    *,
    quiet: bool,
    now: int,
    overflow_read: int,
    settings: Settings,
) -> NextStep:
    totals = totals_of(run, shards)
    decision = RunDecision(run.id, run.fed, run.version, signature=run.fed + totals.ended)
    if run.memory:
        urls, pages = sum(s.known_urls for s in shards), sum(s.known_pages for s in shards)
        decision.known = {"urls": urls, "pages": pages}
    is_busy = any(shard.busy for shard in shards)
    if run.state == "closed":
        later = _after_closing(run, totals, decision, quiet, is_busy, now, settings)
        return NextStep(decision, later)

    keep = max(shard.keep for shard in shards)
    times = [now if is_busy else now + min(max(keep / 2, _MIN_ROUND), _MAX_ROUND)]
    if run.max_pages and not run.full:
        decision.full = totals.pages >= run.max_pages
        if any(shard.starved for shard in shards):
            decision.quotas = [shard.model_dump(include=_QUOTA) for shard in shards]
    if run.expires:
        # Seeds that are being written are still counted as expired, unless their intake has died.
        deadline = max(run.expires, run.fed_at + settings.lease_timeout * 1000 * bool(run.feeders))
        decision.expire = deadline <= now
        times.append(deadline)
    if not quiet or decision.expire:
        return NextStep(decision, min(times))
    if _owes_revisits(shards) or any(shard.retrying for shard in shards):
        return NextStep(decision, now + _OVERFLOW_POLL if totals.overflowed else now)

    due = _end_of_seeds(run, settings)
    is_unread = overflow_read < max(shard.spilled_to for shard in shards)
    if (is_unread or totals.overflowed) and not run.full:
        times.append(now + _OVERFLOW_POLL)
    elif any(shard.owes_recall for shard in shards):
        times.append(max(due, now))
    elif run.job and run.job.is_open:
        decision.idle = now >= due and run.job.idle != run.fed
        times += [due] * (now < due)
    elif decision.signature > run.announced:
        if now >= due:
            decision.finished = _finished(run, totals, now)
            times.append(now + keep)
        else:
            times.append(due)
    elif run.state == "open" and not run.expires:
        times = [now if is_busy else run.finished_at + keep]
        if now >= run.finished_at + keep:
            if settings.crawl_retention and any(shard.has_retries for shard in shards):
                decision.summary, decision.retriable = totals.model_dump(), True
            else:
                decision.retire = True
    return NextStep(decision, min(times))


def _after_closing(
    run: Run,
    totals: Totals,
    decision: RunDecision,
    quiet: bool,
    is_busy: bool,
    now: int,
    settings: Settings,
) -> float:
    """Fill in the decision for a closed run, and return the time of its next review."""
    is_seeding = run.feeders and now < run.fed_at + settings.lease_timeout * 1000
    is_awaited = is_seeding or (run.job and (run.job.is_running or run.job.owes_feeds))
    has_news = decision.signature > run.announced and run.finished_at <= run.changed
    if quiet and has_news and not is_awaited:
        decision.finished = _finished(run, totals, now)
    if decision.finished or is_busy:
        return now
    if not quiet or is_awaited:
        return now + _MIN_ROUND
    linger = 0 if run.reason == "done" else _CLOSED_LINGER * settings.lease_timeout * 1000
    # From `finished`, because no monitor may have been running when the run closed.
    leaves = max(run.changed, run.finished_at) + linger
    if now < leaves:
        return leaves
    decision.forget = not settings.crawl_retention
    decision.summary = None if decision.forget else totals.model_dump()
    return now


def _finished(run: Run, totals: Totals, now: int) -> str:
    event = finished_message(run, totals, now)
    stats = {"stats": merged_stats(run.job.stats)} if run.job else {}
    return to_json({"action": "finished", **event.model_dump(exclude={"stats"}), **stats}).decode()


def finished_record(event: dict[str, Any]) -> Record:
    """Its `server_time` is when the crawl finished, so the topic and webhooks get equal bytes."""
    value = to_json(event | {"server_time": int(event["finished_at"])}, inf_nan_mode="null")
    return Record("outbound", value, event["appid"], event["appid"])


def merged_stats(instances: list[str]) -> dict[str, Any]:
    """Counts add up. Of the others, a maximum or a start keeps its meaning, and the last stands."""
    merged: dict[str, Any] = {}
    for stats in map(from_json, instances):
        for name, value in stats.items():
            old: Any = merged.get(name)
            if type(old) in (int, float) and type(value) in (int, float):
                is_count = not any(word in name for word in _NOT_COUNTS)
                value = old + value if is_count else max(old, value)
            merged[name] = old if old and name == "start_time" else value
    return merged
