"""What a run needs next, decided from one reading of it. No I/O."""

from typing import NamedTuple

from pydantic_core import to_json

from longline_shared.frontier.reviews import RunDecision
from longline_shared.frontier.runs import Run, RunShard, Totals
from longline_shared.settings import Settings

_CLOSED_LINGER = 3
"""In lease timeouts: a stop's reply needs the run's counts, even if a monitor dies holding it."""
_OVERFLOW_POLL = 500
_MIN_ROUND, _MAX_ROUND = 2_000, 60_000


class Judgement(NamedTuple):
    verdict: RunDecision
    later: float
    """When to review the run again if nothing happens to it sooner, or 0 for never."""


def is_quiet(first: list[RunShard], second: list[RunShard]) -> bool:
    """Both counters only grow, so if all that was admitted by the second reading had ended by the
    first, there was a moment with nothing left, and nothing can have followed from it."""
    return sum(run.ended for run in first) >= sum(run.admitted for run in second)


def horizon(runs: list[RunShard], now: int) -> float:
    """Fetches before this time can no longer make any link a duplicate. 0 if that is unknown."""
    if any(run.spilled > 0 for run in runs):
        return 0
    oldest = min((run.oldest for run in runs if run.oldest is not None), default=now)
    return max(0, oldest - max(run.keep for run in runs))


def next_step(
    crawl: Run, runs: list[RunShard], *, quiet: bool, now: int, drained: int, settings: Settings
) -> Judgement:
    """Times are milliseconds on Redis's clock."""
    totals, verdict = Totals.of(crawl, runs), RunDecision(crawl.id, crawl.fed, crawl.version)
    verdict.signature = crawl.fed + totals.ended
    if crawl.state == "closed":
        return _judge_closed(crawl, runs, verdict, quiet, now, settings)

    keep = max(run.keep for run in runs)
    times = [now + min(max(keep / 2, _MIN_ROUND), _MAX_ROUND)]
    if any(run.busy for run in runs):
        times.append(now)
    if crawl.max_pages and not crawl.full:
        verdict.full = totals.pages >= crawl.max_pages
        if any(run.starved for run in runs):
            verdict.shards = [(r.granted, r.returned, r.starved, r.used) for r in runs]
    if crawl.expires:
        # Seeds that are being written are still counted as expired, unless their intake has died.
        deadline = max(
            crawl.expires, crawl.fed_at + settings.lease_timeout * 1000 * bool(crawl.feeders)
        )
        verdict.expire = deadline <= now
        times.append(deadline)
    if not quiet or verdict.expire:
        return Judgement(verdict, min(times))

    wait = settings.more_timeout if crawl.more or crawl.feeders else settings.finish_grace
    if drained < max(run.spilled_to for run in runs) and not crawl.full:
        times.append(now + _OVERFLOW_POLL)
    elif verdict.signature > crawl.announced:
        if now >= crawl.fed_at + wait * 1000:
            verdict.finished = _finished(crawl, totals, "capped" if totals.purged else "done", now)
            times.append(now + keep)
        else:
            times.append(crawl.fed_at + wait * 1000)
    elif crawl.state == "open" and not crawl.expires:
        verdict.retire = now >= crawl.finished_at + keep
        times = [now if any(run.busy for run in runs) else crawl.finished_at + keep]
    return Judgement(verdict, min(times))


def _judge_closed(
    crawl: Run,
    runs: list[RunShard],
    verdict: RunDecision,
    quiet: bool,
    now: int,
    settings: Settings,
) -> Judgement:
    is_seeding = crawl.feeders and now < crawl.fed_at + settings.lease_timeout * 1000
    has_news = verdict.signature > crawl.announced and crawl.finished_at <= crawl.changed
    if quiet and has_news and not is_seeding:
        verdict.finished = _finished(crawl, Totals.of(crawl, runs), str(crawl.reason), now)
    if verdict.finished or any(run.busy for run in runs):
        return Judgement(verdict, now)
    if not quiet or is_seeding:
        return Judgement(verdict, now + _MIN_ROUND)
    linger = 0 if crawl.reason == "done" else _CLOSED_LINGER * settings.lease_timeout * 1000
    # From `finished`, because no monitor may have been running when the run closed.
    leaves = max(crawl.changed, crawl.finished_at) + linger
    verdict.forget = now >= leaves
    return Judgement(verdict, 0 if verdict.forget else leaves)


def _finished(crawl: Run, totals: Totals, reason: str, now: int) -> str:
    counts = ("seeds", "pages", "items", "failed", "skipped", "duplicates", "purged")
    event = {
        "action": "finished",
        "appid": crawl.appid,
        "crawlid": crawl.crawlid,
        "spiderid": crawl.spiderid,
        "reason": reason,
        **{name: getattr(totals, name) for name in counts},
        "started_at": crawl.opened / 1000,
        "finished_at": now / 1000,
    }
    return to_json(event).decode()
