"""robots.txt by RFC 9309: fetching it for the cluster, and keeping what it says."""

import asyncio
import random
import zlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from scrapy import Request
from scrapy.http import Response
from scrapy.http.request import NO_CALLBACK

from longline_crawler.download import backoff
from longline_crawler.download.robots_parser import SIZE_LIMIT, Rules, within_limit
from longline_crawler.failures import NoSuchHost, ProxyError, explain
from longline_crawler.middlewares.redirects import target_of
from longline_crawler.worker.context import WorkerContext
from longline_shared.frontier.leases import Permit
from longline_shared.urls import digest

IS_ROBOTS = "longline_robots"
"""The meta key that marks the fetch of a robots.txt."""

_MAX_REDIRECTS = 5
_MAX_RESENDS = 10
_CACHE_BYTES = 4_000_000
_ENTRY_BYTES = 500
_PARSE_IN_THREAD = 20_000
_PROXY_META = ("proxy", "proxy_headers", "bindaddress")

Download = Callable[[Request], Awaitable[Response | Request]]


class RobotsStore:
    """Fetches robots.txt files for the frontier, and keeps those that this worker has parsed."""

    def __init__(self, context: WorkerContext, download: Download) -> None:
        self._context, self._download = context, download
        self._cache: dict[bytes, Rules] = {}
        self._cache_bytes = 0

    def clear(self) -> None:
        self._cache, self._cache_bytes = {}, 0

    def cached(self, stamp: bytes) -> Rules | None:
        return self._cache.get(stamp)

    async def load(self, origin: str) -> Rules | None:
        """The rules that another worker fetched, or None if they have just expired."""
        stored = await self._context.shard_client_for(origin).read_robots(origin)
        return None if stored is None else await self._remember(zlib.decompress(stored))

    async def _remember(self, body: bytes) -> Rules:
        if (rules := self._cache.get(digest(body))) is None:
            if len(body) > _PARSE_IN_THREAD:
                rules = await asyncio.to_thread(Rules, body, self._context.agent)
            else:
                rules = Rules(body, self._context.agent)
            if self._cache_bytes > _CACHE_BYTES:
                self.clear()
            self._cache[digest(body)] = rules
            self._cache_bytes += _ENTRY_BYTES + len(body)
        return rules

    def crawl_delay(self, rules: Rules) -> float:
        return min(rules.crawl_delay, self._context.settings.crawl_delay_max)

    async def fetch(self, origin: str, permit: Permit, like: Request | None) -> Exception | None:
        """Fetch robots.txt by the route that `like` would take, and tell the frontier the result.

        Returns the error if it was the proxy's, which is then not held against the origin.
        """
        result: dict[str, Any]
        excused = None
        try:
            result = await self._result_of(await self._get(origin, like))
        except Exception as error:
            reason, detail = explain(error)
            if reason == "proxy_error":
                excused, result = error, {"excuse": (reason, detail)}
            elif reason in ("forbidden_address", "tls") or isinstance(error, NoSuchHost):
                result = self._failure(reason, f"robots.txt: {detail}", patience=0)
            else:
                result = self._failure("robots_unreachable", f"robots.txt: {detail}")
        await self._context.shard_clients[permit.shard].store_robots(permit.token, **result)
        return excused

    async def _get(self, origin: str, like: Request | None) -> Response | None:
        """None if it redirects too often or to nowhere, which counts as having no rules."""
        meta = {key: like.meta[key] for key in _PROXY_META if like and key in like.meta}
        meta |= dict.fromkeys((IS_ROBOTS, "dont_obey_robotstxt", "dont_retry", "dont_cache"), True)
        meta |= dict.fromkeys(("dont_redirect", "dont_merge_cookies", "allow_offsite"), True)
        meta |= {"verbatim_url": True, "download_truncate": SIZE_LIMIT}
        headers = {"Accept-Encoding": "identity", "Accept": "text/plain, */*"}
        if like and (login := like.headers.get("Proxy-Authorization")):
            headers["Proxy-Authorization"] = login.decode("latin-1")
        url = f"{origin}/robots.txt"
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._answer_to(Request(url, NO_CALLBACK, headers=headers, meta=meta))
            if not 300 <= response.status < 400:
                return response
            if not (target := target_of(response, url)):
                break
            url = str(target)
        return None

    async def _answer_to(self, request: Request) -> Response:
        """A middleware may send the request again, as one that rotates proxies does."""
        for _ in range(_MAX_RESENDS + 1):
            result = await self._download(request)
            if isinstance(result, Response):
                return result
            request = result
        raise ProxyError(f"a middleware turned down {_MAX_RESENDS + 1} tries for robots.txt")

    async def _result_of(self, response: Response | None) -> dict[str, Any]:
        settings = self._context.settings
        if response and (response.status >= 500 or response.status == 429):
            header = response.headers.get("Retry-After")
            hold = backoff.retry_after(header, datetime.now(UTC), settings.retry_after_max)
            detail = f"robots.txt answered {response.status}"
            return self._failure("robots_unreachable", detail) | {"hold": (hold or 0) * 1000}
        body = within_limit(response.body) if response and response.status < 300 else b""
        delay = self.crawl_delay(await self._remember(body)) if body else 0
        return {
            "body": zlib.compress(body),
            "stamp": digest(body) if body else b"",
            "delay": delay * 1000 or None,
            "ttl": settings.robotstxt_cache_time * 1000,
        }

    def _failure(self, reason: str, detail: str, patience: float | None = None) -> dict[str, Any]:
        seconds = self._context.settings.host_down_after if patience is None else patience
        return {
            "failure": (reason, detail[:500]),
            "patience": seconds * 1000,
            "jitter": backoff.jitter(random.random()),
            "hold": 0,
        }
