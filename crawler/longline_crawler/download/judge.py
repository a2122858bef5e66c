"""Telling a site's trouble from one URL's own, by whether a page that was good is still good."""

import asyncio
import time
from typing import NamedTuple

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import BaseSettings

from longline_crawler.download import setbacks
from longline_crawler.download.evidence import REDIRECTING, report_on_witness, witness_urls
from longline_crawler.download.own_fetches import Download, fetch_own
from longline_crawler.download.robots_store import RobotsStore
from longline_crawler.failures import Declined, Postponed
from longline_crawler.recent import Recent
from longline_crawler.requests.own_meta import MANNER
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier.leases import Judgement, Permit, Report, Setback
from longline_shared.urls import resolve

_WITNESS_BYTES = 1_000_000
_OWN_ROUTE = ("proxy", "bindaddress", "download_handler")
_NO_CACHE = {"Cache-Control": "no-cache"}


def _manner_of(setback: Setback) -> str:
    return setback.detail.partition(":")[0]


class Case(NamedTuple):
    """A fetch that met a setback."""

    request: Request
    origin: str
    permit: Permit
    setback: Setback
    state: LeaseState | None
    first_tried: float | None
    """On the monotonic clock, for a request that did not come from the queue."""


class Judge:
    """Holds a setback back from Scrapy until the frontier knows whose fault it is."""

    def __init__(
        self, context: WorkerContext, scrapy: BaseSettings, download: Download, robots: RobotsStore
    ) -> None:
        self._context, self._download, self._robots = context, download, robots
        self._retries = scrapy.getint("RETRY_TIMES")
        self._is_retrying = scrapy.getbool("RETRY_ENABLED")
        self._obeys = scrapy.getbool("ROBOTSTXT_OBEY")
        self._turned_away = Recent[float]()
        self._manners = Recent[tuple[float, set[str]]]()

    def may_send_again(self, request: Request) -> bool:
        return self._is_retrying and not request.meta.get("dont_retry")

    def prefers_witness(self, request: Request, permit: Permit) -> bool:
        """Whether to probe with the witness. It spares a request that may do harm if repeated."""
        is_harmless = request.method in ("GET", "HEAD") and self.may_send_again(request)
        return bool(permit.witness) and (permit.witness_first or not is_harmless)

    async def judge(self, case: Case) -> Judgement:
        request, state, meta = case.request, case.state, case.request.meta
        tries = 1 + meta.get("max_retry_times", self._retries)
        is_hunch = case.setback is REDIRECTING
        needed = 1 if is_hunch else setbacks.evidence_needed(tries, meta.get("retry_times", 0))
        questions, since = self._context.ask_about(case.origin), None
        while not self._context.is_closing():
            waited = None if case.first_tried is None else time.monotonic() - case.first_tried
            answer, since = await questions.judge(
                case.origin,
                case.permit,
                case.setback,
                run=state.lease.run or None if state else None,
                arrival=state.entry.seed_time if state and waited is None else None,
                waited=waited,
                path=resolve(request.url).path,
                needed=needed,
                is_hunch=is_hunch,
                since=since,
            )
            if isinstance(answer, Judgement):
                return answer
            if isinstance(answer, Permit):
                await self.fetch_witness(case.origin, answer, request)
            else:
                await asyncio.sleep(min(answer.seconds, 1))
        return Judgement("site")

    async def doubt_redirect(self, state: LeaseState) -> None:
        """For a temporary redirect that may not be followed: it may lead to a maintenance page.

        Raises Postponed while the site's good pages redirect too, and Declined after that.
        """
        assert state.request
        if not self.may_send_again(state.request):
            return
        case = Case(state.request, state.lease.origin, state.lease.permit, REDIRECTING, state, None)
        with state.progress:
            verdict = (await self.judge(case)).verdict
        if verdict == "site":
            raise Postponed
        if verdict == "final":
            raise Declined(REDIRECTING.reason, REDIRECTING.detail)

    def compare(self, request: Request, setback: Setback) -> Judgement:
        """For a setback that seems the URL's own. A broken URL fails alike each time, so a last
        try that fails in a new way may have met the site's trouble."""
        meta, manner = request.meta, _manner_of(setback)
        is_last = meta.get("retry_times", 0) >= meta.get("max_retry_times", self._retries)
        if is_last and meta.get(MANNER, manner) != manner:
            return Judgement("site", doubts=1)
        meta[MANNER] = manner
        return Judgement("own")

    def fails_in_two_ways(self, state: LeaseState, setback: Setback) -> bool:
        """For a doubtful setback. One of the ways is then the site's, so within the patience no
        number of doubts makes this one the URL's own."""
        key, now = state.id.hex(), time.monotonic()
        since, manners = self._manners[key] = self._manners.get(key, (now, set()))
        manners.add(_manner_of(setback))
        return len(manners) > 1 and now < since + self._patience_of(state)

    def _patience_of(self, state: LeaseState) -> float:
        patience = state.options.command.patience
        return self._context.settings.host_down_after if patience is None else patience

    def acquit(self, request: Request, state: LeaseState | None, judgement: Judgement) -> Judgement:
        """For a fetch that failed before the site could learn its URL, which is never to blame.

        While others get through, it keeps trying for as long as it would wait for its site. Only
        a route of its own, such as a proxy, can be at fault.
        """
        if judgement.verdict == "final" or judgement == Judgement("site"):
            return judgement
        if state is None or any(request.meta.get(key) for key in _OWN_ROUTE):
            return Judgement("site", doubts=1)
        patience, now = self._patience_of(state), time.monotonic()
        if (key := state.id.hex()) not in self._turned_away:
            self._turned_away[key] = now
        return Judgement("site", doubts=int(now > self._turned_away[key] + patience))

    async def fetch_witness(self, origin: str, permit: Permit, like: Request) -> None:
        report = Report(result="unused")
        try:
            report = await self._witness_report(origin, permit, like)
        finally:
            self._context.shard_clients[permit.shard].release(permit, report)

    async def _witness_report(self, origin: str, permit: Permit, like: Request) -> Report:
        urls, stamp = witness_urls(origin, permit), permit.robots_stamp
        if self._obeys and stamp:
            rules = self._robots.cached(stamp) or await self._robots.load(origin, stamp)
            urls = list(filter(rules.allow, urls)) if rules else urls
        if not urls:
            return Report(result="unused", by_witness=True)
        url = urls[0]
        result, status = await fetch_own(
            self._download, url, like, _NO_CACHE, download_truncate=_WITNESS_BYTES
        )
        longest = self._context.settings.retry_after_max
        setback = setbacks.setback_in(
            result, has_begun=bool(status), is_retry=False, longest_wait=longest
        )
        if setback:
            report = Report(result="setback", setback=setback._asdict())
        elif isinstance(result, Response):
            report = report_on_witness(result, origin)
        else:
            report = Report(result="excused")
        report["by_witness"] = True
        return report
