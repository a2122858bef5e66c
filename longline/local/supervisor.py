"""Keeping a local crawl's workers running."""

import asyncio

from longline.local.crawl import summary
from longline.local.servers.redis import RedisServer
from longline.local.workers import Workers
from longline_shared.errors import LonglineError
from longline_shared.frontier import reviews
from longline_shared.frontier.store import Store
from longline_shared.sinks.file import OUTPUT_FAILED

_MAX_IDLE_DEATHS = 3


class Supervisor:
    def __init__(self, store: Store, redis: RedisServer, workers: Workers) -> None:
        self._store, self._redis, self._workers = store, redis, workers
        self._idle_deaths = 0
        self.has_restarted = self.has_worker_left = False

    async def run(self) -> None:
        """Restart workers that die. Returns once one has closed by itself."""
        while (status := self._workers.exit_status()) != 0:
            if self._redis.poll() is not None:
                raise LonglineError(f"Redis has stopped. Its log is {self._redis.log}.")
            if status is not None:
                await self._restart(status)
            await asyncio.sleep(0.1)
        self.has_worker_left = True

    async def _restart(self, status: int) -> None:
        self._workers.kill()
        is_blamed = status != OUTPUT_FAILED
        held = any((await reviews.reclaim(self._store, all_dead=True, blame=is_blamed)).values())
        if not is_blamed or (status > 0 and not held):
            raise SystemExit(1)  # The worker has said why.
        # A request that is to blame gets set aside in the end. Any other cause would stay.
        self._idle_deaths = 0 if held else self._idle_deaths + 1
        if self._idle_deaths == _MAX_IDLE_DEATHS:
            raise LonglineError(
                f"Signal {-status} has killed a worker {_MAX_IDLE_DEATHS} times before it took "
                "a request. Check the spider's imports, and the machine's memory."
            )
        summary.say(f"A worker ended with status {status}. Starting again where it was.")
        self.has_restarted = True
        self._workers.start()
