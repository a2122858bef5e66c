"""Telling a user that a crawl, or one of its numbered runs, cannot be read."""

from collections.abc import Sequence

from longline_shared.errors import LonglineError, Rejected, UnknownCrawl
from longline_shared.status.run_history import CrawlQuery, RunHistory


class UnknownRun(UnknownCrawl):
    """A run that has not begun yet, or is no longer kept."""

    def __init__(self, query: CrawlQuery, run: int | None = None, latest: int = 0) -> None:
        if run is None or not latest:
            text = (
                f"The app {query.appid} has no tracked or scheduled crawl {query.crawlid}, or no "
                "longer has. Only those have numbered runs."
            )
        elif run > latest:
            text = f"The crawl {query.crawlid} has had no run {run}: its latest is run {latest}."
        else:
            text = (
                f"Run {run} of the crawl {query.crawlid} is no longer kept. Runs go after "
                "CRAWL_RETENTION, or sooner if Redis is short of memory or they are very many."
            )
        LonglineError.__init__(self, text)


def require_one_spider(spiderids: Sequence[str]) -> None:
    if len(spiderids) > 1:
        spiders = ", ".join(spiderids)
        raise Rejected(f"spiderid: several spiders have a crawl with these ids ({spiders})")


def checked_history(history: RunHistory, query: CrawlQuery) -> RunHistory:
    """Raises unless the query named one crawl that has numbered runs."""
    require_one_spider(history.spiderids)
    if not history.spiderids:
        raise UnknownRun(query)
    return history
