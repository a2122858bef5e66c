"""When a link counts as a duplicate, with DUPEFILTER_TIMEOUT short enough to wait out."""

import time

from tests.support.site import Reply, html


def test_a_repeated_seed_fetches_what_is_new_and_later_what_has_expired(cluster, make_site):
    site = make_site({"/": html("/a")}, default="page")
    cluster.start(DUPEFILTER_TIMEOUT=4)

    def fetched_by_another_seed(count):
        before = len(site.paths())
        cluster.crawl(site.url(), maxdepth=1)
        cluster.finished(count=count)
        return sorted(site.paths()[before:])

    assert fetched_by_another_seed(1) == ["/", "/a"]
    site.pages["/"] = html("/a", "/b")
    assert fetched_by_another_seed(2) == ["/", "/b"]
    time.sleep(4.2)
    assert fetched_by_another_seed(3) == ["/", "/a", "/b"]


def test_the_timeout_counts_from_a_seeds_arrival_not_from_the_crawls_pace(cluster, make_site):
    slow = make_site(default=html("/", "/a", "/b"))
    busy = make_site({"/hold": Reply(delay=60), "/a": "page"}, default=html("/a"))
    cluster.start(DUPEFILTER_TIMEOUT=1)
    cluster.ask(action="domain-update", domain=slow.address, hits=1, window=2)

    cluster.crawl(slow.url(), crawlid="slow", maxdepth=10)
    cluster.crawl(busy.url("/hold"), busy.url("/0"), crawlid="busy", maxdepth=1, dedupe_timeout=2)
    start, fetches_of_a = cluster.until(lambda: busy.fetches("/a"))[0].time, []
    for second in (1, 4):
        time.sleep(max(0, start + second - time.monotonic()))
        cluster.crawl(busy.url(f"/{second}"), crawlid="busy", maxdepth=1, dedupe_timeout=2)
        cluster.until(lambda path=f"/{second}": busy.url(path) in cluster.page_urls())
        cluster.until(lambda: cluster.ask(action="info", crawlid="busy")["in_flight"] == 1)
        fetches_of_a.append(len(busy.fetches("/a")))
    cluster.finished("slow")

    assert sorted(slow.paths()) == ["/", "/a", "/b"]
    assert fetches_of_a == [1, 2]
    assert not cluster.replies_with(action="finished", crawlid="busy")
