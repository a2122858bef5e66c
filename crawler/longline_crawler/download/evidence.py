"""What an answer shows of its origin's health."""

import re

from scrapy import Request
from scrapy.http import Response

from longline_crawler.middlewares.redirects import target_of
from longline_crawler.requests.detours import TEMPORARY
from longline_shared.frontier.leases import Permit, Report, Setback
from longline_shared.urls import Url

REDIRECTING = Setback("host_down", "a page that was good now redirects", 1, redirects=True)

_CACHE_HEADERS = frozenset(
    {b"Age", b"X-Cache", b"X-Cache-Status", b"X-Proxy-Cache", b"Cf-Cache-Status", b"Cache-Status"}
)
_HIT = re.compile(rb"^[1-9]\d*$|hit|stale|updating", re.IGNORECASE)
_BEHIND_CACHE = "#"
"""Ends the path of a witness that a cache may serve."""


def _leaves_origin(response: Response, origin: str) -> bool:
    target = target_of(response, response.url) if 300 <= response.status < 400 else None
    return target is not None and target.origin != origin


def is_detour(response: Response) -> bool:
    return response.status in TEMPORARY and b"Location" in response.headers


def _is_copy(response: Response) -> bool:
    names = _CACHE_HEADERS.intersection(response.headers)
    return any(_HIT.search(response.headers[name] or b"") for name in names)


def report_on_answer(
    permit: Permit, request: Request, url: Url, response: Response, has_failed_before: bool
) -> Report:
    """A permanent redirect to another origin is as good as a page: it may be all that this origin
    does. Any other, like a 404 or a cache's copy, may come from a server in front of the one that
    is down."""
    is_good = (
        response.status < 300 or response.status == 304 or _leaves_origin(response, url.origin)
    )
    report = Report(result="page" if is_good and not _is_copy(response) else "answered")
    if is_good and permit.wants_witness:
        is_behind_cache = not _CACHE_HEADERS.isdisjoint(response.headers)
        report["witness"] = url.path + _BEHIND_CACHE * is_behind_cache
        report["weak"] = request.method not in ("GET", "HEAD")
    if response.status >= 300 and is_detour(response):
        report["result"], report["leaves"], report["weak"] = "detour", is_good, True
    elif has_failed_before:
        report["recovered"] = True
    return report


def report_on_witness(response: Response, origin: str) -> Report:
    """For an answer that is no setback in itself. A cache's copy shows nothing."""
    if is_detour(response):
        leaves = _leaves_origin(response, origin)
        return Report(result="setback", setback=REDIRECTING._asdict(), leaves=leaves)
    return Report(result="excused" if _is_copy(response) else "answered")


def witness_urls(origin: str, permit: Permit) -> list[str]:
    """The best first. A query that no cache has seen reaches the server behind it."""
    url, is_behind_cache, _ = f"{origin}{permit.witness}".partition(_BEHIND_CACHE)
    past_cache = f"{url}{'&' if '?' in url else '?'}longline={permit.issued_at:.0f}"
    return [past_cache, url] if is_behind_cache else [url]
