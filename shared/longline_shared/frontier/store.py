"""The connection to Redis, its shards and its scripts.

A domain hashes to a shard. Each key of a shard starts with `longline:{TAG}:`, so a script can reach
all of them on a Redis Cluster. Records are MessagePack. Times are milliseconds on Redis's clock.

A *run* is one opening of a crawl, and has a random id. A *track* is `run spider priority`. A *lane*
is `track rank domain origin`. A *budget* is `domain`, or `domain/host` for a host with a rule.
A job's requests have `spider@run` as their spider.

On every shard:

    state                 hash    turn counter, entries pending, last sweep of leases and shortage
    run:RUN               record  the run's state as last copied, and this shard's counters
    due                   zset    runs by the time of their next review
    overdue               zset    runs that wait for it, by turn; `:apps` has each app's last turn
    lane:LANE             list    entries
    lanes:TRACK:BUDGET    zset    the track's lanes under a budget, by rank and then by turn
    claims:SPIDER:BUDGET  zset    the tracks with work for a budget, by priority and then by turn
    ready:TRACK           zset    the budgets on which the track has first claim, by due time
    tracks:SPIDER         zset    tracks by their earliest due time
    turns:SPIDER          zset    the tracks that are due, by priority and then by turn
    parked:RUN            set     claims set aside while the run is paused or at a page cap
    delayed:RUN           zset    entries waiting for a retry
    alarms                zset    runs with delayed entries; origins with lanes to wake
    domains:RUN           zset    domains by the number of entries queued
    site:RUN:DOMAIN       hash    the domain's lanes, each with its budget
    seen:RUN:N            hash    one bucket of fingerprints
    options:RUN           hash    each distinct set of options, as JSON
    holds:RUN             hash    how many entries refer to each set, and to each second of arrival
    ages:RUN              zset    those seconds, in order
    caps:RUN              hash    quota spent and pages made, by domain
    cookies:RUN           hash    cookie jars, by domain and name
    budget:BUDGET         record  due time, back-off and fetches under way; expires
    origin:ORIGIN         record  its robots.txt, witness and trouble; expires
    robots:STAMP          string  one robots.txt, compressed, for all origins that have it; expires
    cached                zset    those two kinds of key, by expiry; expires
    waiters:ORIGIN        zset    lanes waiting for its robots.txt, its Crawl-delay or a probe
    awaited:RUN           zset    the origins in trouble that the run waits for, by deadline
    shelf:RUN:KIND        hash    requests for `retry`, `revisit`, `recall`, `move`; with `:options`
    results:RUN:STREAM    list    where its results are in Kafka; expires once the run has ended
    result_sizes          zset    the live runs that have many of those, by their bytes
    retry_shelves         zset    runs by the size of their `retry` shelf
    memory:ID             record  the size of a tracked crawl's memory
    memory:ID:N           string  one bucket of the URLs that it knows
    doors:RUN             hash    by domain, the URLs that have yet to give their cookie
    owners:ID             hash    where that memory's seeds have landed: see Landing in memory.py
    egress:SPIDER         zset    live egress names, each with its own `ready`, `tracks` and `turns`
    workers               zset    workers by the time their heartbeat runs out
    hungry:SPIDER         zset    workers with room for more, by load
    leases:WORKER         hash    entries that the worker holds, by token
    slots:WORKER          hash    its permits, by token
    slot:SPIDER:NAME      string  a named download slot that has had its turn; expires
    rules                 hash    rate rules and bans
    marks                 hash    cursors: how far each source of commands has been applied,
                                  and as `log SOURCE` its epoch, losses and latest timestamp

Only on the first shard, the *home* shard:

    format                string  the format version and the number of shards
    crawl:RUN             record  the run's ids, state, deadline and caps
    index                 zset    `appid crawlid spiderid run`, in lexical order
    archive, archived     zset    the same for runs that have ended; and their ids by time
    superseded            zset    archived runs of a series that have a successor, by time
    series                zset    `appid crawlid spiderid ` of tracked or scheduled crawls: a NAME
    series:NAME           record  such a crawl's latest number, schedule and memory
    history:NAME          zset    its runs by number
    commands:ID           hash    a schedule's commands by index, and each index by its seeds
    schedules             zset    names, by when their next turn is to be claimed
    ended_schedules       set     the ids of schedules whose cursors are to be deleted
    forgotten             set     the ids of memories that are to be deleted
    seeds:RUN             hash    a tracked run's seeds, each with its options
    job:RUN               string  the options of the command that began the run's job
    command:RUN           string  the run's first command, masked and cut short for display
    webhooks:RUN          list    the URLs that are told each time the run finishes
    deliveries            hash    the messages that webhooks have yet to accept, by id
    deliveries:STAGE:APP  zset    an app's, by when each is due its `first` try or another (`again`)
    deliveries:STAGE      zset    the apps that have some, by turn
    refused:SOURCE        hash    how far a crawl's commands have been refused; expires
    vacancies:SPIDER      zset    runs whose job has a seat with no worker, by since when
    spread:SPIDER         zset    runs whose job any worker may join
    seats:WORKER          hash    the seats that it holds
    job_loads:SPIDER      zset    workers with room for a job, by how many they run; expires
    journal:RUN:SEAT      list    what the seat's instance has given to its feeds
    jobs                  stream  work for the Redis monitor
    nodes, counters       hash    live processes, and bucketed counts
    failures              list    the latest failure records
    trusted               set     hosts that `longline crawl` was given as seeds
    reply:UUID            hash    replies waiting for a REST poll, by app; expires
    reply-log             stream  replies that a client without Kafka has yet to read; expires
    listeners             hash    those clients, each with its place in the log; expires

Outside the shards, `longline:replies` lists the latest replies of a cluster without Kafka, and
`start_urls.py` describes the keys that hold seeds on their way in.

Invariants, which hold between any two scripts:

1. Each request that a run shard counts as admitted and not as ended is in exactly one place: a
   lane, `delayed`, or one worker's leases. `admitted` and `ended` only grow.
2. A lane with entries is in `site`, and either in its budget's rotation (`lanes`) or among its
   origin's `waiters`.
3. A rotation with lanes has a claim, which is in `claims` or `parked`.
4. Every first claim is scheduled (in `ready`, with its track in `tracks` or `turns`), or is blocked
   by something that will schedule it: a permit that is out, or a rule, whose change is announced.
   Nothing announces a change of a worker's settings, so they may delay a claim but never block it.
5. Whatever is set aside has something to bring it back: a review for `parked`, and an alarm or a
   permit that is out for `delayed` and `waiters`.
6. Every lease and permit belongs to a member of `workers`, and comes back when that one's
   heartbeat runs out.
7. A run with an open job is not finished, and each seat of it is held by a member of `workers`, or
   has its run in `vacancies`.
8. A set of options stays for as long as an entry refers to it.
9. A request fails without a fetch only on a recent failure that began after its own deadline.
10. A memory has every URL that a page links to, if a 304 for that page would be believed. It has
    each page as it was last published, or is marked as pending.
"""

