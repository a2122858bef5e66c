"""Crawls on a real Redis Cluster, through a failover and through the move of a shard."""

import asyncio
import threading

import pytest
from redis.crc import key_slot

from longline_shared.frontier.store import CLUSTER_SHARDS, HOME, Store, shard_prefix
from longline_shared.settings import Settings
from tests.support.cluster import Cluster
from tests.support.redis_cluster import RedisCluster, ask
from tests.support.site import Reply, html
from tests.support.waiting import wait_for

HOME_PREFIX = shard_prefix(HOME, CLUSTER_SHARDS)
SITES, PAGES = 12, 15


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("redis")) as started:
        yield started


@pytest.fixture(scope="module")
def longline(servers, kafka_hosts, tmp_path_factory):
    """Its REDIS_URL names one node, the home shard's master."""
    cluster = Cluster(kafka_hosts, servers.url, tmp_path_factory.mktemp("services"))
    try:
        yield cluster.start(workers=2, LEASE_TIMEOUT=4)
    finally:
        cluster.close()


@pytest.fixture
def web(make_site):
    """Makes sites whose every link leads to another site. Pages past `gated` wait for `gate`."""

    def make(permits=None, gated=3):
        sites = []

        def page(index):
            def answer(hit):
                number = int(hit.path[1:])
                if permits and number >= gated:
                    permits.wait(25)
                children = [n for n in (2 * number + 1, 2 * number + 2) if n < PAGES]
                return Reply(html(*(sites[(index + n) % SITES].url(f"/{n}") for n in children)))

            return answer

        sites += [make_site(default=page(index)) for index in range(SITES)]
        return sites

    return make


def start(longline, sites, crawlid, **fields):
    longline.crawl(*(site.url("/0") for site in sites), crawlid=crawlid, maxdepth=9, **fields)


def every_url(sites):
    return sorted(site.url(f"/{n}") for site in sites for n in range(PAGES))


def wait_until_under_way(sites):
    wait_for(lambda: sum(len(site.fetches()) for site in sites) > 2 * SITES, 60)


def assert_nothing_was_lost(longline, sites, crawlid):
    finished = longline.finished(crawlid)
    assert sorted(set(longline.page_urls(crawlid=crawlid))) == every_url(sites)
    assert (finished["reason"], finished["pages"]) == ("done", SITES * PAGES)
    assert [service.log for service in longline.services if service.poll() is not None] == []


def test_a_crawl_of_many_domains_uses_several_masters_and_fetches_each_page_once(
    longline, servers, web
):
    sites = web()

    start(longline, sites, "whole")

    assert_nothing_was_lost(longline, sites, "whole")
    assert longline.page_urls(crawlid="whole") == every_url(sites)
    assert sum(bool(ask(master, "KEYS", "*:seen:*")) for master in servers.masters()) > 1


def test_a_page_cap_is_exact_across_shards(longline, web):
    sites = web()

    start(longline, sites, "capped", max_pages=37)

    finished = longline.finished("capped")
    assert (finished["reason"], finished["pages"]) == ("capped", 37)
    assert len(longline.page_urls(crawlid="capped")) == 37
    assert sum(len(site.fetches()) for site in sites) == 37


def test_rules_info_and_stop_reach_every_shard(longline, make_site):
    sites = [make_site(default="page") for _ in range(6)]
    for site in sites:
        longline.ask(action="domain-update", domain=site.address, hits=1, window=3600)

    longline.crawl(*(site.url(f"/{n}") for site in sites for n in range(5)), crawlid="slow")
    longline.until(lambda: longline.ask(action="info", crawlid="slow")["pages"] == 6)

    info = longline.ask(action="info", crawlid="slow")
    assert (info["total_pending"], info["total_domains"]) == (24, 6)
    assert longline.ask(action="stop", crawlid="slow")["total_purged"] == 24
    assert longline.finished("slow")["reason"] == "stopped"
    assert [len(site.fetches()) for site in sites] == [1] * 6


def test_a_crawl_outlives_the_node_that_the_url_names(longline, servers, web):
    permits, named = threading.Event(), servers.nodes[0]
    sites = web(permits)
    start(longline, sites, "failover")
    wait_until_under_way(sites)

    permits.set()
    servers.fail_over(named)

    assert_nothing_was_lost(longline, sites, "failover")

    def listeners():
        return [c for node in servers.running() for c in ask(node, "PUBSUB", "CHANNELS")]

    wait_for(lambda: sum(":workers:" in channel for channel in listeners()) == 2)
    wait_for(lambda: "longline:monitors" in listeners())

    async def start_up():
        store = await Store.open(Settings(redis_url=servers.seeds_url))
        await store.close()
        return len(store.shards)

    assert asyncio.run(start_up()) == CLUSTER_SHARDS
    servers.revive(named)


def test_shards_stand_still_while_they_move_key_by_key_to_a_new_node(longline, servers, web):
    permits, target = threading.Event(), servers.add_node()
    sites = web(permits)
    start(longline, sites, "moved")
    wait_until_under_way(sites)
    prefixes = [shard_prefix(shard, CLUSTER_SHARDS) for shard in range(CLUSTER_SHARDS // 2)]
    sources = {key_slot(prefix.encode()): servers.master_of(prefix) for prefix in prefixes}
    target_id = ask(target, "CLUSTER", "MYID")

    def move_keys(slot, count):
        if keys := ask(sources[slot], "CLUSTER", "GETKEYSINSLOT", slot, count):
            ask(sources[slot], "MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, "KEYS", *keys)

    for slot, source in sources.items():
        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", ask(source, "CLUSTER", "MYID"))
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        move_keys(slot, 3)
    permits.set()
    wait_for(lambda: all("is moving" in worker.log for worker in longline.running("crawler")))
    assert "cmdstat_eval" not in ask(target, "INFO", "commandstats")
    for slot, source in sources.items():
        move_keys(slot, 10_000)
        for node in (target, source):
            ask(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)

    assert_nothing_was_lost(longline, sites, "moved")
    assert servers.master_of(HOME_PREFIX) is target
