"""An intake and a Redis monitor's parts in the test's own event loop, on a real Redis."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

from longline_redis_monitor.reviewer import Reviewer
from longline_shared.actions.plugins import load_actions
from longline_shared.frontier import cursors, runs
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings


class Bench:
    """It is its intake's sink, and keeps what that sends in `replies`."""

    def __init__(self, process):
        self.process, self.store, self.replies = process, process.store, []
        self._intake = Intake(process, self, load_actions(process.settings))
        self._reviewer = Reviewer(process)

    def send(self, record):
        self.replies.append(json.loads(record.value))
        return asyncio.sleep(0)

    async def apply(self, *commands, source="test"):
        """Apply them as one batch, from where the source's cursor is."""
        cursor = await cursors.cursor_of(self.store, source)
        ids = {"appid": "app", "crawlid": "c"}
        encoded = [json.dumps(ids | command).encode() for command in commands]
        await self._intake.apply(cursor, enumerate(encoded, cursor.position or 0))

    async def runs(self):
        return (await runs.read_runs(self.store, await runs.find_runs(self.store))).runs

    async def review_until(self, condition):
        async with asyncio.timeout(30):
            while not await condition():
                await self._reviewer.review_due()

    async def finish(self):
        """Review until every run has finished, which one with no seeds soon does."""

        async def have_finished():
            return all(run.finished_at > run.fed_at for run in await self.runs())

        await self.review_until(have_finished)


@asynccontextmanager
async def bench(redis_url, role="kafka-monitor", **settings):
    """Redis is emptied first."""
    process = ServiceProcess(role, Settings(redis_url=redis_url, finish_grace=0.01, **settings))
    await process.start()
    try:
        await process.store.redis.flushall()
        yield Bench(process)
    finally:
        await process.close()


@asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


async def until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {condition}"
        await asyncio.sleep(0.01)
    return value
