"""Requests and records that no lease led to, such as those made in a signal handler.

They belong to the instance's job. A resident instance's join its spider's default crawl.
"""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import Any

from pydantic_core import to_json
from scrapy import Request

from longline_crawler.requests.children import Children
from longline_crawler.requests.options import options_from
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Cursor, Opening, Seeded
from longline_shared.frontier.entries import NO_ORIGIN, Entry, Kind
from longline_shared.frontier.leases import Lease, Permit, Places
from longline_shared.protocol.commands import default_crawl

Spawn = Callable[[Coroutine[Any, Any, Any]], None]


class Unleased:
    """Gathers them until the loop's next turn, or until the instance has connected."""

    def __init__(self) -> None:
        self._requests: list[Request] = []
        self._spawn: Spawn | None = None
        self.counts: Counter[str] = Counter()
        self.places: Places = []
        """Of a job's results. The job takes them."""
        self.overflow_offset = 0
        self.has_queued = False
        """A job's frontier has got a new request from here. The job resets it."""

    def connect(self, context: WorkerContext, children: Children, spawn: Spawn) -> None:
        self._context, self._children, self._spawn = context, children, spawn
        if self._requests:
            spawn(self._admit())

    def add_request(self, request: Request) -> None:
        self._requests.append(request)
        if self._spawn and len(self._requests) == 1:
            self._spawn(self._admit())

    def state_for_records(self) -> LeaseState:
        assert self._spawn
        state = self._state()
        self._spawn(self._settle(state))
        return state

    def _state(self, run: str = "", seed_time: float = 0) -> LeaseState:
        """Stands for a `start()` that nobody leased. Nothing replays it, so its id is random."""
        if job := self._context.job:
            run, seed_time, options = job.seat.run, job.seat.opened, job.options
        else:
            options = options_from(to_json(default_crawl(self._context.spider)))
        lease = Lease(Permit(b"", 0), run, options.command.priority, 0, NO_ORIGIN, b"", b"")
        entry = Entry(Kind.START, False, 0, b"", seed_time, 0, secrets.token_bytes(18))
        return LeaseState(self._context, lease, entry, options)

    async def _settle(self, state: LeaseState) -> None:
        events, job = self._context.events, self._context.job
        before = events and events.enqueued
        await state.settle()
        self.counts.update(state.writes.counts)
        self.overflow_offset = max(self.overflow_offset, state.writes.overflow_offset)
        self.has_queued |= bool(events and events.enqueued != before)
        if job:
            self.places += state.writes.places
            job.on_news()

    async def _admit(self) -> None:
        await asyncio.sleep(0)
        if self._context.job:
            return await self._admit_under(self._state())
        store, persist = self._context.store, self._context.process.persist
        cursor = Cursor(f"unleased {secrets.token_hex(6)}", None)
        wanted = [Opening(**default_crawl(self._context.spider))]
        now, (run,) = await persist(lambda: cursors.open_runs(store, cursor, wanted))
        await self._admit_under(self._state(run.id, now))
        with contextlib.suppress(cursors.StaleCursor):  # The reply to an earlier try was lost.
            await persist(
                lambda: cursors.finish_seeding(store, cursor, 1, [Seeded(run.id, run.version)])
            )
        return await persist(lambda: cursors.forget_source(store, cursor.source))

    async def _admit_under(self, state: LeaseState) -> None:
        taken, self._requests = self._requests, []
        for request in taken:
            is_queued = self._children.add_request(state, request, continues=False)
            if not is_queued and self._context.events:
                self._context.events.note_dropped(request)
        await self._settle(state)
