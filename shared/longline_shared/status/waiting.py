"""What a crawl is waiting for, as a word and as a sentence."""

from longline_shared.frontier.backlog import Awaited, RunBacklog
from longline_shared.frontier.runs import Run
from longline_shared.status.views import ACTIVE_STATES, CrawlView, ProcessView

_OBSTACLES = {
    "rate": "the rate limit",
    "crawl-delay": "the Crawl-delay in robots.txt",
    "back-off": "a back-off, after errors or Retry-After",
    "ban": "a ban or a rate of zero",
    "concurrency": "the limit on fetches at once",
    "robots.txt": "robots.txt",
    "site": "its next probe, as it is in trouble",
    "retry": "a retry",
    "workers": "a worker with room",
}


def explain_wait(
    run: Run,
    view: CrawlView,
    own: RunBacklog,
    live: list[ProcessView],
    now: float,
    *,
    has_overflow: bool,
) -> tuple[str, str]:
    """Its `waiting_for` and its `why`."""
    if view.state not in ACTIVE_STATES:
        return "", ""
    if view.state == "paused":
        return "resume", "its schedule is paused" if view.is_between_runs else "it is paused"
    workers = [p for p in live if not (own.spiders or {view.spiderid}).isdisjoint(p.spiders)]
    if not workers and (view.queued or view.in_flight or (run.job and run.job.is_open)):
        return "no-worker", f"no worker runs the spider {min(own.spiders or {view.spiderid})}"
    if workers and all(process.waiting for process in workers):
        return "workers", f"its workers are waiting for {', '.join(workers[0].waiting)}"
    if run.job and run.job.is_open and not run.job.is_running:
        return "workers", "its job is waiting for a worker with room (CONCURRENT_JOBS)"
    if view.awaited:
        return "site", describe_awaited(view.awaited[0], view.awaited_count, now)
    if own.largest:
        first = own.largest[0]
        due = f" (next in {first.seconds:.1f} s)" if first.seconds >= 0.1 else ""
        obstacle = _OBSTACLES.get(first.waiting_for, first.waiting_for)
        return first.waiting_for, f"{first.domain} is waiting for {obstacle}{due}"
    if run.memory and view.queued and not has_overflow:  # It is queued for no domain.
        return "recall", "it is about to queue the URLs that it remembers"
    if view.in_flight:
        return "fetches", "its last requests are under way"
    if view.queued:
        return "overflow", "its requests are in the overflow topic, or about to start"
    if run.more or run.feeders:
        return "seeds", "a command said that more seeds are coming"
    if run.job and run.job.is_open and run.job.idle == run.fed:
        return "spider", "its spider is idle, and has yet to close"
    if not any(process.role == "redis-monitor" for process in live):
        return "monitor", "no Redis monitor is running to announce its end"
    return "monitor", "it is about to finish"


def describe_awaited(first: Awaited, count: int, now: float) -> str:
    """Which site a crawl waits for, why, and until when."""
    others = f" and {count - 1:,} more" if count > 1 else ""
    left = max(first.until_at - now, 0)
    time = f"{left / 60:.0f} min" if left >= 120 else f"{left:.0f} s"
    return f"waiting up to {time} more for {first.origin}{others} ({first.why})"
