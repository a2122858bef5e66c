"""`info` and `stats` fit in one record, and the apps take turns in being reviewed."""

import asyncio

from longline_shared.actions.base import Cluster
from longline_shared.actions.info import InfoAction
from longline_shared.actions.reply_size import MAX_REPLY_BYTES, size_of
from longline_shared.actions.stats import Stats
from longline_shared.frontier import admission, backlog, cursors, reviews, runs
from longline_shared.frontier.entries import Group, Kind, Profile
from longline_shared.frontier.store import HOME
from longline_shared.urls import digest
from tests.integration.test_redis_connections import opened

IDS = {"appid": "app", "uuid": "1"}
CURSOR = cursors.Cursor("test", None)


async def queue(store, spider, numbers):
    """One request for each of some domains with long names. Returns the run."""
    now, (run,) = await cursors.open_runs(store, CURSOR, [cursors.Opening("app", "c", spider)])
    profile = Profile(run.id, spider, 1, b"{}", now, Kind.LINK, 0)
    origins = [f"http://{number:063}.example" for number in numbers]
    groups = [Group(profile, origin, [digest(origin.encode(), 10) + b"/"]) for origin in origins]
    await admission.admit_once(store, HOME, admission.Span(run.id, 1, 1), groups)
    return run.id


def test_very_many_domains_are_cut_and_their_totals_stay(redis_url):
    async def check():
        async with opened(REDIS_URL=redis_url, REDIS_SHARDS=1) as store:
            ids = [await queue(store, f"s{n}", range(n * 900, n * 900 + 1_000)) for n in range(12)]
            ids.append(await queue(store, "few", [0, 10_899, 20_000]))
            assert await backlog.distinct_domains(store, ids) == 10_901
            cluster, wide = Cluster(store, []), {"action": "info", "max_domains": 10_000, **IDS}
            return [
                await action.answer(cluster)
                for action in (
                    InfoAction(crawlid="c", **wide),
                    InfoAction(**wide),
                    Stats(**IDS),
                    InfoAction(action="info", spiderid="s0", **IDS),
                )
            ]

    crawl, app, stats, whole = asyncio.run(check())

    for reply in (crawl, app, stats):
        assert reply["truncated"]
        assert MAX_REPLY_BYTES * 0.99 < size_of(reply) <= MAX_REPLY_BYTES
    for reply in (crawl, app):
        assert (reply["total_pending"], reply["total_domains"]) == (12_003, 10_901)
    assert next(iter(crawl["domains"].values()))["total"] == 2
    queues = stats["crawler"]["queues"]
    assert (queues["total_backlog"], len(queues["queue_s0"]["domains"])) == (12_003, 1_000)
    assert queues["queue_few"] == {"spider_backlog": 3, "num_domains": 3, "domains": []}
    assert "truncated" not in whole


def test_a_review_passes_another_apps_many_and_none_is_lost(redis_url):
    async def open_crawls(store, appid, count):
        openings = [cursors.Opening(appid, str(number), "link") for number in range(count)]
        parts = [await cursors.open_runs(store, CURSOR, part) for part in runs.in_chunks(openings)]
        return [run.id for _, found in parts for run in found]

    async def check():
        async with opened(REDIS_URL=redis_url, REDIS_SHARDS=2) as store:
            many = await open_crawls(store, "big", 1_000)
            (one,) = await open_crawls(store, "small", 1)
            for shard in store.shards:
                due, order = reviews.NOTHING_DUE, []
                while not (due := await reviews.claim_reviews(store, shard, due, {})).wait:
                    order += due.runs
                order += due.runs
                assert order.index(one) < reviews.BATCH
                assert sorted(order) == sorted([*many, one])
            assert await store.redis.keys("*overdue*") == []

    asyncio.run(check())
