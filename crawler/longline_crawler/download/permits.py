"""Leave to fetch: every fetch needs the frontier's and robots.txt's."""

import asyncio
import random
import time
import weakref
from datetime import UTC, datetime

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from longline_crawler.download import backoff
from longline_crawler.download.robots_store import Download, RobotsStore
from longline_crawler.failures import SILENT_REASONS, Declined, ProxyError, explain
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.frontier.leases import Permit, Report
from longline_shared.frontier.policy import UNLIMITED, Policy, ProjectLimit
from longline_shared.settings import Settings
from longline_shared.urls import Url, domain_of

_PERMIT_LIFE = 2
"""Seconds after which a permit is stale: using it would bunch this fetch up with the next."""
_PUSHING_BACK = (429, 503)


def _autothrottle(scrapy: BaseSettings) -> backoff.AutoThrottle | None:
    if not scrapy.getbool("AUTOTHROTTLE_ENABLED"):
        return None
    lowest = scrapy.getfloat("DOWNLOAD_DELAY")
    return backoff.AutoThrottle(
        max(lowest, scrapy.getfloat("AUTOTHROTTLE_START_DELAY")),
        lowest,
        scrapy.getfloat("AUTOTHROTTLE_MAX_DELAY"),
        scrapy.getfloat("AUTOTHROTTLE_TARGET_CONCURRENCY"),
    )


def policy_of(settings: Settings, scrapy: BaseSettings, spider: str) -> Policy:
    """The cluster's limits together with the Scrapy project's own."""
    name, delay = "CONCURRENT_REQUESTS_PER_DOMAIN", scrapy.getfloat("DOWNLOAD_DELAY")
    is_set = (scrapy.getpriority(name) or 0) > SETTINGS_PRIORITIES["default"]
    project = ProjectLimit(delay * 1000, scrapy.getint(name) * is_set or UNLIMITED)
    hosts = {
        host: ProjectLimit(
            own.get("delay", delay) * 1000, own.get("concurrency", project.concurrency)
        )
        for host, own in scrapy.getdict("DOWNLOAD_SLOTS").items()
    }
    throttle = _autothrottle(scrapy)
    robots, pace = scrapy.getbool("ROBOTSTXT_OBEY"), throttle.start * 1000 if throttle else None
    return Policy.of(settings, spider, robots=robots, project=project, hosts=hosts, start_pace=pace)


class Permits:
    """Gets a permit for each fetch, checks robots.txt, and tells the frontier how it went."""

    def __init__(self, context: WorkerContext, scrapy: BaseSettings, download: Download) -> None:
        self._context = context
        self._obeys = scrapy.getbool("ROBOTSTXT_OBEY")
        self._throttle = _autothrottle(scrapy)
        self._queues: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.robots = RobotsStore(context, download)

    async def enter(self, request: Request, url: Url, state: LeaseState | None) -> Permit:
        """Returns a permit that `leave` must get back, or raises Declined."""
        obeys = self._obeys and not request.meta.get("dont_obey_robotstxt")
        permit = self._leased_permit(request, url, state, obeys) if state else None
        while True:
            permit = permit or await self._ask(request, url.origin, obeys)
            if permit.failure:
                reason, detail = permit.failure
                raise ProxyError(detail) if reason == "proxy_error" else Declined(reason, detail)
            if not obeys or not permit.robots_stamp:
                return permit
            try:
                rules = self.robots.cached(permit.robots_stamp) or await self.robots.load(
                    url.origin
                )
            except BaseException:
                self._refund(permit)
                raise
            if rules and rules.allow(str(url)):
                if state and request is state.request:
                    state.fetch.robots = rules
                return permit
            self._refund(permit)
            if rules:
                raise Declined("robots", "robots.txt does not allow it")
            permit = None

    def _leased_permit(
        self, request: Request, url: Url, state: LeaseState, obeys: bool
    ) -> Permit | None:
        permit = state.fetch.permit
        if permit and request is state.request and url.origin == state.lease.origin:
            if permit.failure and (obeys or permit.failure.reason != "robots_unreachable"):
                state.fetch.permit = None
                return permit
            if permit.charged and time.monotonic() < state.fetch.leased_at + _PERMIT_LIFE:
                state.fetch.permit = None
                return permit
        # Holding one permit while waiting for another could wait for ever.
        self.refund_unused(state)
        return None

    def refund_unused(self, state: LeaseState) -> None:
        if state.fetch.permit:
            self._refund(state.fetch.permit)
            state.fetch.permit = None

    def _refund(self, permit: Permit) -> None:
        if permit.charged:
            self._context.shard_clients[permit.shard].release(permit, Report("unused"))

    async def _ask(self, request: Request, origin: str, obeys: bool) -> Permit:
        """For a fetch that did not come through the queue. One at a time asks for each origin."""
        shard_client = self._context.shard_client_for(origin)
        async with self._queues.setdefault(origin, asyncio.Lock()):
            while True:
                answer = await shard_client.ask_permit(origin, domain_of(origin), robots=obeys)
                if not isinstance(answer, Permit):
                    await asyncio.sleep(min(answer, 1))
                elif not answer.fetch_robots:
                    return answer
                elif error := await asyncio.shield(self.robots.fetch(origin, answer, request)):
                    raise error

    def leave(self, permit: Permit, request: Request, result: Response | BaseException) -> None:
        if (state := current_lease.get()) and request is state.request:
            state.fetch.was_sent = not isinstance(result, Declined)
        process = self._context.process
        if isinstance(result, Response):
            report, status = self._report_answer(permit, request, result), str(result.status)
        else:
            report = _report_error(request, result)
            status = "504" if report.result == "silent" else ""
        self._context.shard_clients[permit.shard].release(permit, report)
        if status:
            process.totals["responses", self._context.spider, status] += 1
            process.totals["machine_responses", process.host, status] += 1
        if process.health and "download_latency" in request.meta:
            process.health.latency.observe(request.meta["download_latency"])

    def _report_answer(self, permit: Permit, request: Request, response: Response) -> Report | None:
        report = None
        if response.status in _PUSHING_BACK:
            header, cap = (
                response.headers.get("Retry-After"),
                self._context.settings.retry_after_max,
            )
            wait = backoff.retry_after(header, datetime.now(UTC), cap)
            report = _setback(request, Report("refused", retry_after=wait and wait * 1000))
        meta = request.meta
        if self._throttle and not meta.get("autothrottle_dont_adjust_delay"):
            latency = meta.get("download_latency", 0)
            report = report or Report()
            report.pace = self._throttle.next_delay(permit.pace, latency, response.status) * 1000
        rules = self._obeys and permit.robots_stamp and self.robots.cached(permit.robots_stamp)
        # The delay on record is that for the user agent of the spider that fetched robots.txt.
        if rules and (delay := self.robots.crawl_delay(rules)) > permit.crawl_delay + 0.001:
            report = report or Report()
            report.delay = delay * 1000
        return report


def _setback(request: Request, report: Report) -> Report:
    report.retry = bool(request.meta.get("retry_times"))
    report.jitter = backoff.jitter(random.random())
    return report


def _report_error(request: Request, error: BaseException) -> Report:
    reason, detail = explain(error)
    if reason == "forbidden_address":
        return Report("unused")
    if reason in SILENT_REASONS:
        return _setback(
            request, Report("silent", detail=f"the host stopped answering: {detail[:500]}")
        )
    return Report("excused")
