"""One instance of a job, from its opening to the report of its end."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from pydantic_core import to_json
from scrapy import signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from twisted.python.failure import Failure

from longline_crawler.failures import as_exception, describe
from longline_crawler.jobs.closing_limits import ClosingLimits
from longline_crawler.jobs.journal import Journal
from longline_crawler.project.recipes import Recipe
from longline_crawler.requests.options import CrawlOptions, options_from
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.context import JobTerms
from longline_crawler.worker.instance import Instance
from longline_shared.errors import LonglineError
from longline_shared.frontier.seats import Seat, SeatEnding, SeatHolder, SeatReport
from longline_shared.protocol import records
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.places import as_bytes
from longline_shared.sinks import Refused
from longline_shared.urls import digest

log = structlog.get_logger(__name__)

_MOST_DEATHS = 5
_IDLE_EVERY = 5
"""Seconds between `spider_idle` signals, as in Scrapy."""
_LARGEST_STAT, _MOST_STATS = 1_000, 500


def _stats_as_json(stats: dict[str, Any]) -> bytes:
    """Few enough for `finished` to stay one small record."""

    def encoded(value: Any) -> bytes:
        return to_json(value, fallback=str, inf_nan_mode="null", bytes_mode="base64")

    names = sorted(stats, key=lambda name: len(str(name)))[:_MOST_STATS]
    return encoded(
        {str(n): stats[n] for n in names if len(encoded([n, stats[n]])) <= _LARGEST_STAT}
    )


class RunningJob:
    """Runs a crawler for a seat. Its `task` ends once the spider and its feeds have closed."""

    def __init__(
        self,
        seat: Seat,
        holder: SeatHolder,
        recipe: Recipe,
        commons: Commons,
        on_news: Callable[[], None],
        local: str | None,
    ) -> None:
        """Under `longline crawl`, `local` is `saved` if it can be resumed, and else `once`."""
        self._seat, self._holder, self._recipe, self._commons = seat, holder, recipe, commons
        self._on_news, self._local = on_news, local
        self._crawler = crawler = recipe.make_crawler(is_job=True)
        self.instance = Instance.of(crawler)
        self.key: CrawlKey | None = None
        self._journal = vars(crawler)["longline_journal"] = Journal(seat, holder, commons.process)
        self._ending: SeatEnding | None = None
        self._has_started = self._is_lost = False
        self._idle_fed, self._idle_at = 0, 0.0
        """The run's `fed`, and the time, at the last `spider_idle`."""
        self._may_close: CloseSpider | None = None
        """How it closes, if that signal's handlers have queued nothing new."""
        self._stats: bytes | None = None
        self._limits = ClosingLimits(crawler, seat.progress or {})
        crawler.signals.connect(self._note_started, signals.engine_started)
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(lambda _: on_news())

    def _note_started(self) -> None:
        self._has_started = True
        spider, watched = self._crawler.spider, self.instance.observer.run_closing_step
        if callable(closed := getattr(spider, "closed", None)):  # Scrapy only logs its errors.
            vars(spider)["closed"] = lambda reason: watched(
                "callback_error", "closed", partial(closed, reason)
            )
        asyncio.get_running_loop().call_later(0.001, self._on_news)

    async def _run(self) -> None:
        stored = await self._commons.process.persist(lambda: self._holder.read_options(self._seat))
        if stored is None or self._is_lost:
            self.lose()
            return
        options = options_from(stored)
        self.key, given = options.command.key, options.command.args or {}
        self.instance.join(self._commons, JobTerms(self._seat, options, self._on_news))
        try:
            if self._seat.deaths >= _MOST_DEATHS:
                raise LonglineError("workers kept dying while they opened or closed its spider")
            self._recipe.check_job_arguments(given)
            await self._crawler.crawl_async(**self._recipe.arguments | given)
            self._stats = _stats_as_json(self._crawler.stats.get_stats())
        except BaseException as raised:
            await self._fail(options, as_exception(raised))
        else:
            self._ending = self._ending or self._own_ending()
            of_feeds = () if self._journal.is_discarded else self._journal.problems
            for reason, detail in (*self.instance.observer.problems, *of_feeds):
                await self._publish(options, reason, detail)

    async def _fail(self, options: CrawlOptions, error: Exception) -> None:
        if self._local:  # The same command can be run again once the mistake is put right.
            self._ending = "left"
            self._commons.fail(error)
        else:
            self._ending, is_plain = "stopped", isinstance(error, LonglineError)
            detail = str(error) if is_plain else describe(error)
            log.error(
                "job_failed", crawl=self.key, why=detail, exc_info=None if is_plain else error
            )
            await self._publish(options, "job_error", detail)

    async def _publish(self, options: CrawlOptions, reason: str, detail: str) -> None:
        record_id = digest(to_json([self._seat.run, self._seat.number, ascii(detail)]), 16).hex()
        failure = records.failure(record_id, options.command, "", reason, detail, 0)
        self._commons.process.note_failure(failure)
        self.instance.unleased.counts["failed"] += 1
        try:
            if place := await self._commons.sink.send(records.failure_record(failure)):
                self.instance.unleased.places.append(("failed", as_bytes(place)))
        except Refused as refusal:
            log.error("failure_record_refused", record_id=record_id, why=str(refusal))

    def _own_ending(self) -> SeatEnding:
        """The spider or an extension has closed it. Under `longline crawl`, a later run goes on
        after an extension; and a worker that uses too much memory makes way for another."""
        is_too_large = self._crawler.stats.get_value("finish_reason") == "memusage_exceeded"
        if is_too_large or (self._local and not self.instance.observer.was_asked_to_close):
            self._commons.leaving.set()
            return "suspended"
        return "stopped"

    def report(self) -> SeatReport | None:
        """What is new since the last one."""
        if self._is_lost or not (self._has_started or self.task.done()):
            return None
        unleased, seat = self.instance.unleased, self._seat
        has_queued, unleased.has_queued = unleased.has_queued, False
        report = SeatReport(seat.run, seat.number, has_queued, fed=self._idle_fed)
        report.counts, report.overflow_offset = dict(unleased.counts), unleased.overflow_offset
        report.places, unleased.places = unleased.places, []
        report.progress = self._limits.progress()
        if self.task.done():
            report.ending, report.stats = self._ending, self._stats
        return report

    def update(self, seat: Seat) -> None:
        """Act on the job's state, as it was after the last report."""
        self._seat = seat
        if self._is_lost or (self._journal.is_discarded and not self._ending):
            self.lose()
        elif seat.close_reason:
            self._idle_fed = seat.fed
            self._close("done", CloseSpider(seat.close_reason))
        elif seat.is_idle and self._is_running and self._is_quiet:
            is_new = seat.fed != self._idle_fed
            if is_new or (not self._may_close and time.monotonic() > self._idle_at + _IDLE_EVERY):
                self._idle_fed, self._idle_at = seat.fed, time.monotonic()
                self._may_close = self._signal_idle()
            if self._may_close and self._is_quiet:
                self._close("done", self._may_close)

    @property
    def _is_running(self) -> bool:
        return self._has_started and self._crawler.engine.running and not self._ending

    @property
    def _is_quiet(self) -> bool:
        return not (self.instance.is_busy or self.instance.unleased.has_queued)

    def _signal_idle(self) -> CloseSpider | None:
        crawler, expected = self._crawler, (DontCloseSpider, CloseSpider)
        results = crawler.signals.send_catch_log(
            signals.spider_idle, spider=crawler.spider, dont_log=expected
        )
        raised = [result.value for _, result in results if isinstance(result, Failure)]
        if any(isinstance(error, DontCloseSpider) for error in raised):
            return None
        has_failed = self.instance.observer.has_start_failed
        usual = CloseSpider("start_error" if has_failed else "finished", error=has_failed)
        return next((error for error in raised if isinstance(error, CloseSpider)), usual)

    def hand_over(self) -> None:
        """For another worker to go on. Feeds that it could not rebuild are stored first.

        On a cluster, it does nothing while the job has requests that no other worker could run.
        """
        if self._is_running and (self._local or not self.instance.has_requests_in_memory):
            stores = self._seat.lacks_journal or self._local == "once"
            self._journal.is_discarded = not stores
            self._close("suspended" if stores else "left", CloseSpider("shutdown"))

    def lose(self) -> None:
        """Another worker may have the seat by now."""
        self._is_lost = self._journal.is_discarded = True
        self._close("left", CloseSpider("shutdown"))

    def _close(self, ending: SeatEnding, how: CloseSpider) -> None:
        if self._is_running:
            self._ending = ending
            closing = self._crawler.engine.close_spider_async(reason=how.reason, error=how.error)
            self._closing = asyncio.create_task(closing)
