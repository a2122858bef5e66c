"""Scrapy's named download slots: a delay across all workers, and a concurrency in each."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable
from functools import partial

from scrapy.settings import BaseSettings

from longline_crawler.download.permits import Permits
from longline_crawler.failures import Postponed
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier.entries import spider_key
from longline_shared.frontier.leases import Permit
from longline_shared.frontier.questions import Questions


class Slots:
    """For requests with meta `download_slot`. Their domain's limits hold as well."""

    def __init__(self, context: WorkerContext, scrapy: BaseSettings, permits: Permits) -> None:
        self._context, self._permits = context, permits
        self._given, self._delay = (
            scrapy.getdict("DOWNLOAD_SLOTS"),
            scrapy.getfloat("DOWNLOAD_DELAY"),
        )
        self._lines: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._places = {
            name: asyncio.Semaphore(own["concurrency"])
            for name, own in self._given.items()
            if own.get("concurrency")
        }

    async def take_place(
        self, name: str, state: LeaseState | None, until: contextlib.AsyncExitStack
    ) -> None:
        if places := self._places.get(name):
            if state and places.locked():
                self._permits.refund_unused(state)
            await until.enter_async_context(places)

    async def enter(
        self, name: str, leased: LeaseState | None, get_permit: Callable[[], Awaitable[Permit]]
    ) -> Permit:
        """A permit, at the slot's turn. No permit is held while it waits for that."""
        context, key = self._context, f"{spider_key(self._context.spider)}:{name}"
        delay = self._given.get(name, {}).get("delay", self._delay)
        client = context.shard_clients[context.store.shard_of(key)]
        ask = partial(Questions(client).wait_for_slot, key, delay)
        line = self._lines.setdefault(name, asyncio.Lock())
        if leased and line.locked():
            self._permits.refund_unused(leased)
        async with line if delay else contextlib.nullcontext():
            while not (leased and context.is_closing()):
                if not delay:
                    return await get_permit()
                if context.is_leaving():
                    raise self._permits.give_up()
                if wait := await ask(is_taken=False):
                    if leased:
                        self._permits.refund_unused(leased)
                    await asyncio.sleep(min(wait, 1))
                    continue
                permit = await get_permit()
                if not await ask(is_taken=True):
                    return permit
                self._permits.refund(permit)
        raise Postponed
