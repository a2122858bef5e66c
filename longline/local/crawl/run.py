"""A crawl on one machine, from its start or resumption until its workers have stopped."""

import asyncio
import signal
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from pydantic_core import from_json, to_json
from redis.exceptions import RedisError

from longline.local.crawl import summary, tally
from longline.local.crawl.conclusion import Conclusion, CrawlEnd
from longline.local.crawl.conversion import INTERRUPTED
from longline.local.crawl.output import Output
from longline.local.crawl.passes import CrawlPass, RetryPass, SeedPass
from longline.local.crawl.plan import Plan
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.tracked.corpus_copy import CorpusCopy
from longline.local.crawl.tracked.delivery import ChangeDelivery, ChangeFile
from longline.local.crawl.tracked.passes import TrackedPass, TrackedRetry
from longline.local.processes.group import ProcessGroup
from longline.local.servers.redis import RedisServer
from longline.terminal import note
from longline.transport.redis import RedisTransport
from longline.writers import KINDS
from longline_redis_monitor.service import monitor
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors, processes, reviews
from longline_shared.protocol.commands import CrawlKey
from longline_shared.protocol.parsing import parse_for_intake
from longline_shared.service.logs import configure_logging
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings
from longline_shared.sinks import open_sink
from longline_shared.sinks.file import OUTPUT_FAILED
from longline_shared.status.snapshot import RunStatus

_MAX_IDLE_DEATHS = 3
_NO_LIMIT = 1e9
"""Seconds. The Redis is this process's own, and waits for it however long it is suspended."""


def _is_ended_by(event: dict[str, Any], status: RunStatus) -> bool:
    is_own = round(event["started_at"] * 1000) == status.run.opened
    return is_own and status.state not in ("running", "paused")


