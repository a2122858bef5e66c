"""The fetching and keeping of robots.txt, over many domains and through its failures."""

import os

import pytest
from redis import Redis

from tests.support import servers
from tests.support.faults import counts, totals
from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.outages import Outage
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, redirect
from tests.support.timing import gaps, most_within, numbered, rate, times
from tests.support.waiting import wait_for

NO_PRIVATE = "User-agent: *\nDisallow: /private\n"


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory, dns):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("robots")) as cluster:
        yield cluster.start(2, QUEUE_HITS=5, QUEUE_WINDOW=1, DNS_SERVERS=dns.address)


@pytest.mark.parametrize("bad", [Reply(status=500), Reply(drop=True)], ids=["500", "dropped"])
def test_the_last_good_copy_serves_while_a_refresh_fails(crawl, make_site, bad):
    robots = Outage(NO_PRIVATE, bad, 999, after=1)
    site = make_site({"/robots.txt": robots}, default="page")
    urls = numbered(site.origin, 100)

    result = crawl(*urls, site.url("/private"), "--rate", 25, ROBOTSTXT_CACHE_TIME=1)

    assert result.page_urls() == sorted(urls)
    assert [(f["url"], f["reason"]) for f in result.failures] == [(site.url("/private"), "robots")]
    assert len(robots.bad_hits) >= 2


def test_new_rules_take_the_place_of_an_old_copy_once_a_refresh_works(crawl, make_site):
    replies = iter(["", Reply(status=500)])
    site = make_site({"/robots.txt": lambda _: next(replies, NO_PRIVATE)}, default="page")
    urls = numbered(site.origin, 80)

    result = crawl(*urls, site.url("/private"), "--rate", 20, ROBOTSTXT_CACHE_TIME=1)

    assert result.page_urls() == sorted(urls)
    assert [failure["reason"] for failure in result.failures] == ["robots"]


def test_a_domains_first_page_follows_its_robots_txt_at_once(cluster, make_site, dns):
    farm = make_site(default="page")
    cluster.start(DNS_SERVERS=dns.address, QUEUE_HITS=1, QUEUE_WINDOW=60)

    cluster.crawl(*(dns.name(f"broad{n}.test", farm) for n in range(20_000)))

    wait_for(lambda: len(farm.hits) >= 2_000, 60)
    assert sum(hit.path != "/robots.txt" for hit in farm.hits[:2_000]) > 800


def test_subdomains_whose_robots_txt_pushes_back_get_the_domains_back_off(shared, make_site, dns):
    farm = make_site({"/robots.txt": Reply(status=429)})
    shared.ask(action="domain-update", domain="pushing.test", concurrency=1)

    shared.crawl(*(dns.name(f"h{n}.pushing.test", farm) for n in range(300)), crawlid="429")

    wait_for(lambda: len(farm.hits) >= 4, 20)
    shared.ask(action="stop", crawlid="429")
    found = gaps([hit.time for hit in farm.hits[:4]])
    assert all(gap > least - 0.05 for gap, least in zip(found, (1, 2, 4), strict=True))


def test_the_robots_txt_of_many_subdomains_keep_to_the_domains_rate(shared, make_site, dns):
    farm = make_site(default="page")

    shared.crawl(*(dns.name(f"h{n}.many.test", farm) for n in range(20)), crawlid="many")

    assert shared.finished("many")["pages"] == 20
    assert len(farm.hits) == 40
    assert most_within(2, [hit.time for hit in farm.hits]) <= 10 * 1.05 + 2  # With the first pair.


@pytest.mark.long
def test_redirects_of_robots_txt_keep_to_the_rate_of_the_domain_they_reach(shared, make_site, dns):
    target = make_site(default=NO_PRIVATE)
    farm = make_site({"/robots.txt": redirect(target.url("/rules"))}, default="page")
    origins = [dns.name(f"parked{n}.test", farm) for n in range(300)]
    shared.ask(action="domain-update", domain=target.address, hits=25, window=1)

    shared.crawl(*(o + path for o in origins for path in ("/", "/private")), crawlid="parked")

    finished = shared.finished("parked", timeout=110)
    assert counts(finished) == totals(seeds=600, pages=300, skipped=300)
    assert most_within(2, times(target)) <= 50 * 1.05 + 1


def test_a_crawl_delay_slows_only_its_own_host(shared, make_site, dns):
    slow = make_site({"/robots.txt": "User-agent: *\nCrawl-delay: 5"}, default="page")
    quick = make_site(default="page")
    origins = dns.name("slow.delays.test", slow), dns.name("quick.delays.test", quick)

    shared.crawl(*numbered(origins[0], 3), *numbered(origins[1], 40), crawlid="delay")

    assert shared.finished("delay")["pages"] == 43
    assert all(4.7 < gap < 6 for gap in gaps(times(slow)))
    assert rate(times(quick)) > 4


@pytest.mark.timeout(240)
@pytest.mark.long
def test_the_cache_gives_way_before_redis_is_full(
    kafka_hosts, make_cluster, make_site, dns, tmp_path
):
    farm = make_site({"/robots.txt": lambda _: f"# {os.urandom(2_500).hex()}"}, default="page")
    with servers.redis_server(tmp_path / "redis") as server, Redis.from_url(server.url) as redis:
        redis.config_set("maxmemory", "10mb")
        cluster = make_cluster(kafka_hosts, server.url).start(DNS_SERVERS=dns.address)
        cluster.crawl(*(dns.name(f"full{n}.test", farm) for n in range(6_000)))

        assert counts(cluster.finished(timeout=200)) == totals(seeds=6_000, pages=6_000)
        cluster.crawl(dns.name("later.test", farm), crawlid="later")
        assert counts(cluster.finished("later")) == totals(pages=1)
        assert redis.info("memory")["used_memory"] < 8_500_000
        assert len(farm.fetches("/robots.txt")) < 6_600


def test_equal_files_are_stored_once(cluster, make_site, dns):
    farm = make_site({"/robots.txt": f"# {os.urandom(20_000).hex()}"}, default="page")
    cluster.start(DNS_SERVERS=dns.address)

    cluster.crawl(*(dns.name(f"alike{n}.test", farm) for n in range(200)))

    assert cluster.finished()["pages"] == 200
    cached = cluster.redis.keys("*:robots:*") + cluster.redis.keys("*:origin:*")
    assert 20_000 < sum(map(cluster.redis.memory_usage, cached)) < 100_000
