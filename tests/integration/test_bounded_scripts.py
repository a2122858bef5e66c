"""Work that is too much for one script is done in parts, and all of it is done."""

import asyncio
import json
import re

from longline import Client
from longline.local.servers.redis import RedisServer
from longline_shared.frontier import admission, backlog, reviews, runs
from longline_shared.frontier.entries import Entry
from longline_shared.frontier.leases import Outcome, acknowledge_arguments
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.frontier.store import HOME, shard_prefix
from tests.support.queued_run import WORKER, policy_of, queued, take
from tests.support.redis_cluster import ask


def paths(leases):
    return [Entry.decode(lease.data).payload[10:] for lease in leases]


def test_a_dead_workers_many_leases_all_come_back_in_their_order(redis_url):
    async def check():
        async with queued(redis_url, ["http://a.example"], 300) as (store, _):
            before = await take(store, 300)
            part = await store.run(HOME, "monitor/reclaim_leases", lease_timeout=1, dead=True)
            assert part["leases"] < 300
            assert await reviews.reclaim(store, all_dead=True) == {WORKER: 300 - part["leases"]}
            assert paths(await take(store, 300)) == paths(before)

    asyncio.run(check())


def test_a_worker_that_leaves_gives_back_all_of_many_leases(redis_url):
    async def check():
        async with queued(redis_url, ["http://a.example"], 300) as (store, _):
            assert len(await take(store, 300)) == 300
            client = ShardClient(store, HOME, WORKER, policy_of(store), None)
            client.leave()
            await client.run()
            assert await store.redis.zcard(store.home + "workers") == 0
            assert len(await take(store, 300)) == 300

    asyncio.run(check())


def test_leases_that_end_alike_are_each_counted_once(redis_url):
    async def check():
        async with queued(redis_url, ["http://a.example", "http://b.example"], 5) as (store, run):
            outcomes = [
                Outcome(token=lease.permit.token, seen="fetched", counts={"pages": 1, "items": 2})
                for lease in await take(store, 10)
            ]
            outcomes[3] = Outcome(token=outcomes[3]["token"], postponed=True)
            outcomes[6] |= {"seen": "failed", "counts": {"failed": 1}}
            for some in (outcomes[:2], outcomes, outcomes):
                ended = acknowledge_arguments(some)
                await store.run(HOME, "worker/acknowledge", worker=WORKER, **ended)
            ((shard,),) = await runs.read_run_shards(store, [run])
            assert (shard.pages, shard.items, shard.failed) == (8, 16, 1)
            assert (shard.ended, shard.queued) == (9, 1)

    asyncio.run(check())


def test_domains_with_many_lanes_are_all_read_and_all_purged(redis_url):
    origins = [f"http://h{host}.d{domain}.example" for domain in range(40) for host in range(60)]

    async def check():
        async with queued(redis_url, origins, 1) as (store, run):
            found = await backlog.read_backlog(store, run, 100, why=True)
            assert (found.domain_count, len({row.domain for row in found.largest})) == (40, 40)
            await runs.stop_run(store, run)
            while (await reviews.maintain(store, [reviews.Maintenance(run)]))[0][0].busy:
                pass
            assert await store.redis.keys(store.home + "lane*") == []

    asyncio.run(check())


def test_seeds_go_in_small_calls_while_redis_saves_and_each_once(tmp_path):
    urls = [f"http://a.example/{number}" for number in range(3_000)]
    command = {"appid": "app", "crawlid": "c", "urls": urls, "dont_filter": True}

    def calls_for_seeds():
        ask(server, "CONFIG", "RESETSTAT")
        assert list(client.send([json.dumps(command).encode()])) == []
        return int(re.search(r"cmdstat_rpush:calls=(\d+)", ask(server, "INFO", "commandstats"))[1])

    with (
        RedisServer(tmp_path, options=["--rdb-key-save-delay", "1000000"]) as server,
        Client(settings={"REDIS_URL": server.url, "KAFKA_HOSTS": ""}) as client,
    ):
        assert calls_for_seeds() == 4
        ask(server, "BGSAVE")
        assert calls_for_seeds() >= 3_000 / admission.FORKED_CALL_COST
        assert ask(server, "HGET", shard_prefix(HOME, 1) + "state", "pending") == "6000"
