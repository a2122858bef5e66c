"""Longline's own fetches: robots.txt, and the witness of a site that may be in trouble.

They go through the project's downloader middlewares, by the route of the request that led to them,
and have their permit already.
"""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from longline_crawler.failures import ProxyError, as_exception

STATUSES = "longline_statuses"
"""The meta key that marks such a fetch. It has a list, to which each status that comes is added."""

_MAX_RESENDS = 10
_ROUTE = ("proxy", "proxy_headers", "bindaddress", "cookiejar")
_AS_IT_COMES = ("dont_obey_robotstxt", "dont_retry", "dont_cache", "dont_redirect", "allow_offsite")

Download = Callable[[Request], Awaitable[Response | Request]]


class OwnFetch(NamedTuple):
    """How one went."""

    result: Response | Exception
    status: int | None
    """It is known even if the body then failed."""


async def fetch_own(
    download: Download, url: str, like: Request | None, headers: dict[str, str], **meta: Any
) -> OwnFetch:
    """A middleware may send it again, as one that rotates proxies does."""
    statuses: list[int] = []
    meta |= {key: like.meta[key] for key in _ROUTE if like and key in like.meta}
    meta |= dict.fromkeys((*_AS_IT_COMES, "verbatim_url"), True) | {STATUSES: statuses}
    if like and (login := like.headers.get("Proxy-Authorization")):
        headers = headers | {"Proxy-Authorization": login.decode("latin-1")}
    request = Request(url, NO_CALLBACK, headers=headers, meta=meta)
    for _ in range(_MAX_RESENDS + 1):
        statuses.clear()
        try:
            result = await download(request)
        except BaseException as error:
            return OwnFetch(as_exception(error), statuses[0] if statuses else None)
        if isinstance(result, Response):
            return OwnFetch(result, result.status)
        request = result
    return OwnFetch(
        ProxyError(f"a middleware turned down {_MAX_RESENDS + 1} tries for {url}"), None
    )
