"""Replies in a cluster without Kafka: any number of them, for any number of clients."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from longline import Client
from tests.support.cluster import APP
from tests.support.commands import longline
from tests.support.waiting import wait_for

MANY = 1_100


@pytest.fixture
def cluster(make_cluster, redis_url):
    cluster = make_cluster("", redis_url)
    cluster.spawn("redis-monitor").wait_until_ready()
    return cluster


def feed(cluster, commands, appid=APP):
    lines = "\n".join(map(json.dumps, commands))
    arguments = ("feed", "-", "--wait", "--appid", appid)
    return longline(*arguments, settings=cluster.settings, stdin=lines).records


def test_each_of_several_feeds_gets_all_of_its_own_replies_and_none_stay_for_good(cluster):
    apps, uuids = ["one", "two", "three"], [str(n) for n in range(MANY)]
    commands = [{"action": "info", "uuid": uuid} for uuid in uuids]

    with ThreadPoolExecutor(len(apps)) as pool:
        fed = list(pool.map(lambda app: feed(cluster, commands, app), apps))

    for app, replies in zip(apps, fed, strict=True):
        assert [(r["appid"], r["uuid"]) for r in replies] == [(app, uuid) for uuid in uuids]
    latest = cluster.redis.lrange("longline:replies", 0, -1)
    assert (len(latest), json.loads(latest[-1])["uuid"]) == (1_000, uuids[-1])
    keys = [key for key in cluster.redis.keys("*") if cluster.redis.ttl(key) == -1]
    assert len(keys) < 10
    assert not cluster.redis.keys("*:reply-log") + cluster.redis.keys("*:listeners")
    assert not any(map(cluster.redis.hlen, cluster.redis.keys("*:marks")))


def test_feed_hears_of_the_end_of_every_crawl(cluster):
    crawlids = [f"c{n}" for n in range(MANY)]

    replies = feed(cluster, [{"crawlid": c, "uuid": c, "urls": []} for c in crawlids])

    wanted = [(action, crawlid) for action in ("accepted", "finished") for crawlid in crawlids]
    assert [(reply["action"], reply["crawlid"]) for reply in replies] == wanted


def test_a_client_that_looks_late_misses_nothing_and_holds_nothing_in_redis(cluster):
    with Client(APP, settings=cluster.settings) as client:
        crawl = client.crawl([])
        wait_for(lambda: b'"finished"' in cluster.redis.lindex("longline:replies", -1))
        feed(cluster, [{"action": "info", "uuid": str(n)} for n in range(MANY)], "other")
        feed(cluster, [{"action": "info", "uuid": "last"}], "other")
        (log,) = cluster.redis.keys("*:reply-log")
        wait_for(lambda: cluster.redis.xlen(log) == 1)

        assert crawl.wait(30).reason == "done"
