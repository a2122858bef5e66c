"""Judges the pages that a crawl delivered: which they are, and how fast they came."""

import re
from collections.abc import Sequence, Set
from typing import NamedTuple

from w3lib.url import canonicalize_url

# The SQLite manual's lang_expr.html has an `href="\"`. A browser, like Longline, reads that as `/`.
# The peers join it on as a file name, and the backslash then turns into a second slash. nginx
# serves the same page for both.
_DOUBLED_ROOT = re.compile(r"^(\w+://[^/]+/)/$")


class DeliveredPage(NamedTuple):
    """A page that a crawler has delivered."""

    url: str
    delivered: float
    """Unix seconds."""


def distinct_urls(pages: Sequence[DeliveredPage]) -> set[str]:
    """Return the pages' URLs in one spelling, without fragments."""
    return {_DOUBLED_ROOT.sub(r"\1", canonicalize_url(page.url)) for page in pages}


def problems_of(pages: Sequence[DeliveredPage], expected: Set[str], source: str) -> list[str]:
    """Say what is wrong unless each of the URLs that `source` has was delivered, and once."""
    urls = distinct_urls(pages)
    problems = differences(urls, expected, source)
    if repeats := len(pages) - len(urls):
        problems.append(f"{repeats:,} pages were delivered again")
    return problems


def differences(urls: Set[str], expected: Set[str], source: str) -> list[str]:
    """Say how `urls` differ from those that `source` has. Nothing means that they agree."""
    return [
        f"{len(pages):,} {kind} pages against {source}, such as {', '.join(sorted(pages)[:3])}"
        for kind, pages in (("missing", expected - urls), ("extra", urls - expected))
        if pages
    ]


def steady_rate(pages: Sequence[DeliveredPage], domains: int) -> float | None:
    """Return pages a second in the middle of a throttled crawl, or None if it has no middle.

    Pages come in rounds of one a domain, each of which may be a burst. Measuring from the centre
    of one round to the centre of another counts a pause for each burst. Where there are enough
    rounds, the first (with seeding and robots.txt) and the last are left out.
    """
    times = sorted(page.delivered for page in pages)
    rounds = len(times) // domains
    skipped = 1 if rounds >= 4 else 0
    first = skipped * domains + domains // 2
    last = (rounds - 1 - skipped) * domains + domains // 2
    if last <= first or times[last] == times[first]:
        return None
    return (last - first) / (times[last] - times[first])
