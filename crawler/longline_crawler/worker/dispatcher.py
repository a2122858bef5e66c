"""Turning the leases that a worker is granted into running tasks."""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from functools import partial
from typing import Any

import structlog
from pydantic_core import to_json
from scrapy import Request

from longline_crawler.download.permits import Permits
from longline_crawler.failures import describe
from longline_crawler.internals import Engine
from longline_crawler.requests.codec import RequestCodec
from longline_crawler.requests.options import options_from
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import Work, current_work
from longline_crawler.worker.runner import Runner
from longline_shared.frontier import runs
from longline_shared.frontier.entries import Entry, Kind
from longline_shared.frontier.leases import Lease
from longline_shared.urls import FINGERPRINT_SIZE, digest

log = structlog.get_logger(__name__)

SUSPECT_STRIKES = 2
"""A request that was held by this many workers as they died runs alone. See recover.lua."""
MAX_STRIKES = 4
MAX_START_STRIKES = 20
"""A start() may be endless, so it cannot run alone, and is present at other requests' crashes."""


class Dispatcher:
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
        self._ready: deque[Work] = deque()
        self._starting: Work | None = None
        self._suspects: deque[Work] = deque()
        self._trial: Work | None = None
        self.last_lease = 0.0
        self.tasks: dict[asyncio.Task[Any], Work | None] = {}
        self.crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Fails if a task does: its lease would otherwise be held for ever."""

    @property
    def is_isolating(self) -> bool:
        return bool(self._suspects or self._trial)

    def accept(self, leases: list[Lease]) -> None:
        if leases:
            self.last_lease = time.monotonic()
        for lease in leases:
            self._capacity.held += 1
            try:
                options = options_from(lease.options, lease.lineage)
                work = Work(self._context, lease, Entry.decode(lease.data), options)
            except (ValueError, TypeError) as error:
                self.spawn(self._run_unreadable(lease, error))
            else:
                self._route(work)
        if self._ready:
            self._engine.wake()
        self._try_next_suspect()

    def _route(self, work: Work) -> None:
        strikes, is_start = work.entry.strikes, work.entry.kind is Kind.START
        if work.lease.permit.fetch_robots:
            self.spawn(self._fetch_robots(work))
        elif strikes >= (MAX_START_STRIKES if is_start else MAX_STRIKES):
            work.problem = ("worker_crash", f"{strikes} workers died or froze while running it")
            self.spawn(self._runner.run(work), work)
        elif strikes >= SUSPECT_STRIKES and is_start:
            self.spawn_unleased(self._begin_trial(work))
        elif strikes >= SUSPECT_STRIKES:
            self._permits.refund_unused(work)
            self._suspects.append(work)
        else:
            self._prepare(work)

    def _prepare(self, work: Work) -> None:
        if work.entry.kind is not Kind.START:
            try:
                work.request = self._codec.rebuild(work)
            except Exception as error:
                work.problem = ("unreadable", f"the request cannot be rebuilt: {describe(error)}")
        if work.request:
            self._capacity.downloading += 1
            self._ready.append(work)
        else:
            self.spawn(self._runner.run(work), work)

    def next_request(self) -> Request | None:
        self._starting = self._ready.popleft() if self._ready else None
        return self._starting.request if self._starting else None

    def start(self, request: Request) -> None:
        """The engine's answer to `next_request`."""
        assert self._starting and self._starting.request is request
        self.spawn(self._runner.run(self._starting), self._starting)
        self._starting = None

    def spawn(self, coroutine: Coroutine[Any, Any, Any], work: Work | None = None) -> None:
        """Run something that counts as one held lease."""
        task = asyncio.create_task(coroutine)
        self.tasks[task] = work
        task.add_done_callback(self._ended)

    def spawn_unleased(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        """Run something else that the worker must finish before it leaves."""
        self._capacity.held += 1
        self.spawn(coroutine)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if self.tasks.pop(task) is self._trial:
            self._trial = None
        if not task.cancelled() and (error := task.exception()) and not self.crash.done():
            self.crash.set_exception(error)
        self._capacity.end_lease()
        self._try_next_suspect()

    def _try_next_suspect(self) -> None:
        if not self._suspects or self._trial or self._ready or self._capacity.reserved:
            return
        if all(work and work.entry.kind is Kind.START for work in self.tasks.values()):
            self._trial = self._suspects.popleft()
            self.spawn_unleased(self._begin_trial(self._trial))

    async def _begin_trial(self, work: Work) -> None:
        permit = work.lease.permit
        await self._context.shard_clients[permit.shard].strike(permit.token, work.entry.strikes)
        log.warning("running_suspect", url=work.url, strikes=work.entry.strikes)
        work.note_progress()
        self._prepare(work)
        self._engine.wake()

    async def _fetch_robots(self, work: Work) -> None:
        current_work.set(work)
        self._capacity.downloading += 1
        try:
            like = self._codec.rebuild(work) if work.packed else None
        except Exception:  # The request will say why, when its own turn comes.
            like = None
        try:
            await self._permits.robots.fetch(work.lease.origin, work.lease.permit, like)
        finally:
            self._capacity.end_download()

    async def _run_unreadable(self, lease: Lease, error: Exception) -> None:
        """Report the entry under the ids of its run, since it can give none itself."""
        read = partial(runs.read_runs, self._context.store, [lease.run])
        found = (await self._context.process.persist(read)).runs
        fields = {"appid", "crawlid", "spiderid"}
        ids = found[0].model_dump(include=fields) if found else dict.fromkeys(fields, "unknown")
        entry = Entry(Kind.LINK, False, 0, b"", 0, 0, digest(lease.data, FINGERPRINT_SIZE))
        work = Work(self._context, lease, entry, options_from(to_json(ids)))
        if lease.permit.fetch_robots:
            return await self._fetch_robots(work)
        work.problem = ("unreadable", f"the queue entry cannot be read: {describe(error)}")
        return await self._runner.run(work)
