"""A crawl on one machine, from its start or resumption to its summary."""

import asyncio
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import uvloop
from redis.exceptions import RedisError

from longline.local import checks
from longline.local.crawl import output, summary
from longline.local.crawl.plan import Plan
from longline.local.crawl.state import Attempt
from longline.local.feeding import Feeder, statuses_of
from longline.local.seeds import Key, LocalSeeds
from longline.local.servers.redis import RedisServer
from longline.local.supervisor import Supervisor
from longline.local.workers import Workers
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.frontier import cursors, processes, reviews, runs
from longline_shared.protocol.commands import default_crawl
from longline_shared.protocol.parsing import parse_for_intake
from longline_shared.service.logs import configure_logging
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings
from longline_shared.status.snapshot import RunStatus

INTERRUPTED = 130


def _sum(statuses: list[RunStatus]) -> dict[str, int]:
    return {n: sum(getattr(s.totals, n) for s in statuses) for n in runs.Totals.model_fields}


class LocalCrawl:
    def __init__(
        self,
        plan: Plan,
        settings: dict[str, str],
        directory: Path,
        redis: RedisServer,
        workers: Workers,
        allow_output: Callable[[], None],
    ) -> None:
        """The workers write nothing until `allow_output` is called."""
        self._plan, self._directory, self._redis, self._workers = plan, directory, redis, workers
        self._allow_output = allow_output
        self._process = ServiceProcess("crawl", Settings.load(settings))
        configure_logging(self._process.settings)
        self._actions = load_actions(self._process.settings)
        checks.check_options(plan, self._actions)
        checks.check_inputs_are_kept(plan)
        parse = partial(parse_for_intake, actions=self._actions, settings=self._process.settings)
        self._seeds = seeds = LocalSeeds(plan, parse)
        fresh = Attempt.of(seeds.identity, plan.options, Path(plan.spider).name, plan.arguments)
        self._attempt = fresh.interrupted(directory) or fresh
        self._is_resumed = self._attempt is not fresh
        self._is_incremental = self._process.settings.dupefilter_timeout == 0 and bool(plan.state)
        self._keys: set[Key] = set()
        """Empty until the files are ready for output."""
        self._reason: str | None = None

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
            supervisor = Supervisor(self._process.store, self._redis, self._workers)
            await run_together(self._crawl(), supervisor.run(), self._show_progress(), stop.wait())
            if stop.is_set():
                summary.say("Stopping. Press Ctrl-C again to stop at once.")
                stop.clear()
            if not self._keys and supervisor.has_worker_left:
                raise LonglineError("The spider closed before the crawl began.")
            if not self._keys:
                return INTERRUPTED
            await run_together(asyncio.to_thread(self._workers.stop), self._kill_on(stop))
            return await self._conclude(supervisor, time.monotonic() - started)
        finally:
            await self._process.close()

    async def _kill_on(self, stop: asyncio.Event) -> None:
        await stop.wait()
        for child in self._workers.children:
            child.send_signal(signal.SIGKILL)
        await asyncio.Future()

    async def _crawl(self) -> None:
        plan = self._plan
        if plan.state is not None:
            await self._take_over_state()
            self._workers.start()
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
        options = ids | plan.options | {"dont_filter": self._is_incremental}
        feeder = Feeder(self._process, self._actions, self._keys)
        self._reason = await feeder.run(self._attempt.source, options, self._seeds)

    async def _take_over_state(self) -> None:
        store = self._process.store
        await reviews.reclaim(store, all_dead=True, blame=False)
        await processes.forget_processes(store)
        if self._is_resumed:
            summary.say("Resuming the interrupted crawl.")
            return
        for crawl, _, totals in await statuses_of(store):
            # A cap that has been reached would admit nothing more.
            if self._is_incremental and crawl.state != "closed" and not crawl.full:
                self._attempt.before[crawl.id] = totals.model_dump()
            else:
                await runs.stop_run(store, crawl.id)

    async def _spider_name(self) -> str:
        while not (running := await processes.live_processes(self._process.store)):
            await asyncio.sleep(0.01)
        return str(running[0]["spider"])

    async def _totals(self) -> dict[str, int]:
        statuses = await statuses_of(self._process.store, self._keys)
        before = [self._attempt.before.get(s.run.id, {}) for s in statuses]
        return {
            name: total - sum(earlier.get(name, 0) for earlier in before)
            for name, total in _sum(statuses).items()
        }

    async def _show_progress(self) -> None:
        progress = summary.Progress()
        try:
            while True:
                await asyncio.sleep(0.5)
                if self._keys and progress.is_shown(self._plan.output):
                    progress.show(await self._totals())
        finally:
            progress.clear()

    async def _conclude(self, supervisor: Supervisor, seconds: float) -> int:
        plan, store, totals = self._plan, self._process.store, await self._totals()
        for path in output.regular_files(*plan.files):
            output.prepare(str(path), keep=True)
            if self._is_resumed or supervisor.has_restarted:
                output.drop_repeats(path)
        if reason := self._reason:
            self._attempt.complete(self._directory)
            await cursors.forget_source(store, self._attempt.source)
        else:
            reason = "closed by the spider" if supervisor.has_worker_left else "interrupted"
            if plan.state:
                reason += ". Run the same command to resume."
            elif not supervisor.has_worker_left:
                reason += ". With --state it could resume."
        summary.say(
            summary.describe(totals, seconds, reason, await processes.recent_failures(store))
        )
        if self._seeds.bad.causes:
            summary.say(self._seeds.bad.summary)
        if not (self._reason or supervisor.has_worker_left):
            return INTERRUPTED
        return 0 if totals["pages"] or totals["items"] else 1
