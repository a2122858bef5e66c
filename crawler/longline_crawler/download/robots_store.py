"""robots.txt by RFC 9309: fetching it for the cluster, and keeping what it says."""

import asyncio
import random
import time
import zlib
from collections import Counter
from typing import Any

from scrapy import Request
from scrapy.http import Response

from longline_crawler.download import backoff, setbacks
from longline_crawler.download.own_fetches import Download, OwnFetch, fetch_own
from longline_crawler.download.robots_parser import SIZE_LIMIT, Rules, within_limit
from longline_crawler.failures import GatewayError, ProxyError, as_exception, explain
from longline_crawler.middlewares.redirects import target_of
from longline_crawler.worker.context import WorkerContext
from longline_shared.frontier.leases import Permit, Report, RobotsRedirect, Setback
from longline_shared.urls import Url, digest, domain_of, resolve

_MAX_REDIRECTS = 5
_CACHE_BYTES = 4_000_000
_ENTRY_BYTES = 500
_PARSE_IN_THREAD = 20_000
_HEADERS = {"Accept-Encoding": "identity", "Accept": "text/plain, */*"}
_MAX_HOPS_WAITING = 8
_LONGEST_HOP_WAIT = 65
"""Beyond these two, a redirect to a busy domain waits in the frontier and not in the worker."""


class RobotsStore:
    """Fetches robots.txt files for the frontier, and keeps those that this worker has parsed."""

    def __init__(self, context: WorkerContext, download: Download) -> None:
        self._context, self._download = context, download
        self._cache: dict[bytes, Rules] = {}
        self._cache_bytes = 0
        self._hops_waiting: Counter[str] = Counter()

    def clear(self) -> None:
        self._cache, self._cache_bytes = {}, 0

    def cached(self, stamp: bytes) -> Rules | None:
        return self._cache.get(stamp)

    async def load(self, origin: str, stamp: bytes) -> Rules | None:
        """The rules that another worker fetched, or None if Redis has let go of them."""
        stored = await self._context.ask_about(origin).read_robots(origin, stamp)
        return None if stored is None else await self._remember(zlib.decompress(stored))

    async def _remember(self, body: bytes) -> Rules:
        if (rules := self._cache.get(digest(body))) is None:
            if len(body) > _PARSE_IN_THREAD:
                rules = await asyncio.to_thread(Rules, body, self._context.agent)
            else:
                rules = Rules(body, self._context.agent)
            while self._cache and self._cache_bytes > _CACHE_BYTES:
                self._cache_bytes -= _ENTRY_BYTES + self._cache.pop(next(iter(self._cache))).size
            self._cache[digest(body)] = rules
            self._cache_bytes += _ENTRY_BYTES + rules.size
        return rules

    def crawl_delay(self, rules: Rules) -> float:
        return min(rules.crawl_delay, self._context.settings.crawl_delay_max)

    async def fetch(self, origin: str, permit: Permit, like: Request | None) -> Exception | None:
        """Fetch robots.txt by the route that `like` would take, and tell the frontier the result.

        Returns the error if it was the proxy's, which is then not held against the origin.
        """
        try:
            result = await self._follow(origin, permit, like)
        except BaseException as failure:
            result = {"setback": setbacks.for_robots(None, as_exception(failure))._asdict()}
        error: Exception | None = result.pop("error", None)
        await self._context.ask_about(origin).store_robots(permit.token, **result)
        return error

    async def _follow(self, origin: str, permit: Permit, like: Request | None) -> dict[str, Any]:
        """The permit is good for one fetch on the origin's own domain. Returns store_robots.lua's
        arguments, which may be to go on later from a redirect."""
        step = permit.redirect or RobotsRedirect(f"{origin}/robots.txt", 0)
        url, has_turn = resolve(step.url), True
        while True:
            hop = None
            if domain_of(url.origin) != domain_of(origin):
                if not (hop := await self._permit_elsewhere(url)):
                    wait = backoff.retry_delay(step.tries + 3, random.random()) * 1000
                    return {"redirect": step._replace(tries=step.tries + 1, wait=wait)._asdict()}
            elif not has_turn:
                return {"redirect": step._asdict()}
            has_turn = False
            fetched, setback = await self._get(url, like, hop)
            is_redirect = isinstance(fetched.result, Response) and fetched.result.status // 100 == 3
            if not is_redirect:
                return await self._result_of(fetched, setback) | {"is_elsewhere": bool(hop)}
            assert isinstance(fetched.result, Response)
            if step.hops == _MAX_REDIRECTS or not (target := target_of(fetched.result, str(url))):
                return await self._copy_of(b"")
            url, step = target, RobotsRedirect(str(target), step.hops + 1)

    async def _permit_elsewhere(self, url: Url) -> Permit | None:
        domain, deadline = domain_of(url.origin), time.monotonic() + _LONGEST_HOP_WAIT
        if self._hops_waiting[domain] >= _MAX_HOPS_WAITING:
            return None
        self._hops_waiting[domain] += 1
        try:
            questions = self._context.ask_about(url.origin)
            while not self._context.is_closing():
                answer = await questions.ask_permit(url.origin, is_hop=True)
                if isinstance(answer, Permit):
                    return answer
                if time.monotonic() + answer.seconds > deadline:
                    break
                await asyncio.sleep(min(answer.seconds, 1))
            return None
        finally:
            self._hops_waiting -= Counter([domain])

    async def _get(
        self, url: Url, like: Request | None, hop: Permit | None
    ) -> tuple[OwnFetch, Setback | None]:
        meta = {"download_truncate": SIZE_LIMIT, "dont_merge_cookies": True}
        fetched = await fetch_own(self._download, str(url), like, _HEADERS, **meta)
        self._context.stats.inc_value("robotstxt/request_count")
        if fetched.status:
            self._context.stats.inc_value("robotstxt/response_count")
            self._context.stats.inc_value(f"robotstxt/response_status_count/{fetched.status}")
        longest = self._context.settings.retry_after_max
        setback = setbacks.setback_in(
            fetched.result, has_begun=bool(fetched.status), is_retry=False, longest_wait=longest
        )
        if hop:
            report = Report(result="setback", setback=setback._asdict()) if setback else None
            self._context.shard_clients[hop.shard].release(hop, report)
        return fetched, setback

    async def _result_of(self, fetched: OwnFetch, setback: Setback | None) -> dict[str, Any]:
        result, status = fetched
        if status and status >= 400 and not setbacks.is_setback(status):
            return await self._copy_of(b"")  # Whatever became of its body.
        if isinstance(result, Response) and not setback:
            return await self._copy_of(within_limit(result.body))
        if isinstance(result, ProxyError) and not isinstance(result, GatewayError):
            return {"excuse": explain(result), "error": result}
        return {"setback": setbacks.for_robots(setback, result)._asdict()}

    async def _copy_of(self, body: bytes) -> dict[str, Any]:
        delay = self.crawl_delay(await self._remember(body)) if body else 0
        stamp = digest(body) if body else b""
        return {
            "copy": {"body": zlib.compress(body), "stamp": stamp, "delay": delay * 1000 or None}
        }
