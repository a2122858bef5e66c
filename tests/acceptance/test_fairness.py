"""Who gets a domain's budget and a worker's room."""

import pytest

from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply
from tests.support.timing import most_within, numbered, rate, times
from tests.support.waiting import wait_for

SPIDER = """
import scrapy


class Other(scrapy.Spider):
    name = "other"

    def parse(self, response):
        yield {"url": response.url}
"""
MANY = 10_000


def crawl_with_two_spiders(cluster, site, **settings):
    """Returns when each spider's requests came. The domain allows five a second."""
    other = cluster.directory / "other.py"
    other.write_text(SPIDER)
    cluster.settings |= {"QUEUE_HITS": 5, "QUEUE_WINDOW": 1, **settings}
    starting = cluster.spawn("crawler", "--spider", other)
    cluster.start()
    starting.wait_until_ready()
    for spider in ("link", "other"):
        cluster.crawl(*numbered(site.url(f"/{spider}"), 15), crawlid=spider, spiderid=spider)
    assert [cluster.finished(spider)["pages"] for spider in ("link", "other")] == [15, 15]
    return [[h.time for h in site.hits if spider in h.path] for spider in ("link", "other")]


def test_two_spiders_share_a_domains_rate_in_turns(cluster, make_site):
    site = make_site(default="page")

    first, second = crawl_with_two_spiders(cluster, site)

    assert rate(times(site)) == pytest.approx(5, rel=0.15)
    assert sum(moment < first[-1] for moment in second) >= 8
    assert sum(moment < second[-1] for moment in first) >= 8
    assert len(site.fetches("/robots.txt")) == 1


def test_scheduler_type_enabled_gives_each_spider_the_whole_rate(cluster, make_site):
    site = make_site(default="page")

    first, second = crawl_with_two_spiders(cluster, site, SCHEDULER_TYPE_ENABLED=True)

    assert [rate(first), rate(second)] == pytest.approx([5, 5], rel=0.2)
    assert rate(times(site)) > 7


def test_scheduler_ip_enabled_gives_each_egress_a_budget_of_its_own(cluster, make_site):
    site = make_site(default="page")
    cluster.settings |= {"QUEUE_HITS": 5, "QUEUE_WINDOW": 1, "SCHEDULER_IP_ENABLED": True}
    names = ["north", "north", "south"]
    workers = [cluster.spawn("crawler", EGRESS_NAME=name, USER_AGENT=name) for name in names]
    cluster.start(0, SCHEDULER_IP_ENABLED=False)
    for worker in workers:
        worker.wait_until_ready()

    cluster.crawl(*numbered(site.origin, 100))

    assert cluster.finished()["pages"] == 100
    for name in ("north", "south"):
        moments = [hit.time for hit in site.fetches() if hit.headers["User-Agent"] == name]
        assert most_within(1, moments) <= 6
        assert rate(moments) >= 5 * 0.97


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory, dns):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("fairness")) as cluster:
        yield cluster.start(CONCURRENT_REQUESTS=16, HOST_DOWN_AFTER=3, DNS_SERVERS=dns.address)


def test_a_small_crawl_takes_turns_with_a_huge_one_on_the_same_domain(shared, make_site):
    site = make_site(default="page")
    shared.ask(action="domain-update", domain=site.address, hits=10, window=1)
    shared.crawl(*numbered(site.origin, 5_000), crawlid="huge")
    wait_for(site.fetches)

    shared.crawl(*numbered(site.url("/small"), 10), crawlid="small")

    assert shared.finished("small")["pages"] == 10
    shared.ask(action="stop", crawlid="huge")
    turns = [n for n, path in enumerate(site.paths()) if "small" in path]
    assert turns[-1] - turns[0] in range(17, 21)


def test_hanging_domains_leave_room_for_the_others(shared, make_site):
    """Eight fetches on each would be more than the 128 that this worker may hold."""
    hanging = [make_site(default=Reply(delay=60)) for _ in range(20)]
    healthy = make_site(default="ok")
    shared.crawl(*[url for site in hanging for url in numbered(site.origin, 50)], crawlid="hanging")
    wait_for(lambda: all(site.fetches() for site in hanging))

    shared.crawl(*numbered(healthy.origin, 100), crawlid="healthy")

    assert shared.finished("healthy", timeout=20)["pages"] == 100
    assert sum(len(site.fetches()) for site in hanging) < 100
    shared.ask(action="stop", crawlid="hanging")


def test_a_small_crawl_is_not_starved_by_one_with_very_many_domains(shared, make_site, dns):
    farm, site = make_site(default="page"), make_site(default="page")
    origins = [dns.name(f"d{n}.test", farm) for n in range(MANY)]
    shared.crawl(*origins, crawlid="broad")
    wait_for(farm.fetches, 60)

    shared.crawl(*numbered(site.origin, 20), crawlid="narrow")

    assert shared.finished("narrow")["pages"] == 20
    assert shared.ask(action="stop", crawlid="broad")["total_purged"] > MANY / 2
    start, end = site.hits[0].time, site.hits[-1].time
    assert sum(start < hit.time < end for hit in farm.hits) < 500


def test_a_host_that_dies_with_very_many_urls_queued_fails_them_without_trying_each(
    shared, make_site
):
    site = make_site(default=Reply(drop=True))

    shared.crawl(*numbered(site.origin, MANY), crawlid="dead")

    finished = shared.finished("dead", timeout=110)
    assert (finished["failed"], finished["pages"]) == (MANY, 0)
    own = [(r["url"], r["reason"]) for r in shared.failures if r["reason"] != "host_down"]
    last_probes = {(site.url(path), "connection") for path in site.paths()}
    assert {failure for failure in own if failure[0].startswith(site.origin)} <= last_probes
    assert len(site.hits) < 20


def test_a_broad_crawl_asks_each_site_for_one_page_at_a_time_on_one_connection(shared, make_site):
    sites = [make_site(default=Reply("page", delay=0.05)) for _ in range(40)]
    shared.ask(urls=[], crawlid="spread", more=True)
    shared.ask(action="pause", crawlid="spread")
    shared.ask(urls=[url for site in sites for url in numbered(site.origin, 8)], crawlid="spread")

    shared.ask(action="resume", crawlid="spread")

    assert shared.finished("spread")["pages"] == 320
    assert sum(site.connections for site in sites) < 2 * len(sites)


def test_a_worker_with_little_room_takes_from_every_shard(cluster, make_site):
    urls = [make_site(default="page").url() for _ in range(24)]
    cluster.start(REDIS_SHARDS=16, CONCURRENT_REQUESTS=2).crawl(*urls)

    assert cluster.finished(timeout=30)["pages"] == len(urls)
