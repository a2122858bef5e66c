"""Drives Longline's frontier through the steps of `frontier.py`, as a worker does."""

import asyncio
import zlib
from collections import deque
from collections.abc import Coroutine
from typing import Any

import orjson
import uvloop
from scrapy import Request

from benchmarks.peers.channel import Channel
from longline_crawler.worker.capacity import MAX_TAKE
from longline_shared.frontier import admission, cursors
from longline_shared.frontier.admission import AdmitBatch
from longline_shared.frontier.entries import AdmitResult, Entry, Kind, Profile, id_of, split_payload
from longline_shared.frontier.leases import Lease, Outcome
from longline_shared.frontier.policy import Policy
from longline_shared.frontier.questions import Questions
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.frontier.store import HOME, Store
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings
from longline_shared.urls import domain_of, fingerprint, resolve

_IDS: dict[str, Any] = {"appid": "benchmark", "crawlid": "crawl", "spiderid": "link"}
_LINKS_PER_PAGE = 100
_PAGES_AT_ONCE = 64
_NO_RULES = {"copy": {"body": zlib.compress(b""), "stamp": b""}}


class InstantWorker:
    """A worker whose fetches take no time. The Redis must have one shard."""

    def __init__(self, store: Store, profile: Profile) -> None:
        self._store, self._profile = store, profile
        limits = Policy.of(store.settings, profile.spider, robots=True)
        self.shard_client = ShardClient(store, HOME, f"{profile.spider} benchmark", limits, self)
        self.taken: list[str] = []
        self._wanted = 0
        self._has_all = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    async def admit(self, urls: list[str]) -> int:
        """Queue `urls` as the links of pages, and return how many were new."""
        results: deque[asyncio.Future[list[bytes]]] = deque()
        admitted = 0
        for start in range(0, len(urls), _LINKS_PER_PAGE):
            batch = AdmitBatch()
            for url in map(resolve, urls[start : start + _LINKS_PER_PAGE]):
                batch.add(self._profile, url.origin, fingerprint(url) + url.path.encode())
            results.append(self.shard_client.admit(batch))
            is_last = start + _LINKS_PER_PAGE >= len(urls)
            while len(results) > (0 if is_last else _PAGES_AT_ONCE):
                admitted += b"".join(await results.popleft()).count(AdmitResult.ADMITTED)
        return admitted

    async def take(self, count: int) -> int:
        """Lease, release and acknowledge `count` requests. Return how many Redis still holds."""
        async with self._tasks:
            self._wanted = count
            self.shard_client.wake()
            await self._has_all.wait()
        # Calls go out in order, so the acknowledgements are in once this is answered.
        await Questions(self.shard_client).read_robots("", b"")
        return await admission.pending(self._store)

    # The shard client's side. See `LeaseReceiver`.

    is_crowded = False

    def runs_behind(self) -> list[str]:
        return []

    def reserve(self, shard: int) -> int:
        return min(MAX_TAKE, self._wanted - len(self.taken))

    def receive(self, leases: list[Lease], reserved: int) -> None:
        for lease in leases:
            token = lease.permit.token
            if lease.permit.fetch_robots:
                self._tasks.create_task(
                    Questions(self.shard_client).store_robots(token, **_NO_RULES)
                )
                continue
            entry = Entry.decode(lease.data)
            id_of(lease.run, entry.kind, entry.seed_time, entry.payload)
            url, _ = split_payload(lease.origin, entry.kind, entry.payload)
            self.taken.append(Request(url, meta={"verbatim_url": True}).url)
            self.shard_client.release(lease.permit, None)
            self.shard_client.acknowledge(Outcome(token=token, seen="fetched", counts={"pages": 1}))
        if leases and len(self.taken) >= self._wanted:
            self._has_all.set()

    def connected(self, shard: int, error: Exception | None) -> None:
        if error:
            raise error


async def _open_run(store: Store) -> Profile:
    cursor, wanted = cursors.Cursor("benchmark", None), cursors.Opening(**_IDS)
    now, (run,) = await cursors.open_runs(store, cursor, [wanted])
    await cursors.finish_seeding(store, cursor, 1, [cursors.Seeded(run.id, run.version)])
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
    await run_together(worker.shard_client.run(), _steps(channel, worker))


if __name__ == "__main__":
    uvloop.run(main())
