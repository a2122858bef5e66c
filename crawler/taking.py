"""Asking each shard for as much work as the worker can start. See `exchange.Taker`."""

import asyncio
import math
from collections.abc import Mapping

from scrapy import Request
from scrapy.crawler import Crawler

from crawler.capacity import Capacity
from crawler.dispatch import Dispatcher
from crawler.gate import policy_of
from crawler.uplink import Uplink
from shared.frontier.entries import spider_key
from shared.frontier.exchange import Exchange
from shared.frontier.leases import Lease


class Taking:
    """Fills in the uplink's exchanges."""

    def __init__(
        self,
        crawler: Crawler,
        uplink: Uplink,
        capacity: Capacity,
        dispatcher: Dispatcher,
        on_network: Mapping[Request, float],
    ) -> None:
        self._engine, self._uplink, self._store = crawler.engine, uplink, uplink.store
        self._capacity, self._dispatcher, self._on_network = capacity, dispatcher, on_network
        self._shards_down: set[int] = set()
        self.name = f"{spider_key(uplink.spider)} {uplink.node.id}"
        """What the frontier knows the worker by."""
        self._policy = policy_of(uplink.settings, crawler.settings, uplink.spider)
        for shard in self._store.shards:
            uplink.exchanges.append(Exchange(self._store, shard, self.name, self._policy, self))
        capacity.on_room = self.wake

    async def run(self) -> None:
        """Returns after `leave`, once every shard has been told."""
        await asyncio.gather(*(exchange.run() for exchange in self._uplink.exchanges))

    def leave(self) -> None:
        for exchange in self._uplink.exchanges:
            exchange.leave()

    def wake(self) -> None:
        for exchange in self._uplink.exchanges:
            exchange.wake()

    def wake_shard(self, prefix: bytes) -> None:
        self._uplink.exchanges[self._store.prefixes.index(prefix.decode())].wake()

    def reserve(self) -> int:
        if not self._engine.running or self._engine.paused or self._dispatcher.is_isolating:
            return self._capacity.reserve(0)
        room = self._capacity.room(self._on_network.values(), self._uplink.sink.pending_bytes)
        self._policy["crowded"] = self._capacity.is_crowded
        # No shard gets all of the room, or it could keep the others waiting.
        return self._capacity.reserve(math.ceil(room / math.sqrt(len(self._store.shards))))

    def receive(self, leases: list[Lease], reserved: int) -> None:
        self._capacity.reserved -= reserved
        self._dispatcher.accept(leases)

    def connected(self, shard: int, error: Exception | None) -> None:
        if error:
            self._shards_down.add(shard)
            self._uplink.forget_confirmed()  # Redis may come back without its last writes.
        else:
            self._shards_down.discard(shard)
        if error or not self._shards_down:
            self._uplink.node.wait_for("Redis", error)
