"""Leave to fetch: every fetch needs the frontier's and robots.txt's."""

import asyncio
import time
import weakref
from collections import Counter
from functools import partial

from scrapy import Request
from scrapy.http import Response
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from longline_crawler.download import backoff
from longline_crawler.download.evidence import report_on_answer
from longline_crawler.download.own_fetches import Download
from longline_crawler.download.robots_store import RobotsStore
from longline_crawler.download.setbacks import is_setback, setback_in
from longline_crawler.failures import Declined, Postponed, ProxyError
from longline_crawler.http.errors import Overdue
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.frontier.leases import Permit, Report, Setback, Wait
from longline_shared.frontier.policy import UNLIMITED, Policy, ProjectLimit
from longline_shared.settings import Settings
from longline_shared.urls import Url

_PAGE = Report(result="page")
_BEHIND = 16
"""While so many of a crawl's fetches wait outside the queue, it gets no new page here."""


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
        self._waiting: Counter[str] = Counter()
        self.robots = RobotsStore(context, download)

    async def enter(
        self, request: Request, url: Url, state: LeaseState | None, first_tried: float
    ) -> Permit:
        """Returns a permit that `leave` must get back, or raises Declined."""
        obeys = self._obeys and not request.meta.get("dont_obey_robotstxt")
        permit = self._leased_permit(request, url, state, obeys) if state else None
        while True:
            permit = permit or await self._ask(request, url.origin, obeys, state, first_tried)
            if permit.failure:
                reason, detail = permit.failure
                raise ProxyError(detail) if reason == "proxy_error" else Declined(reason, detail)
            if not obeys or not permit.robots_stamp:
                return permit
            try:
                stamp = permit.robots_stamp
                rules = self.robots.cached(stamp) or await self.robots.load(url.origin, stamp)
            except BaseException:
                self.refund(permit)
                raise
            if rules and rules.allow(url.origin + url.path):
                if state and request is state.request:
                    state.fetch.robots = rules
                return permit
            self.refund(permit)
            if rules:
                self._context.stats.inc_value("robotstxt/forbidden")
                raise Declined("robots", "robots.txt does not allow it")
            permit = None

    def _leased_permit(
        self, request: Request, url: Url, state: LeaseState, obeys: bool
    ) -> Permit | None:
        permit = state.fetch.permit
        if permit and state.is_leased(request, url.origin):
            if permit.failure and (obeys or permit.failure.reason != "robots_unreachable"):
                state.fetch.permit = None
                return permit
            if permit.charged and time.monotonic() < permit.use_by:
                state.fetch.permit = None
                return permit
        # Holding one permit while waiting for another could wait for ever.
        self.refund_unused(state)
        return None

    def refund_unused(self, state: LeaseState) -> None:
        if state.fetch.permit:
            self.refund(state.fetch.permit)
            state.fetch.permit = None

    def refund(self, permit: Permit) -> None:
        if permit.charged:
            self._context.shard_clients[permit.shard].release(permit, Report(result="unused"))

    def runs_behind(self) -> list[str]:
        return [run for run, count in self._waiting.items() if run and count >= _BEHIND]

    def give_up(self) -> Declined:
        """For a fetch that a closing spider will not wait for. What needed it runs again."""
        self._context.hand_back()
        return Declined("stopped", "the spider closed before its turn came")

    async def _ask(
        self, request: Request, origin: str, obeys: bool, state: LeaseState | None, since: float
    ) -> Permit:
        """For a fetch that did not come through the queue. One at a time asks for each origin."""
        job = self._context.job
        run = state.lease.run if state else job.seat.run if job else ""
        questions = self._context.ask_about(origin)
        ask = partial(questions.ask_permit, origin, robots=obeys, run=run or None)
        self._waiting[run] += 1
        try:
            async with self._queues.setdefault(f"{run} {origin}", asyncio.Lock()):
                while not (state and state.writes.is_abandoned):
                    answer = await ask(waited=time.monotonic() - since)
                    if isinstance(answer, Wait):
                        await self._sit_out(
                            answer, bool(state and state.is_leased(request, origin))
                        )
                    elif not answer.fetch_robots:
                        return answer
                    elif error := await asyncio.shield(self.robots.fetch(origin, answer, request)):
                        raise error
                raise Declined("stopped", "its page is to be fetched again")
        finally:
            self._waiting -= Counter([run])

    async def _sit_out(self, wait: Wait, is_leased: bool) -> None:
        is_closing = self._context.is_closing()
        if is_leased and (wait.in_trouble or is_closing):
            raise Postponed  # Its permit has lapsed, so it can wait in its queue.
        if self._context.is_leaving() or (wait.in_trouble and is_closing):
            raise self.give_up()
        await asyncio.sleep(min(wait.seconds, 1))

    def leave(
        self,
        permit: Permit,
        request: Request,
        url: Url,
        result: Response | BaseException,
        *,
        has_begun: bool,
    ) -> Setback | None:
        """Report how the fetch went. Returns the setback that it met, if any."""
        context, meta, state = self._context, request.meta, current_lease.get()
        setback, is_unsent = None, isinstance(result, Declined | Overdue)
        if not isinstance(result, Response) or is_setback(result.status):
            is_retry, longest = bool(meta.get("retry_times")), context.settings.retry_after_max
            setback = setback_in(
                result, has_begun=has_begun, is_retry=is_retry, longest_wait=longest
            )
        has_failed_before = bool(meta.get("retry_times"))
        if state and request is state.request:
            state.fetch.was_sent = not is_unsent
            state.fetch.failed_at = time.monotonic() if setback else None
            has_failed_before |= bool(state.entry.doubts)
        if setback:
            report = Report(result="setback", setback=setback._asdict())
        elif isinstance(result, Response):
            report = report_on_answer(permit, request, url, result, has_failed_before)
        else:
            report = Report(result="unused" if is_unsent else "excused")
        if isinstance(result, Response):
            self._add_delays(report, permit, request, result)
        context.shard_clients[permit.shard].release(permit, None if report == _PAGE else report)
        self._count(request, result, setback)
        return setback

    def _add_delays(
        self, report: Report, permit: Permit, request: Request, response: Response
    ) -> None:
        if self._throttle and not request.meta.get("autothrottle_dont_adjust_delay"):
            latency = request.meta.get("download_latency", 0)
            report["pace"] = self._throttle.next_delay(permit.pace, latency, response.status) * 1000
        rules = self._obeys and permit.robots_stamp and self.robots.cached(permit.robots_stamp)
        # The delay on record is that for the user agent of the spider that fetched robots.txt.
        if rules and (delay := self.robots.crawl_delay(rules)) > permit.crawl_delay + 0.001:
            report["delay"] = delay * 1000

    def _count(
        self, request: Request, result: Response | BaseException, setback: Setback | None
    ) -> None:
        process = self._context.process
        if isinstance(result, Response) or setback:
            status = str(result.status) if isinstance(result, Response) else "504"
            process.totals["responses", self._context.spider, status] += 1
            process.totals["machine_responses", process.host, status] += 1
        if process.health and "download_latency" in request.meta:
            process.health.latency.observe(request.meta["download_latency"])
