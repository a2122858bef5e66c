"""A cluster without Kafka: seeds from a Redis key, items to a Redis list."""

import json

import pytest
import redis

from longline_shared.frontier.store import shard_prefix
from tests.support.redis_cluster import RedisCluster
from tests.support.waiting import wait_for

SPIDER = """
import scrapy

class Shelf(scrapy.Spider):
    name = "shelf"
    redis_key = "seeds:%(name)s"

    def parse(self, response):
        yield {"url": response.url, "job": response.meta.get("job")}
        yield from response.follow_all(css="a")
"""


@pytest.fixture
def cluster(redis_url, make_cluster):
    return make_cluster("", redis_url)


def start(cluster, *arguments, monitors=1):
    started = [cluster.spawn("redis-monitor") for _ in range(monitors)]
    started.append(cluster.spawn("crawler", *map(str, arguments)))
    return [service.wait_until_ready() for service in started]


def take(client, key, count):
    wait_for(lambda: client.llen(key) >= count, what=f"{count} records in {key}")
    return [json.loads(value) for value in client.lpop(key, 10**6)]


def test_a_list_a_set_and_a_sorted_set_are_crawled_and_bad_entries_reported(
    cluster, make_site, tmp_path
):
    site = make_site({"/form": '<a href="/child">c</a>'}, default="ok")
    (spider := tmp_path / "shelf.py").write_text(SPIDER)
    client, key = cluster.redis, "seeds:shelf"
    post = {"url": site.url("/form"), "method": "post", "meta": {"job": 7}, "q": "größe"}
    client.rpush(key, site.url("/1"), "ftp://a.test/", json.dumps(post), b"\xff", site.url("/1"))
    client.rpush("link:start_urls", site.url("/no-worker"))
    cluster.settings |= {"DOMAIN_CONCURRENCY": 1}
    monitor, _ = start(cluster, "--spider", spider)

    items = take(client, "shelf:items", 4)
    assert sorted((item["url"].removeprefix(site.origin), item["job"]) for item in items) == [
        *[("/1", None)] * 2,
        ("/child", None),
        ("/form", 7),
    ]
    (form,), (child,) = site.fetches("/form"), site.fetches("/child")
    assert (form.method, form.body) == ("POST", b"q=gr%C3%B6%C3%9Fe")
    assert form.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert (child.method, child.headers.get("Content-Type")) == ("GET", None)
    assert [(f["url"], f["reason"]) for f in take(client, "shelf:failures", 2)] == [
        ("ftp://a.test/", "bad_seed"),
        ("\\xff", "bad_seed"),
    ]

    client.sadd(key, site.url("/2"), site.url("/3"))
    assert {item["url"] for item in take(client, "shelf:items", 2)} == {
        site.url("/2"),
        site.url("/3"),
    }
    client.zadd(key, {site.url("/low"): 1, site.url("/high"): 9, site.url("/middle"): 5})
    take(client, "shelf:items", 3)
    assert site.paths()[-3:] == ["/high", "/middle", "/low"]

    client.set(key, site.url())
    wait_for(lambda: "must be a list, a set or a sorted set" in monitor.log)
    assert client.get(key) == site.url().encode()
    assert client.llen("link:start_urls") == 1


def test_no_entry_is_lost_or_doubled_when_monitors_are_killed(cluster):
    total, client, key = 100_000, cluster.redis, "link:start_urls"
    cluster.settings |= {"QUEUE_HITS": 0, "QUEUE_WINDOW": 1, "ROBOTSTXT_OBEY": False}
    *monitors, _ = start(cluster, monitors=3)
    urls = [f"http://127.0.0.1:1/{n}" for n in range(total)]

    for monitor, part in zip(monitors, (urls[:40_000], urls[40_000:80_000]), strict=False):
        size = client.rpush(key, *part)
        wait_for(lambda size=size: client.llen(key) < size)
        monitor.kill()
    client.rpush(key, *urls[80_000:])

    wait_for(lambda: not client.exists(key), 60)
    wait_for(lambda: not client.hexists(*client.keys("*:hold:*"), "entries"))
    lanes = client.keys("*:lane:*")
    entries = [entry for lane in lanes for entry in client.lrange(lane, 0, -1)]
    assert [int(entry.rpartition(b"/")[2]) for entry in entries] == list(range(total))


def test_entries_wait_while_redis_is_full_and_are_crawled_once_it_has_room(cluster, make_site):
    site, client = make_site(default="ok"), cluster.redis
    cluster.settings |= {"REDIS_HIGH_WATER": 20_000_000}
    client.set("ballast", bytes(20_000_000))
    client.rpush("link:start_urls", site.url())
    monitor, _ = start(cluster)

    wait_for(lambda: "start_urls_waiting" in monitor.log)
    client.delete("ballast")

    assert [page["url"] for page in take(client, "link:items", 1)] == [site.url()]
    assert not client.exists("link:failures")


def test_the_key_may_be_on_any_node_of_a_redis_cluster(make_cluster, make_site, tmp_path):
    sites = [make_site(default="ok") for _ in range(4)]
    with RedisCluster(tmp_path / "nodes", node_timeout=15) as nodes:
        home = nodes.master_of(shard_prefix(0, 1))
        key = next(k for n in range(99) if nodes.master_of(k := f"}}seeds {n}") is not home)
        cluster = make_cluster("", nodes.url)
        cluster.settings |= {"REDIS_START_URLS_KEY": key, "REDIS_ITEMS_KEY": "out:%(spider)s"}
        start(cluster)
        with redis.RedisCluster.from_url(nodes.url) as client:
            client.rpush(key, *(site.url() for site in sites))
            pages = take(client, "out:link", 4)

    assert {page["url"] for page in pages} == {site.url() for site in sites}
