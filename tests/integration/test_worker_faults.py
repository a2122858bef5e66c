"""Workers that die, freeze or hang, and requests that go wrong."""

import asyncio
import signal
import time
from collections import Counter

import pytest

from longline_shared.frontier import reviews
from longline_shared.frontier.store import Store
from longline_shared.settings import Settings
from tests.support.faults import Held, counts, distinct_urls, totals
from tests.support.outages import Outage
from tests.support.side_by_side import own_cluster
from tests.support.site import Reply, html
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def monitors(kafka_hosts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("worker-faults")
    with own_cluster(kafka_hosts, directory) as cluster:
        yield cluster.start(workers=0, LEASE_TIMEOUT=2, DOMAIN_CONCURRENCY=20, RETRY_TIMES=1)


@pytest.fixture
def cluster(monitors):
    """It has one worker, and no records from earlier tests."""
    if not monitors.running("crawler"):
        monitors.add_worker()
    yield monitors
    for extra in monitors.running("crawler")[1:]:
        extra.stop()
    monitors.read_to_end()
    for records in (monitors.pages, monitors.failures):
        records.clear()


def test_a_killed_workers_downloads_are_made_again_and_its_keys_go(cluster, make_site):
    (victim,), held = cluster.running("crawler"), Held()
    site = make_site(default=held)
    urls = sorted(site.url(f"/{n}") for n in range(20))
    cluster.crawl(*urls, crawlid="killed")
    wait_for(lambda: len(site.fetches()) == 20)
    (leases,) = cluster.redis.keys("*:leases:*")
    name = leases.partition(b":leases:")[2]
    cluster.add_worker()

    victim.kill()
    held.release()

    assert counts(cluster.finished("killed")) == totals(seeds=20, pages=20)
    assert distinct_urls(cluster.pages) == urls
    assert cluster.redis.keys(b"*" + name) == []
    for key in cluster.redis.keys("*:workers") + cluster.redis.keys("*:hungry:*"):
        assert cluster.redis.zscore(key, name) is None


def test_a_silent_site_gets_no_third_full_round_from_workers_that_keep_dying(cluster, make_site):
    site = make_site(default=(held := Held()))
    cluster.crawl(*(site.url(f"/{n}") for n in range(60)), crawlid="silent")
    for rounds in (1, 2):
        wait_for(lambda count=20 * rounds: len(site.fetches()) == count)
        (victim,) = cluster.running("crawler")
        cluster.add_worker()
        victim.kill()

    wait_for(lambda: len(site.fetches()) > 40)
    time.sleep(1)
    assert len(site.fetches()) == 42

    site.default = again = Held()
    held.release()
    wait_for(lambda: len(site.fetches()) == 62)
    again.release()
    assert counts(cluster.finished("silent")) == totals(seeds=60, pages=60)


def test_a_frozen_worker_that_wakes_repeats_its_records_and_changes_no_total(cluster, make_site):
    (sleeper,) = cluster.running("crawler")
    held, failing = Held(html("/child")), Held(Reply(status=500))
    site = make_site({"/page": held, "/flaky": failing, "/child": "", "/later": ""})
    cluster.crawl(site.url("/page"), site.url("/flaky"), crawlid="frozen", maxdepth=1)
    wait_for(lambda: len(site.fetches()) == 2)
    sleeper.send_signal(signal.SIGSTOP)
    site.pages["/flaky"] = "well again"
    held.release()
    failing.release()
    other = cluster.add_worker()
    assert counts(cluster.finished("frozen")) == totals(seeds=2, pages=3)

    other.stop()
    sleeper.send_signal(signal.SIGCONT)
    cluster.until(lambda: cluster.page_urls().count(site.url("/page")) == 2)
    cluster.crawl(site.url("/later"), crawlid="frozen")

    assert counts(cluster.finished("frozen", count=2)) == totals(seeds=3, pages=4)
    assert distinct_urls(cluster.pages) == sorted(map(site.url, site.pages))


def test_a_page_slower_than_the_lease_timeout_is_fetched_once(cluster, make_site):
    cluster.add_worker()
    site = make_site({"/": Reply("slow", delay=6)})

    cluster.crawl(site.url(), crawlid="slow")

    assert counts(cluster.finished("slow")) == totals(pages=1)
    assert site.paths() == ["/"]


def test_error_statuses_are_pages_and_dropped_connections_are_failures(cluster, make_site):
    replies = [Reply("fine")] * 18 + [Reply(status=503), Reply(drop=True)]
    sites = [make_site({f"/{n}": reply for n, reply in enumerate(replies)}) for _ in range(5)]

    cluster.crawl(*(site.url(path) for site in sites for path in site.pages), crawlid="mixed")

    assert counts(cluster.finished("mixed")) == totals(seeds=100, pages=95, failed=5)
    assert Counter(page["status_code"] for page in cluster.pages) == {200: 90, 503: 5}
    failures = {(f["url"], f["reason"], f["attempts"]) for f in cluster.failures}
    assert failures == {(site.url("/19"), "connection", 2) for site in sites}


@pytest.mark.parametrize("damage", [b"?", b"\xff" * 60], ids=["short", "long"])
def test_an_unreadable_entry_is_reported_and_its_neighbours_are_fetched(cluster, make_site, damage):
    site, crawlid = make_site(default="fine"), f"damaged-{len(damage)}"
    cluster.ask(action="domain-update", domain=site.address, hits=0, window=1)
    cluster.ask(crawlid=crawlid, urls=[site.url(path) for path in ("/a", "/b", "/c")])
    (lane,) = wait_for(lambda: cluster.redis.keys(f"*:lane:*{site.origin}"))
    cluster.redis.lset(lane, 1, damage)

    cluster.ask(action="domain-remove", domain=site.address)

    assert counts(cluster.finished(crawlid)) == totals(seeds=3, pages=2, failed=1)
    assert cluster.page_urls() == [site.url("/a"), site.url("/c")]
    assert [(f["crawlid"], f["reason"]) for f in cluster.failures] == [(crawlid, "unreadable")]


def test_a_pattern_that_backtracks_is_reported_and_the_worker_goes_on(cluster, make_site):
    site = make_site({"/": html(*(f"/{'a' * 60}!{n}" for n in range(50)))}, default="fine")

    cluster.crawl(site.url(), crawlid="slow-pattern", maxdepth=1, deny_regex=[r"(?=(a|aa)+$)"])
    cluster.crawl(site.url(), crawlid="linear", maxdepth=1, deny_regex=[r"(a|aa)+$"])

    assert counts(cluster.finished("slow-pattern")) == totals(pages=1, failed=1)
    assert counts(cluster.finished("linear")) == totals(pages=51)
    assert [failure["reason"] for failure in cluster.failures] == ["slow_pattern"]


def test_a_replayed_command_admits_nothing_twice(cluster, make_site):
    site = make_site(default="fine")
    cluster.crawl(site.url("/first"), crawlid="replayed")
    cluster.finished("replayed")
    cluster.running("kafka-monitor")[0].stop()

    # A new group has no offsets, and so reads every command again.
    cluster.spawn("kafka-monitor", KAFKA_GROUP=f"{cluster.prefix}-new")
    cluster.crawl(site.url("/second"), crawlid="replayed")

    assert counts(cluster.finished("replayed", count=2)) == totals(seeds=2, pages=2)
    assert site.paths() == ["/first", "/second"]


def test_a_suspect_that_waits_for_its_site_is_not_condemned_for_that(
    make_cluster, kafka_hosts, redis_url, make_site
):
    cluster = make_cluster(kafka_hosts, redis_url)
    site = make_site({"/first": "page"}, default=(held := Held()))
    cluster.start(LEASE_TIMEOUT=1).crawl(site.url("/first"), crawlid="first")
    cluster.finished("first")
    cluster.crawl(site.url("/suspect"))
    for deaths in (1, 2):
        wait_for(lambda deaths=deaths: len(site.fetches("/suspect")) == deaths)
        cluster.running("crawler")[0].kill()
        if deaths == 2:
            site.pages, site.default = {}, Outage("page", Reply("bad", 502), 6)
            held.release()
        cluster.add_worker()

    assert cluster.finished()["statuses"]["2xx"] == 1


def test_a_suspect_that_is_handed_back_in_its_trials_is_not_condemned_for_that(
    make_cluster, kafka_hosts, redis_url, make_site
):
    cluster = make_cluster(kafka_hosts, redis_url)
    site = make_site(default=(held := Held()))
    cluster.start(LEASE_TIMEOUT=1).crawl(site.url("/suspect"))

    async def hand_back():
        """As a worker does when it leaves, and a local crawl when it resumes."""
        store = await Store.open(Settings.parse(cluster.settings))
        await reviews.reclaim(store, all_dead=True, blame=False)
        await store.close()

    for tries in range(1, 5):
        wait_for(lambda tries=tries: len(site.fetches("/suspect")) == tries, 60)
        if tries == 3:
            cluster.running("redis-monitor")[0].stop()
        cluster.running("crawler")[0].kill()
        if tries >= 3:
            asyncio.run(hand_back())
        cluster.add_worker()
    cluster.spawn("redis-monitor")
    held.release()

    assert counts(cluster.finished()) == totals(seeds=1, pages=1)
