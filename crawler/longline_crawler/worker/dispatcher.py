"""Turning the leases that a worker is given into running tasks."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Coroutine
from functools import partial
from typing import Any

import structlog
from pydantic_core import to_json
from scrapy import Request

from longline_crawler.download.permits import Permits
from longline_crawler.failures import Panic, Unserialisable, describe
from longline_crawler.internals import Engine
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.options import options_from
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_crawler.worker.quarantine import Quarantine, standing, strikes_after
from longline_crawler.worker.runner import Runner
from longline_shared.frontier import runs
from longline_shared.frontier.entries import Entry, Kind
from longline_shared.frontier.leases import Lease
from longline_shared.frontier.questions import Questions
from longline_shared.protocol.commands import CrawlKey
from longline_shared.urls import FINGERPRINT_SIZE, digest

log = structlog.get_logger(__name__)

_TIME_TO_END = 5


class Dispatcher:
    """Owns an instance's tasks: one for each lease, and a few that have none."""

    def __init__(
        self,
        context: WorkerContext,
        engine: Engine,
        permits: Permits,
        runner: Runner,
        codec: RequestCodec,
        capacity: Capacity,
    ) -> None:
        self._context, self._engine, self._permits = context, engine, permits
        self._runner, self._codec, self._capacity = runner, codec, capacity
        self._ready: deque[LeaseState] = deque()
        self._starting: LeaseState | None = None
        self._quarantine = Quarantine()
        self._cancelled_at: dict[asyncio.Task[Any], float] = {}
        self.last_lease = 0.0
        self.tasks: dict[asyncio.Task[Any], LeaseState | None] = {}
        self.crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Fails if a task does: its lease would otherwise be held for ever."""

    @property
    def is_isolating(self) -> bool:
        return self._quarantine.needs_empty_worker

    def end_hung(self) -> str | None:
        """Cancel the requests that hang. Returns the URL of one that will not end, or
        that the engine does not start."""
        now = time.monotonic()
        hung = {task: state for task, state in self.tasks.items() if state and state.is_hung()}
        self._cancelled_at = {task: self._cancelled_at.get(task, now) for task in hung}
        for task, state in hung.items():
            task.cancel()
            if now > self._cancelled_at[task] + _TIME_TO_END:
                return state.url or "start()"
        is_left = self._ready and self._ready[0].is_hung()
        return self._ready[0].url if is_left and self._engine.should_start() else None

    def hand_back(self) -> None:
        """End the leases that are still in Scrapy. They go back as the instance leaves."""
        for task, state in self.tasks.items():
            if state and not state.is_over:
                state.writes.abandon()
                task.cancel()

    async def drained(self) -> None:
        while self.tasks:
            await asyncio.wait(self.tasks)

    def accept(self, leases: list[Lease]) -> None:
        if leases:
            self.last_lease = time.monotonic()
        for lease in leases:
            self._capacity.held += 1
            try:
                options = options_from(lease.options, lease.lineage)
                state = LeaseState(self._context, lease, Entry.decode(lease.data), options)
            except (ValueError, TypeError) as error:
                self.spawn(self._run_unreadable(lease, error))
            else:
                self._route(state)
        if self._ready:
            self._engine.wake()
        self._try_next_suspect()

    def _route(self, state: LeaseState) -> None:
        strikes, status = state.entry.strikes, standing(state.entry)
        if state.lease.permit.fetch_robots:
            self.spawn(self._fetch_robots(state))
        elif status == "condemned":
            state.ending.fail("worker_crash", "workers kept dying or freezing while they ran it")
            self.spawn(self._runner.run(state), state)
        elif (job := self._context.job) and state.options.command.args != job.options.command.args:
            state.ending.fail("job_error", "its crawl's job is running with other `args`")
            self.spawn(self._runner.run(state), state)
        elif status == "suspect" and state.is_start:
            self.spawn_unleased(self._begin_trial(state, strikes + 1))
        elif status == "suspect":
            self._permits.refund_unused(state)
            self._quarantine.add(state)
        else:
            self._prepare(state)

    def _prepare(self, state: LeaseState) -> None:
        if not state.is_start:
            try:
                state.rebuild_request(self._codec)
            except Unserialisable as error:
                state.ending.fail("unserialisable", str(error))
            except BaseException as error:
                state.ending.fail("unreadable", f"the request cannot be rebuilt: {describe(error)}")
        if state.request:
            self._capacity.downloading += 1
            self._ready.append(state)
        else:
            self.spawn(self._runner.run(state), state)

    def next_request(self) -> Request | None:
        self._starting = self._ready.popleft() if self._ready else None
        return self._starting.request if self._starting else None

    def start(self, request: Request) -> None:
        """The engine's answer to `next_request`."""
        assert self._starting and self._starting.request is request
        self.spawn(self._runner.run(self._starting), self._starting)
        self._starting = None

    def spawn(self, coroutine: Coroutine[Any, Any, Any], state: LeaseState | None = None) -> None:
        """Run something that counts as one held lease."""
        task = asyncio.create_task(coroutine)
        self.tasks[task] = state
        task.add_done_callback(self._ended)

    def spawn_unleased(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        """Run something else that the worker must finish before it leaves."""
        self._capacity.held += 1
        self.spawn(coroutine)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if state := self.tasks.pop(task):
            state.share.release()
            self._quarantine.note_ended(state)
        if not task.cancelled() and (error := task.exception()) and not self.crash.done():
            self.crash.set_exception(
                error if isinstance(error, Exception) else Panic(describe(error))
            )
        self._capacity.end_lease()
        self._try_next_suspect()

    def _try_next_suspect(self) -> None:
        if not self._quarantine.awaits_trial or (self.is_isolating and not self._is_empty()):
            return
        group = self._quarantine.begin_trial()
        log.warning("running_suspects", count=len(group), first=group[0].url)
        for state in group:
            strikes = strikes_after(state.entry.strikes, len(group))
            self.spawn_unleased(self._begin_trial(state, strikes))

    def _is_empty(self) -> bool:
        has_only_starts = all(state and state.is_start for state in self.tasks.values())
        return has_only_starts and not (self._ready or self._capacity.reserved)

    async def _begin_trial(self, state: LeaseState, strikes: int) -> None:
        permit = state.lease.permit
        await Questions(self._context.shard_clients[permit.shard]).strike(permit.token, strikes)
        state.progress.note()
        self._prepare(state)
        self._engine.wake()

    async def _fetch_robots(self, state: LeaseState) -> None:
        current_lease.set(state)
        self._capacity.downloading += 1
        with contextlib.suppress(Exception):  # The request will say why, when its own turn comes.
            if state.packed:
                state.rebuild_request(self._codec)
        try:
            await self._permits.robots.fetch(state.lease.origin, state.lease.permit, state.request)
        finally:
            self._capacity.end_download()

    async def _run_unreadable(self, lease: Lease, error: Exception) -> None:
        """Report the entry under the ids of its run, since it can give none itself."""
        read = partial(runs.read_runs, self._context.store, [lease.run])
        found = (await self._context.process.persist(read)).runs
        ids = (found[0].key if found else CrawlKey("unknown", "unknown", "unknown"))._asdict()
        entry = Entry(Kind.LINK, False, 0, b"", 0, 0, digest(lease.data, FINGERPRINT_SIZE))
        state = LeaseState(self._context, lease, entry, options_from(to_json(ids)))
        if lease.permit.fetch_robots:
            return await self._fetch_robots(state)
        state.ending.fail("unreadable", f"the queue entry cannot be read: {describe(error)}")
        await self._runner.run(state)
        return state.share.release()
