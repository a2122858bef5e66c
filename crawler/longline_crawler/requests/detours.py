"""Going back to where a temporary redirect began.

A site in trouble may send every URL to a maintenance page. Such a redirect holds only for the
moment, so what waits, is retried or is owed is the URL that was asked for, and not its target.
"""

import random
from collections.abc import Mapping
from typing import Any, NamedTuple

from scrapy import Request

from longline_crawler.download.backoff import retry_delay
from longline_crawler.requests.own_meta import DETOUR, RECOVERIES, ROUND
from longline_shared.frontier.leases import Permit
from longline_shared.urls import fingerprint, resolve

TEMPORARY = (302, 303, 307, "meta refresh")
_PERMANENT = (301, 308)

_MOST_RECOVERIES = 5
"""A redirect that is still there after so many of its site's troubles is no part of them."""


class Detour(NamedTuple):
    """The first temporary redirect on a request's way. The request's meta holds it."""

    url: str
    packed: bytes
    """The request that was redirected."""
    time: float
    """On Redis's clock, in milliseconds."""


def detour_of(request: Request) -> Detour | None:
    return Detour(*request.meta[DETOUR]) if DETOUR in request.meta else None


def is_move(redirect: Request) -> bool:
    """Whether its last hop was permanent, and does not lead back into its own chain."""
    meta = redirect.meta
    chain = {fingerprint(resolve(url)) for url in meta["redirect_urls"]}
    is_new = fingerprint(resolve(redirect.url)) not in chain
    return is_new and meta["redirect_reasons"][-1] in _PERMANENT


def has_temporary_hop(meta: Mapping[str, Any]) -> bool:
    return any(reason not in _PERMANENT for reason in meta.get("redirect_reasons", ()))


def begins_detour(request: Request, result: Request) -> bool:
    """Whether `result` is a temporary redirect of a request that does no harm if it is repeated."""
    meta = result.meta
    is_redirect = meta.get("redirect_times", 0) > request.meta.get("redirect_times", 0)
    is_first = is_redirect and DETOUR not in meta and meta["redirect_reasons"][-1] in TEMPORARY
    return is_first and request.method in ("GET", "HEAD")


def mark(request: Request, detour: Detour) -> None:
    request.meta[DETOUR] = tuple(detour)


def outdate(request: Request) -> bool:
    """Have it start over when it is next leased. False if it is on no detour."""
    if detour := detour_of(request):
        mark(request, detour._replace(time=0))
        request.meta.pop(RECOVERIES, None)
    return detour is not None


def is_outdated(request: Request, permit: Permit, *, shows_recovery: bool = False) -> bool:
    """Whether its site has come out of trouble since the redirect."""
    if DETOUR not in request.meta or request.meta.get(RECOVERIES, 0) >= _MOST_RECOVERIES:
        return False
    return shows_recovery or permit.recovered_at >= request.meta[DETOUR][2]


def start_over(first: Request, latest: Request, time: float, *, has_recovered: bool) -> Request:
    """The redirected request `first`, with what its `latest` form has used up."""
    meta = latest.meta
    first.meta[RECOVERIES] = meta.get(RECOVERIES, 0) + has_recovered
    first.meta[ROUND] = time  # The frontier admits what follows from one entry only once.
    if "retry_times" in meta:
        first.meta["retry_times"] = meta["retry_times"]
    if meta.get("skip_dupefilter_once"):
        first.meta["delay"] = retry_delay(meta.get("retry_times", 1), random.random())
    return first