class LocalCrawl:
    """Is the intake and the Redis monitor of one `longline crawl`, and watches its workers."""

    def __init__(
        self,
        plan: Plan,
        settings: dict[str, str],
        directory: Path,
        redis: RedisServer,
        workers: ProcessGroup,
        start_workers: Callable[[], None],
        output: Output,
    ) -> None:
        self._plan, self._output, self._redis, self._workers = plan, output, redis, workers
        self._start_workers = start_workers
        self._process = ServiceProcess("crawl", Settings.load(settings))
        configure_logging(self._process.settings)
        self._actions = load_actions(self._process.settings)
        plan.check(self._actions)
        parse = partial(parse_for_intake, actions=self._actions, settings=self._process.settings)
        self._seeds = LocalSeeds(plan, parse)
        self._delivery: ChangeDelivery | None = None
        if plan.is_tracked:
            kind = CorpusCopy if KINDS[plan.kind].needs == "markdown" else ChangeFile
            self._delivery = kind(plan, directory)
        self._pass = self._new_pass(directory)
        self._conclusion = Conclusion(plan, self._pass, self._seeds, output, self._delivery)
        self._reason: str | None = None
        self._has_begun = self._has_restarted = self._has_worker_left = False

    def _new_pass(self, directory: Path) -> CrawlPass:
        plan, parts = self._plan, (self._plan, directory, self._seeds, self._output)
        if self._delivery and plan.is_retry:
            return TrackedRetry(*parts, self._delivery)
        if self._delivery:
            return TrackedPass(*parts, self._delivery, self._send)
        is_incremental = self._process.settings.dupefilter_timeout == 0 and bool(plan.state)
        return (RetryPass if plan.is_retry else SeedPass)(*parts, is_incremental)

    async def _send(self, commands: Sequence[tuple[str, bytes]]) -> None:
        transport = RedisTransport(self._process, self._actions, _NO_LIMIT)
        try:
            await transport.send(commands)
        finally:
            await transport.close()

    def run(self) -> int:
        try:
            return uvloop.run(self._main())
        except RedisError as error:
            raise LonglineError(f"Redis has failed ({error}). See {self._redis.log}.") from None

    async def _main(self) -> int:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await self._process.start()
        try:
            started = time.monotonic()
            if self._plan.state is not None:
                if not await self._take_over_state():
                    return 0
                if not self._plan.starts_early:
                    self._start_workers()
            await run_together(self._crawl(), self._watch_workers(), self._follow(), stop.wait())
            if stop.is_set():
                note("Stopping. Press Ctrl-C again to stop at once.")
                stop.clear()
            if not self._has_begun and self._has_worker_left:
                raise LonglineError("The spider closed before the crawl began.")
            if not self._has_begun:
                return INTERRUPTED
            await run_together(asyncio.to_thread(self._workers.stop), self._kill_on(stop))
            stop.clear()  # What was fetched is still written, unless Ctrl-C comes once more.
            end = CrawlEnd(self._reason, self._has_worker_left, self._has_restarted)
            return await self._conclusion.draw(
                self._process.store, end, time.monotonic() - started, stop
            )
        finally:
            await self._process.close()

    async def _kill_on(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self._workers.send_signal(signal.SIGKILL)
        await asyncio.Future()

    async def _watch_workers(self) -> None:
        """Start them all again when one dies. Returns once one has closed by itself."""
        idle_deaths = 0
        while (status := self._workers.tend()) != 0:
            if self._redis.poll() is not None:
                raise LonglineError(f"Redis has stopped. Its log is {self._redis.log}.")
            if status is not None:
                # A request that is to blame gets set aside in the end. Any other cause would stay.
                idle_deaths = 0 if await self._reclaim_after(status) else idle_deaths + 1
                if idle_deaths == _MAX_IDLE_DEATHS:
                    raise LonglineError(
                        f"Signal {-status} has killed a worker {idle_deaths} times before it took "
                        "a request. Check the spider's imports, and the machine's memory."
                    )
                note(f"A worker ended with status {status}. Starting again where it was.")
                self._has_restarted = True
                self._start_workers()
            await asyncio.sleep(0.1)
        self._has_worker_left = True

    async def _reclaim_after(self, status: int) -> bool:
        """Kill the workers, and return whether they held any request."""
        self._workers.kill()
        is_blamed = status != OUTPUT_FAILED
        leases = await reviews.reclaim(self._process.store, all_dead=True, blame=is_blamed)
        if not is_blamed or (status > 0 and not any(leases.values())):
            raise SystemExit(1)  # The worker has said why.
        return any(leases.values())

    async def _crawl(self) -> None:
        plan = self._plan
        # A mistake in a spider or a setting must stop the workers before a file is emptied.
        is_known = plan.is_built_in and plan.files == ["-"]
        self._pass.begin(plan.spider if is_known else await self._spider_name())
        self._has_begun = True
        self._output.begin()
        sink = await open_sink(self._process, "file")
        transport = RedisTransport(self._process, self._actions, _NO_LIMIT, sink)
        try:
            await transport.listen("crawl", _NO_LIMIT)
            # Before the monitor starts, which would retire a run that has lain idle for long.
            if keys := await self._feed(transport):
                if self._delivery and not self._plan.is_retry:
                    for notice in summary.notices(s.run.differs for s in await self._statuses()):
                        note(notice)
                reviewing = monitor(self._process, sink, self._actions)
                await run_together(reviewing, self._wait_until_finished(transport, keys))
        finally:
            await transport.close()

    async def _feed(self, transport: RedisTransport) -> set[CrawlKey]:
        """Returns the crawls to wait for: none if they had ended before an interruption."""
        store, source, keys = self._process.store, self._pass.source, self._pass.fed
        is_resumed = (await cursors.cursor_of(store, source)).position is not None
        if is_resumed:
            closed = tally.closed_since(self._pass.before, await tally.read_statuses(store, keys))
            keys = keys - {run.key for run in closed}
            if owing := {run.key for run in closed if run.job and run.job.owes_feeds}:
                return owing
            is_stopped = any(run.reason != "done" for run in closed)
            if is_stopped or not keys:
                self._reason = "stopped" if is_stopped else "done"
                return set()
        await transport.apply(source, self._pass.commands())
        if is_resumed:
            # Empty commands, so that `finished` comes even if it came before the interruption.
            empty: dict[str, Any] = self._pass.fields | {"urls": [], "args": None}
            # Always one source: a run waits for any other that was killed in mid-command.
            await cursors.forget_source(store, again := f"{source} resumed")
            await transport.apply(again, [to_json(empty | key._asdict()) for key in keys])
            await cursors.forget_source(store, again)
        return keys

    async def _wait_until_finished(self, transport: RedisTransport, keys: set[CrawlKey]) -> None:
        events: dict[CrawlKey, dict[str, Any]] = {}
        while not self._reason:
            for reply in await self._process.persist(transport.receive):
                message = from_json(reply.value)
                if message["action"] == "rejected":
                    raise LonglineError(message["error"])
                key = CrawlKey(*map(message.get, CrawlKey._fields))
                if message["action"] == "finished" and key in keys:
                    events[key] = message
            # A saved state may still hold the `finished` of an earlier run or attempt.
            if len(events) == len(keys) and all(
                _is_ended_by(events[status.run.key], status)
                for status in await tally.read_statuses(self._process.store, keys)
            ):
                reasons = {event["reason"] for event in events.values()}
                self._reason = min(reasons - {"done"}, default="done")

    async def _take_over_state(self) -> bool:
        store = self._process.store
        if not self._plan.starts_early:
            await reviews.reclaim(store, all_dead=True, blame=False)
            await processes.forget_processes(store)
        return await self._pass.take_over(store)

    async def _spider_name(self) -> str:
        while not (running := await processes.live_processes(self._process.store)):
            await asyncio.sleep(0.01)
        return str(next(iter(running[0]["spiders"])))

    async def _statuses(self) -> list[RunStatus]:
        return await tally.read_statuses(self._process.store, self._pass.keys)

    async def _follow(self) -> None:
        """Show the progress, and replace an earlier result as soon as there is a good page."""
        progress, took = summary.ProgressLine(self._plan.output), 0.0

        async def look() -> None:
            statuses = await self._statuses()
            if self._output.is_holding and self._conclusion.is_good(statuses, is_over=False):
                self._output.release()
            progress.show(
                tally.counts_since(self._pass.before, statuses),
                sum(status.pending + status.totals.in_flight for status in statuses),
                *await tally.awaited_sites(self._process.store, statuses),
            )

        try:
            while True:
                await asyncio.sleep(min(max(0.5, 10 * took), 10))  # There may be many crawls.
                if self._has_begun:
                    started = time.monotonic()
                    await self._process.persist(look)
                    took = time.monotonic() - started
        finally:
            progress.clear()
