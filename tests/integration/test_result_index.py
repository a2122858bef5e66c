"""The index of a run's results, on a real Redis."""

import asyncio
import itertools

from longline_shared.frontier import reviews
from longline_shared.frontier.leases import Outcome, acknowledge_arguments
from longline_shared.frontier.reviews import Maintenance
from longline_shared.frontier.store import HOME, pack, unpack
from longline_shared.protocol.places import as_bytes, locate, place_of
from longline_shared.status.result_index import WindowQuery, read_window
from tests.support.queued_run import WORKER, queued, take

ORIGIN, HOUR = ["http://a.example"], 3_600_000
FAR = 60_000_000_000


async def acknowledge(store, lease, offsets):
    places = [("crawled", as_bytes(place_of(5, offset, b"key"))) for offset in offsets]
    counts = {"items": len(places)}
    outcome = Outcome(token=lease.permit.token, seen="fetched", counts=counts, places=places)
    await store.run(HOME, "worker/acknowledge", worker=WORKER, **acknowledge_arguments([outcome]))


async def listed(store):
    """The offsets in the index, and how many it has dropped."""
    query, offsets, dropped = WindowQuery(appid="app", crawlid="crawl"), [], 0
    while True:
        window = await read_window(store, query)
        offsets += [locate(place)[1] for place in window.places]
        query.starts, dropped = window.stops, dropped + window.dropped
        if not window.has_more:
            return offsets, dropped


def test_only_the_try_that_counts_is_listed_and_only_once(redis_url):
    async def check():
        async with queued(redis_url, ORIGIN, 1) as (store, _):
            (first,) = await take(store, 1)
            await reviews.reclaim(store, all_dead=True)
            (second,) = await take(store, 1)

            for lease, offsets in ((first, [1, 2]), (second, [3, 4]), (second, [3, 4])):
                await acknowledge(store, lease, offsets)

            assert await listed(store) == ([3, 4], 0)

    asyncio.run(check())


def test_a_place_takes_ten_bytes_at_most_even_far_into_a_topic(redis_url):
    async def check():
        async with queued(redis_url, ORIGIN, 1) as (store, run):
            await acknowledge(store, *await take(store, 1), range(FAR, FAR + 30_000))

            key = f"{store.home}results:{run}:crawled"
            assert await store.redis.memory_usage(key, samples=0) <= 10 * 30_000
            assert await listed(store) == (list(range(FAR, FAR + 30_000)), 0)

    asyncio.run(check())


def test_a_run_that_goes_on_drops_its_places_after_the_retention_and_counts_them(redis_url):
    async def check():
        async with queued(redis_url, ORIGIN, 3) as (store, run):
            leases, key, offsets = await take(store, 2), f"{store.home}run:{run}", itertools.count()
            for lease in leases:
                await acknowledge(store, lease, itertools.islice(offsets, 5))
                await reviews.maintain(store, [Maintenance(run)])
            assert await listed(store) == (list(range(10)), 0)

            shard = unpack(await store.redis.get(key))
            shard["list_mark"]["time"] -= store.settings.crawl_retention * 1000 + 1
            await store.redis.set(key, pack(shard))
            await reviews.maintain(store, [Maintenance(run)])

            assert await listed(store) == (list(range(5, 10)), 5)

    asyncio.run(check())


def test_a_large_index_gives_way_in_a_full_redis(redis_url):
    async def check():
        async with queued(redis_url, ORIGIN, 2) as (store, run):
            await acknowledge(store, *await take(store, 1), range(20_000))
            await reviews.maintain(store, [Maintenance(run)])

            store.room["high_water"] = 100_000
            await reviews.tidy(store)

            assert await listed(store) == (list(range(10_000, 20_000)), 10_000)

    asyncio.run(check())


def test_an_index_lasts_as_long_as_its_crawl_is_known_and_an_hour_for_its_readers(redis_url):
    async def check():
        async with queued(redis_url, ORIGIN, 1) as (store, run):
            await acknowledge(store, *await take(store, 1), [1])
            key = f"{store.home}results:{run}:crawled"

            await reviews.maintain(store, [Maintenance(run, forget=True, is_archived=True)])
            assert await store.redis.pttl(key) > store.settings.crawl_retention * 1000 - HOUR
            await reviews.maintain(store, [Maintenance(run, forget=True)])
            assert HOUR / 2 < await store.redis.pttl(key) <= HOUR

    asyncio.run(check())
