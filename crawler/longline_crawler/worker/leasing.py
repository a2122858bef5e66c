"""Asking each shard for as much work as an instance can start."""

import asyncio
import math
import secrets
from collections.abc import Mapping

from scrapy import Request
from scrapy.crawler import Crawler

from longline_crawler.download.permits import Permits, policy_of
from longline_crawler.worker.capacity import Capacity
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.dispatcher import Dispatcher
from longline_shared.frontier.entries import spider_key
from longline_shared.frontier.leases import Lease
from longline_shared.frontier.shard_client import ShardClient


class LeaseClient:
    """Makes and runs an instance's shard clients, and is their `LeaseReceiver`."""

    def __init__(
        self,
        crawler: Crawler,
        context: WorkerContext,
        capacity: Capacity,
        dispatcher: Dispatcher,
        on_network: Mapping[Request, float],
        permits: Permits,
    ) -> None:
        self._engine, self._context, self._store = crawler.engine, context, context.store
        self._capacity, self._dispatcher, self._on_network = capacity, dispatcher, on_network
        self._shards_down: set[int] = set()
        self._refused: dict[int, None] = {}
        """The shards that last found no room, the longest waiting first."""
        self._permits = permits
        self.name = f"{spider_key(context.queue)} {secrets.token_hex(6)}"
        """What the frontier knows the instance by."""
        policy = policy_of(context.settings, crawler.settings, context.spider)
        for shard in self._store.shards:
            context.shard_clients.append(ShardClient(self._store, shard, self.name, policy, self))
        capacity.on_room = self._wake_the_refused

    async def run(self) -> None:
        """Returns after `leave`, once every shard has been told."""
        await asyncio.gather(*(shard_client.run() for shard_client in self._context.shard_clients))

    def leave(self) -> None:
        for shard_client in self._context.shard_clients:
            shard_client.leave()

    def wake(self) -> None:
        for shard_client in self._context.shard_clients:
            shard_client.wake()

    def wake_shard(self, prefix: bytes) -> None:
        self._context.shard_clients[self._store.prefixes.index(prefix.decode())].wake()

    @property
    def is_crowded(self) -> bool:
        return self._capacity.is_crowded

    def runs_behind(self) -> set[str]:
        return self._capacity.runs_behind().union(self._permits.runs_behind())

    def reserve(self, shard: int) -> int:
        is_halted = not self._engine.running or self._engine.paused or self._dispatcher.is_isolating
        room = 0 if is_halted else self._capacity.room(self._on_network.values())
        if room:
            self._refused.pop(shard, None)
        else:
            self._refused[shard] = None
        # No shard gets all of the room, or it could keep the others waiting.
        return self._capacity.reserve(math.ceil(room / math.sqrt(len(self._store.shards))))

    def _wake_the_refused(self) -> None:
        """In their order, or shards that have nothing could always take a small room first."""
        for shard in self._refused:
            self._context.shard_clients[shard].wake()

    def receive(self, leases: list[Lease], reserved: int) -> None:
        self._capacity.end_reservation(reserved)
        self._dispatcher.accept(leases)

    def connected(self, shard: int, error: Exception | None) -> None:
        if error:
            self._shards_down.add(shard)
            self._context.seen.clear()  # Redis may come back without its last writes.
        else:
            self._shards_down.discard(shard)
        if error or not self._shards_down:
            self._context.process.wait_for("Redis", error)
