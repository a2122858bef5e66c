"""Order, rate and size of the queues, and the contract's ways to ask about and end a crawl."""

import itertools
import signal
import time

import pytest

from tests.support.commands import longline
from tests.support.site import Reply
from tests.support.waiting import wait_for


def test_higher_priority_goes_first_and_equals_keep_their_order(cluster, make_site):
    site = make_site(default="page")
    cluster.start(workers=0)
    for path, priority in (("/z", 50), ("/a", 50), ("/m", 50), ("/p", 90)):
        cluster.ask(url=site.url(path), crawlid="c", priority=priority)

    cluster.add_worker(CONCURRENT_REQUESTS=1)
    cluster.finished()

    assert site.paths() == ["/p", "/z", "/a", "/m"]


@pytest.mark.parametrize(("workers", "crawls"), [(1, 1), (3, 2)])
def test_the_rate_holds_for_the_whole_cluster(cluster, make_site, workers, crawls):
    site = make_site(default="page")
    cluster.start(workers=workers, QUEUE_HITS=5, QUEUE_WINDOW=1)

    for crawl in range(crawls):
        cluster.crawl(*(site.url(f"/{crawl}/{n}") for n in range(200)), crawlid=f"c{crawl}")
    wait_for(lambda: site.fetches() and site.fetches()[-1].time > site.fetches()[0].time + 20, 60)

    hits = [hit for hit in site.fetches() if hit.time < site.fetches()[0].time + 20]
    assert 97 <= len(hits) <= 101
    gaps = sorted(later.time - earlier.time for earlier, later in itertools.pairwise(hits))
    assert gaps[5] > 0.15 and gaps[-5] < 0.25
    assert sum(hit.path.startswith("/0/") for hit in hits) == pytest.approx(
        len(hits) / crawls, abs=3
    )


def test_a_plain_client_can_ask_for_info_stop_a_crawl_and_see_one_expire(cluster, make_site):
    site = make_site(default="page")
    cluster.start(QUEUE_HITS=1, QUEUE_WINDOW=600)
    cluster.send({"url": site.url(), "crawlid": "first"})
    cluster.finished("first")
    deadline, ids = int(time.time()) + 3, {"spiderid": "link", "crawlid": "stopped"}

    for n in range(3):
        cluster.send({"url": site.url(f"/{n}"), "crawlid": "stopped", "priority": 10 + n})
        cluster.send({"url": site.url(f"/{n}"), "crawlid": "expiring", "expires": deadline})
    info = cluster.ask(action="info", **ids)
    stop = cluster.ask(action="stop", **ids)
    (expired,) = cluster.until(lambda: cluster.replies_with(action="expired"))

    assert info["domains"] == {site.address: {"total": 3, "high_priority": 12, "low_priority": 10}}
    assert (info["total_pending"], info["total_domains"], stop["total_purged"]) == (3, 1, 3)
    assert (expired["crawlid"], expired["total_expired"]) == ("expiring", 3)
    assert expired["server_time"] >= deadline
    for crawlid, reason in (("stopped", "stopped"), ("expiring", "expired")):
        finished = cluster.finished(crawlid)
        assert (finished["reason"], finished["seeds"], finished["purged"]) == (reason, 3, 3)
    assert cluster.ask(action="info", spiderid="link")["crawlids"] == {}
    assert site.paths() == ["/"]


@pytest.mark.timeout(300)
@pytest.mark.long
def test_info_and_stop_are_exact_at_any_size_and_other_crawls_go_on(cluster, make_site):
    site = make_site(default="page")
    cluster.start()

    for size in (1_000, 1_000_000):
        # No worker runs this spider, so its URLs are only ever queued.
        ids = {"crawlid": f"c{size}", "spiderid": "absent"}
        for start in range(0, size, 20_000):
            numbers = range(start, min(start + 20_000, size))
            cluster.crawl(*(f"http://127.0.0.{n % 100 + 1}/{n}" for n in numbers), **ids)
        info = cluster.ask(action="info", timeout=200, **ids)
        stop = cluster.ask(action="stop", **ids)
        sent = time.monotonic()
        cluster.crawl(site.url(f"/{size}"), crawlid="other")

        assert cluster.until(lambda path=f"/{size}": site.fetches(path))[0].time < sent + 1
        assert (info["total_pending"], info["total_domains"]) == (size, 100)
        assert {domain["total"] for domain in info["domains"].values()} == {size // 100}
        assert info["spiders_without_workers"] == ["absent"]
        assert stop["total_purged"] == cluster.finished(ids["crawlid"])["purged"] == size


def test_workers_come_and_go_in_mid_crawl_and_sigterm_repeats_nothing(cluster, make_site):
    site = make_site(default=Reply("page", delay=0.5))
    urls = [site.url(f"/{n:02}") for n in range(48)]
    cluster.start()
    (first,) = cluster.running("crawler")
    cluster.crawl(*urls)
    cluster.until(site.fetches)

    first.send_signal(signal.SIGTERM)
    assert first.wait(30) == 0
    assert len(site.fetches()) < len(urls)
    cluster.add_worker()
    finished = cluster.finished()

    assert cluster.page_urls() == sorted(map(site.url, site.paths())) == urls
    assert finished["pages"] == len(urls)
    assert site.most_at_once == 8


def test_status_blames_a_default_of_no_hits_and_not_the_workers(cluster, make_site):
    site = make_site(default="page")
    cluster.start(QUEUE_HITS=0, QUEUE_WINDOW=1).crawl(site.url())

    def reasons():
        (overview,) = longline("status", "--json", settings=cluster.settings).records
        return [crawl["waiting_for"] for crawl in overview["crawls"]]

    wait_for(lambda: reasons() == ["ban"])
    assert site.hits == []
