"""Drives Longline's frontier through the steps of `frontier.py`, with a worker's own exchange."""

import asyncio
import zlib
from collections import deque
from collections.abc import Coroutine
from typing import Any

import orjson
import uvloop
from scrapy import Request

from benchmarks.peers.channel import Channel
from crawler.capacity import MAX_TAKE
from shared.frontier import admission, crawls
from shared.frontier.admission import ADMITTED, Batch
from shared.frontier.entries import Entry, Kind, Profile, id_of, split_item
from shared.frontier.exchange import Exchange
from shared.frontier.leases import FETCHED, Lease, Outcome
from shared.frontier.policy import policy
from shared.frontier.store import HOME, Store
from shared.node import run_together
from shared.settings import Settings
from shared.urls import domain_of, fingerprint, resolve

_IDS: dict[str, Any] = {"appid": "benchmark", "crawlid": "crawl", "spiderid": "link"}
_LINKS_PER_PAGE = 100
_PAGES_AT_ONCE = 64
_NO_RULES = {"body": zlib.compress(b""), "stamp": b"", "delay": 0, "ttl": 3_600_000}


class InstantWorker:
    """A worker whose fetches take no time. The Redis must have one shard."""

    def __init__(self, store: Store, profile: Profile) -> None:
        self._store, self._profile = store, profile
        limits = policy(store.settings, profile.spider, robots=True)
        self.exchange = Exchange(store, HOME, f"{profile.spider} benchmark", limits, self)
        self.taken: list[str] = []
        self._wanted = 0
        self._has_all = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    async def admit(self, urls: list[str]) -> int:
        """Queue `urls` as the links of pages, and return how many were new."""
        verdicts: deque[asyncio.Future[list[bytes]]] = deque()
        admitted = 0
        for start in range(0, len(urls), _LINKS_PER_PAGE):
            batch = Batch()
            for url in map(resolve, urls[start : start + _LINKS_PER_PAGE]):
                batch.add(self._profile, url.origin, fingerprint(url) + url.path.encode())
            verdicts.append(self.exchange.admit(batch))
            is_last = start + _LINKS_PER_PAGE >= len(urls)
            while len(verdicts) > (0 if is_last else _PAGES_AT_ONCE):
                admitted += b"".join(await verdicts.popleft()).count(ADMITTED)
        return admitted

    async def take(self, count: int) -> int:
        """Lease, release and acknowledge `count` requests. Return how many Redis still holds."""
        async with self._tasks:
            self._wanted = count
            self.exchange.wake()
            await self._has_all.wait()
        # Calls go out in order, so the acknowledgements are in once this is answered.
        await self.exchange.read_robots("")
        return await admission.pending(self._store)

    # The exchange's side. See `exchange.Taker`.

    def reserve(self) -> int:
        return min(MAX_TAKE, self._wanted - len(self.taken))

    def receive(self, leases: list[Lease], reserved: int) -> None:
        for lease in leases:
            token = lease.permit.token
            if lease.permit.fetch_robots:
                self._tasks.create_task(self.exchange.store_robots(token, **_NO_RULES))
                continue
            entry = Entry.decode(lease.data)
            id_of(lease.run, entry.kind, entry.seed_time, entry.item)
            url, _ = split_item(lease.origin, entry.kind, entry.item)
            self.taken.append(Request(url, meta={"verbatim_url": True}).url)
            self.exchange.release(lease.permit, None)
            self.exchange.acknowledge(Outcome(token, 1, FETCHED))
        if leases and len(self.taken) >= self._wanted:
            self._has_all.set()

    def connected(self, shard: int, error: Exception | None) -> None:
        if error:
            raise error


async def _open_run(store: Store) -> Profile:
    cursor, wanted = crawls.Cursor("benchmark", None), crawls.Wanted(**_IDS)
    now, (run,) = await crawls.open_runs(store, cursor, [wanted])
    await crawls.record_fed(store, cursor, 1, [crawls.Fed(run.id, run.version)])
    timeout = store.settings.dupefilter_timeout
    return Profile(run.id, run.spiderid, 1, orjson.dumps(_IDS), now, Kind.LINK, timeout, depth=1)


async def _steps(channel: Channel, worker: InstantWorker) -> None:
    def tell(message: object) -> Coroutine[Any, Any, None]:
        return asyncio.to_thread(channel.tell, message)

    await tell("ready")
    await tell(admitted := await worker.admit(channel.job["urls"]))
    await tell(await worker.take(admitted))
    await tell([worker.taken, await worker.admit(channel.job["repeats"])])


async def main() -> None:
    channel = Channel()
    settings = Settings.parse({"REDIS_URL": channel.job["redis_url"], "QUEUE_WINDOW": 0})
    store = await Store.open(settings)
    domain_of("https://example.com")  # Loads the public suffix list, which is part of start-up.
    worker = InstantWorker(store, await _open_run(store))
    await run_together(worker.exchange.run(), _steps(channel, worker))


if __name__ == "__main__":
    uvloop.run(main())