import asyncio
import itertools
import zlib
from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from typing import Any, Self

import msgpack
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from longline_shared.frontier import formats
from longline_shared.frontier.redis import connection, requirements
from longline_shared.frontier.redis.script_connection import Script, ScriptConnection
from longline_shared.frontier.scripts import script
from longline_shared.settings import Settings

HOME = 0
CLUSTER_SHARDS = 16

Call = tuple[str, dict[str, Any]]
"""A script's name and its arguments."""


@cache
def shard_prefix(shard: int, shards: int) -> str:
    """Tags are chosen so that the shards lie evenly over the cluster's slots."""
    first = shard * REDIS_CLUSTER_HASH_SLOTS // shards
    tag = next(n for n in itertools.count() if first <= key_slot(b"%d" % n) < first + 64)
    return f"longline:{{{tag}}}:"


def pack(value: Any) -> bytes:
    """Redis's Lua knows one string type, so bytes and text are packed alike."""
    packed: bytes = msgpack.packb(value, use_bin_type=False)
    return packed


def unpack(data: bytes, *, binary: bool = False) -> Any:
    return msgpack.unpackb(data, raw=binary)


class Store:
    """A checked connection. Any method may raise one of `connection.OUTAGES`."""

    def __init__(
        self, redis: Any, settings: Settings, shards: int, *, scripts_see_memory: bool
    ) -> None:
        self._scripts_see_memory = scripts_see_memory
        self.redis = redis
        self.settings = settings
        self.prefixes = [shard_prefix(shard, shards) for shard in range(shards)]
        self.shards = range(shards)
        self.home = self.prefixes[HOME]
        self.room = {"high_water": settings.redis_high_water, "shards": shards}
        """The argument of the scripts that make room."""
        find, timeout = partial(connection.to_master, redis), settings.redis_socket_timeout
        self._connections = [ScriptConnection(prefix, find, timeout) for prefix in self.prefixes]
        self._worker_connections = [
            ScriptConnection(prefix, find, timeout) for prefix in self.prefixes
        ]

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Connect, and refuse a server that could lose or misread Longline's data."""
        redis, info = await connection.connect(settings)
        store = None
        try:
            requirements.check_server(info, settings)
            default = CLUSTER_SHARDS if info.get("cluster_enabled") else 1
            home = shard_prefix(HOME, 1)
            sees_memory = await requirements.scripts_see_memory(redis, home, info)
            version, shards = await formats.read_format(redis, home, settings.redis_shards, default)
            store = cls(redis, settings, shards, scripts_see_memory=sees_memory)
            if version < formats.FORMAT:
                await formats.migrate(redis, store.prefixes, store.run)
        except BaseException:
            await (store.close() if store else connection.close(redis))
            raise
        return store

    async def close(self) -> None:
        for each in self._connections + self._worker_connections:
            await each.close()
        await connection.close(self.redis)

    @property
    def outages(self) -> int:
        """Grows whenever a script of any caller meets an outage, after which writes may be gone."""
        return sum(each.outages for each in self._connections + self._worker_connections)

    def worker_outages(self, shard: int) -> int:
        """Those that any caller of `run_all` has met."""
        return self._worker_connections[shard].outages

    def shard_of(self, domain: str) -> int:
        return zlib.crc32(domain.encode()) % len(self.prefixes)

    async def run(self, shard: int, name: str, /, **args: Any) -> Any:
        """Run one script, whose result holds no binary strings."""
        return unpack(await self._reply(shard, name, args))

    async def run_binary(self, shard: int, name: str, /, **args: Any) -> Any:
        """Run one script, whose strings come back as bytes."""
        return unpack(await self._reply(shard, name, args), binary=True)

    async def _reply(self, shard: int, name: str, args: dict[str, Any]) -> bytes:
        return (await self._connections[shard].run(await self._packed(shard, [(name, args)])))[0]

    async def _packed(self, shard: int, calls: Sequence[Call]) -> list[tuple[Script, bytes]]:
        if not self._scripts_see_memory and any("room" in args for _, args in calls):
            info = await connection.memory_info(self.redis, self.prefixes[shard])
            memory = {name: info.get(name) for name in requirements.MEMORY_FIELDS}
            calls = [(name, args | {"memory": memory}) for name, args in calls]
        return [(script(name), pack(args)) for name, args in calls]

    async def run_all(self, shard: int, calls: Sequence[Call], *, binary: bool) -> list[Any]:
        """Run scripts in order, in one round trip. Strings come back as bytes if `binary`.

        This has a connection of its own, so a worker's shard client hears of every
        restart and failover, whoever else has heard of it first.
        """
        replies = await self._worker_connections[shard].run(await self._packed(shard, calls))
        return [unpack(reply, binary=binary) for reply in replies]

    async def on_every_shard(self, call: Callable[[int], Awaitable[Any]]) -> list[Any]:
        return await asyncio.gather(*map(call, self.shards))
