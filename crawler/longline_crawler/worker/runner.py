"""Running one lease through Scrapy, from its request to its acknowledgement."""

import asyncio
from functools import partial

import structlog
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import CloseSpider
from scrapy.http import Response

from longline_crawler.download.judge import Judge
from longline_crawler.download.permits import Permits
from longline_crawler.failures import Declined, Postponed, as_exception, describe, explain
from longline_crawler.internals import Engine
from longline_crawler.requests import detours
from longline_crawler.requests.children import Children
from longline_crawler.requests.own_meta import drop_own_meta
from longline_crawler.tracking.recall import Recall
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.frontier import runs
from longline_shared.frontier.leases import Outcome
from longline_shared.service.tasks import run_together

log = structlog.get_logger(__name__)


def _cause_of(state: LeaseState, error: BaseException) -> tuple[str, str]:
    """For what has ended the lease's task. Raises it again if the worker is ending that."""
    if isinstance(error, asyncio.CancelledError) and state.is_hung():
        seconds = state.context.settings.callback_timeout
        return "callback_timeout", f"no progress for {seconds:g} s (CALLBACK_TIMEOUT)"
    error = as_exception(error)
    log.error("request_failed", url=state.url, exc_info=error)
    return "download_error" if state.ending.status is None else "callback_error", describe(error)


class Runner:
    """Takes each lease through the downloader, the spider and the pipelines."""

    def __init__(
        self,
        crawler: Crawler,
        engine: Engine,
        permits: Permits,
        judge: Judge,
        capacity: Capacity,
        children: Children,
    ) -> None:
        self._judge, self._children = judge, children
        self._crawler, self._engine, self._permits, self._capacity = (
            crawler,
            engine,
            permits,
            capacity,
        )

    async def run(self, state: LeaseState) -> None:
        current_lease.set(state)
        try:
            if state.request:
                await self._process(state, state.request)
            elif not state.ending.failure and not await self._run_start(state):
                return  # The lease goes back as the worker leaves.
        except Postponed as postponed:
            outcome = Outcome(token=state.lease.permit.token, postponed=True)
            if postponed.doubts:
                outcome["doubts"] = postponed.doubts
            state.context.shard_clients[state.lease.permit.shard].acknowledge(outcome)
            return
        except BaseException as error:
            state.ending.fail(*_cause_of(state, error))
        finally:
            self._permits.refund_unused(state)
            if state.request:
                self._engine.done(state.request)
        await self._finish(state)

    async def _run_start(self, state: LeaseState) -> bool:
        """A `start()` may be endless, so it is cut short when its crawl takes no more requests.

        Returns False if the worker is closing, and another must run it.
        """
        if state.options.command.track:
            return await Recall(state, self._children).run()
        context, read = (
            state.context,
            partial(runs.read_runs, state.context.store, [state.lease.run]),
        )

        async def watch_crawl() -> None:
            while True:
                await asyncio.sleep(1)
                found = (await context.process.persist(read)).runs
                if not found or found[0].state == "closed" or found[0].full:
                    return

        await run_together(self._engine.run_start(), watch_crawl())
        return self._crawler.engine.running

    async def _process(self, state: LeaseState, request: Request) -> None:
        try:
            result = await self._engine.download(request)
            result = state.continue_with(result) if isinstance(result, Request) else result
        except Postponed as postponed:
            if postponed.doubts or not detours.detour_of(request):
                raise
            result = state.start_over(request, has_recovered=postponed.has_recovered)
        finally:
            self._capacity.end_download()
        self._permits.refund_unused(state)
        if isinstance(result, Request):
            if state.check and state.check.move:
                await self._engine.scrape(state.check.move, request)
                if not state.entry.tracked:  # The run has followed the redirect already.
                    return
            self._crawler.engine.crawl(result)
            if not state.ending.successor:
                state.ending.fail(
                    "out_of_scope", f"it leads to {result.url}, which was filtered out"
                )
                await self._doubt_refusal(state, result)
            return
        drop_own_meta(request)
        if isinstance(result, Response):
            state.ending.answer(result.status)
            await state.make_room_for(result)
        elif isinstance(result.value, CloseSpider):
            state.ending.fail("stopped", f"a middleware closed the spider ({result.value.reason})")
        await self._engine.scrape(result, request)

    async def _doubt_refusal(self, state: LeaseState, redirect: Request) -> None:
        cause = state.ending.failure
        if cause and cause.reason == "out_of_scope" and detours.detour_of(redirect):
            try:
                await self._judge.doubt_redirect(state)
            except Declined as error:
                state.ending.fail_instead(*explain(error))

    async def _finish(self, state: LeaseState) -> None:
        """Acknowledge last: only once the children are in Redis and the records in the sink."""
        context, outcome = state.context, await state.finish()
        if state.ending.stops_crawl:
            await context.process.persist(lambda: runs.stop_run(context.store, state.lease.run))
        shard_client = context.shard_clients[state.lease.permit.shard]
        if outcome is None:
            return shard_client.give_up(state.lease.permit.token)
        for counter in ("pages", "items"):
            context.process.totals[counter, context.spider] += outcome["counts"].get(counter, 0)
        return shard_client.acknowledge(outcome)
