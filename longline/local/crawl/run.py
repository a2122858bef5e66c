"""A crawl on one machine, from its start or resumption to its summary."""

import asyncio
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from pydantic_core import from_json, to_json
from redis.exceptions import RedisError

from longline.local.crawl import output, summary
from longline.local.crawl.plan import Plan, regular_files
from longline.local.crawl.seeds import LocalSeeds
from longline.local.crawl.state import Attempt
from longline.local.processes.group import ProcessGroup
from longline.local.servers.redis import RedisServer
from longline.terminal import note
from longline.transport.redis import RedisTransport
from longline_redis_monitor.service import monitor
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors, processes, reviews, runs
from longline_shared.protocol.commands import CrawlKey, default_crawl
from longline_shared.protocol.parsing import parse_for_intake
from longline_shared.service.logs import configure_logging
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings
from longline_shared.sinks import open_sink
from longline_shared.sinks.file import OUTPUT_FAILED
from longline_shared.status.snapshot import RunStatus, read_snapshot

INTERRUPTED = 130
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
        allow_output: Callable[[], None],
    ) -> None:
        """The workers write nothing until `allow_output` is called."""
        self._plan, self._directory, self._redis, self._workers = plan, directory, redis, workers
        self._start_workers, self._allow_output = start_workers, allow_output
        self._process = ServiceProcess("crawl", Settings.load(settings))
        configure_logging(self._process.settings)
        self._actions = load_actions(self._process.settings)
        plan.check(self._actions)
        parse = partial(parse_for_intake, actions=self._actions, settings=self._process.settings)
        self._seeds = seeds = LocalSeeds(plan, parse)
        fresh = Attempt.of(seeds.identity, plan.options, Path(plan.spider).name, plan.arguments)
        self._attempt = fresh.interrupted(directory) or fresh
        self._is_resumed = self._attempt is not fresh
        self._is_incremental = self._process.settings.dupefilter_timeout == 0 and bool(plan.state)
        self._keys: set[CrawlKey] = set()
        """Empty until the files are ready for output."""
        self._reason: str | None = None
        self._has_restarted = self._has_worker_left = False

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
            await run_together(
                self._crawl(), self._watch_workers(), self._show_progress(), stop.wait()
            )
            if stop.is_set():
                note("Stopping. Press Ctrl-C again to stop at once.")
                stop.clear()
            if not self._keys and self._has_worker_left:
                raise LonglineError("The spider closed before the crawl began.")
            if not self._keys:
                return INTERRUPTED
            await run_together(asyncio.to_thread(self._workers.stop), self._kill_on(stop))
            return await self._conclude(time.monotonic() - started)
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
        if plan.state is not None:
            await self._take_over_state()
            self._start_workers()
        # A mistake in a spider or a setting must stop the workers before a file is emptied.
        is_known = plan.is_built_in and plan.files == ["-"]
        ids = default_crawl(plan.spider if is_known else await self._spider_name())
        self._seeds.keep_those_of(ids["spiderid"])
        self._seeds.bad.report()
        for name in plan.files:
            output.prepare(name, keep=self._is_resumed or self._is_incremental)
        self._attempt.save(self._directory)
        self._keys = self._seeds.crawls(ids)
        self._allow_output()
        sink = await open_sink(self._process, "file")
        transport = RedisTransport(self._process, self._actions, _NO_LIMIT, sink)
        try:
            await transport.listen("crawl", _NO_LIMIT)
            options = ids | plan.options | {"dont_filter": self._is_incremental}
            # Before the monitor starts, which would retire a run that has lain idle for long.
            if await self._feed(transport, options):
                reviewing = monitor(self._process, sink, self._actions)
                await run_together(reviewing, self._wait_until_finished(transport))
        finally:
            await transport.close()

    async def _feed(self, transport: RedisTransport, fields: dict[str, Any]) -> bool:
        """False if the spider had closed the crawl before it was interrupted."""
        source = self._attempt.source
        has_begun = (await cursors.cursor_of(self._process.store, source)).position is not None
        if has_begun and any(status.run.state == "closed" for status in await self._statuses()):
            self._reason = "stopped"
            return False
        await transport.apply(source, self._seeds.commands(fields))
        if has_begun:
            # Empty commands, so that `finished` comes even if it came before the interruption.
            empty: dict[str, Any] = fields | {"urls": []}
            await transport.send([(k.appid, to_json(empty | k._asdict())) for k in self._keys])
        return True

    async def _wait_until_finished(self, transport: RedisTransport) -> None:
        events: dict[CrawlKey, dict[str, Any]] = {}
        while not self._reason:
            for reply in await self._process.persist(transport.receive):
                message = from_json(reply.value)
                if message["action"] == "rejected":
                    raise LonglineError(message["error"])
                key = CrawlKey(*map(message.get, CrawlKey._fields))
                if message["action"] == "finished" and key in self._keys:
                    events[key] = message
            # A saved state may still hold the `finished` of an earlier run or attempt.
            if len(events) == len(self._keys) and all(
                _is_ended_by(events[status.run.key], status) for status in await self._statuses()
            ):
                reasons = {event["reason"] for event in events.values()}
                self._reason = min(reasons - {"done"}, default="done")

    async def _statuses(self) -> list[RunStatus]:
        """The latest run of each of the crawls. It starts at its first seed."""
        statuses = (await read_snapshot(self._process.store)).statuses
        return [status for status in statuses if status.run.key in self._keys]

    async def _take_over_state(self) -> None:
        store = self._process.store
        await reviews.reclaim(store, all_dead=True, blame=False)
        await processes.forget_processes(store)
        if self._is_resumed:
            note("Resuming the interrupted crawl.")
            return
        for run, _, totals in (await read_snapshot(store)).statuses:
            # A cap that has been reached would admit nothing more.
            if self._is_incremental and run.state != "closed" and not run.full:
                self._attempt.before[run.id] = totals.model_dump(exclude={"statuses"})
            else:
                await runs.stop_run(store, run.id)

    async def _spider_name(self) -> str:
        while not (running := await processes.live_processes(self._process.store)):
            await asyncio.sleep(0.01)
        return str(running[0]["spider"])

    async def _totals(self) -> dict[str, int]:
        statuses = await self._statuses()
        before = [self._attempt.before.get(s.run.id, {}) for s in statuses]
        return {
            name: sum(getattr(s.totals, name) for s in statuses)
            - sum(earlier.get(name, 0) for earlier in before)
            for name in runs.Totals.model_fields.keys() - {"statuses"}
        }

    async def _show_progress(self) -> None:
        progress = summary.ProgressLine()
        try:
            while True:
                await asyncio.sleep(0.5)
                if self._keys and progress.is_shown(self._plan.output):
                    progress.show(await self._totals())
        finally:
            progress.clear()

    async def _conclude(self, seconds: float) -> int:
        plan, store, totals = self._plan, self._process.store, await self._totals()
        for path in regular_files(*plan.files):
            output.prepare(str(path), keep=True)
            if self._is_resumed or self._has_restarted:
                output.drop_repeats(path)
        if reason := self._reason:
            self._attempt.complete(self._directory)
            await cursors.forget_source(store, self._attempt.source)
        else:
            reason = "closed by the spider" if self._has_worker_left else "interrupted"
            if plan.state:
                reason += ". Run the same command to resume."
            elif not self._has_worker_left:
                reason += ". With --state it could resume."
        note(summary.describe(totals, seconds, reason, await processes.recent_failures(store)))
        if self._seeds.bad.causes:
            note(self._seeds.bad.summary)
        if not (self._reason or self._has_worker_left):
            return INTERRUPTED
        return 0 if totals["pages"] or totals["items"] else 1
