"""The `retry` action, and what a crawl leaves behind for it."""

import time
from collections import Counter

import pytest

from tests.support.faults import leftover_keys, tree
from tests.support.site import Reply, html
from tests.support.timing import numbered
from tests.support.waiting import wait_for

SPIDER = """
import scrapy


class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        options = {"method": "POST", "body": "b", "cb_kwargs": {"pair": (1, 2)}}
        yield response.follow("/broken", self.parse_broken, **options)

    def parse_broken(self, response, pair):
        yield {"url": response.url, "pair": pair, "retries": response.meta["retry_times"]}
"""


def is_archived(cluster):
    return bool(cluster.redis.keys("*:archive")) and not cluster.redis.keys("*:index")


def retry(cluster, **fields):
    reply = cluster.ask(action="retry", crawlid="c", **fields)
    return reply["total_crawls"], reply["total_retried"], reply["total_forgotten"]


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("dedupe_timeout", [600, 1], ids=["live", "archived"])
def test_retry_gives_what_the_healthy_web_would_have_and_fetches_nothing_twice(
    cluster, make_site, dedupe_timeout, shards
):
    dead = make_site({"/robots.txt": Reply(status=500), "/0": html("/1"), "/1": "leaf"})
    pages = {path: body + html("/0", "/denied") for path, body in tree(121).items()}
    pages["/0"] += html(dead.url("/0"))
    site = make_site(pages | {"/2": Reply("bad", 500), "/5": Reply(drop=True)})
    cluster.start(DUPEFILTER_TIMEOUT=dedupe_timeout, RETRY_TIMES=0, REDIS_SHARDS=shards)
    options = {"maxdepth": 3, "deny_regex": ["denied"], "attrs": {"n": 1}, "headers": {"X-A": "b"}}
    cluster.crawl(site.url("/0"), patience=2, **options)
    first = cluster.finished()
    assert (first["retryable"], first["statuses"]["5xx"], first["failed"]) == (3, 1, 2)
    if dedupe_timeout == 1:
        wait_for(lambda: is_archived(cluster))
    info = cluster.ask(action="info", crawlid="c")
    assert (info["state"], info["retryable"], info["statuses"]) == (
        "finished",
        3,
        first["statuses"],
    )
    site.pages, dead.pages["/robots.txt"], before = pages, "", len(site.hits)
    had = {page["url"] for page in cluster.pages if page["status_code"] == 200}

    assert retry(cluster) == (1, 3, 0)

    second = cluster.finished(count=2)
    good = [page for page in cluster.pages if page["status_code"] == 200]
    healthy = [*numbered(site.origin, 40), *numbered(dead.origin, 2)]
    assert Counter(page["url"] for page in good) == Counter(healthy)
    assert len({page["record_id"] for page in cluster.pages}) == len(cluster.pages) == 43
    assert (second["retryable"], second["pages"], second["statuses"]["2xx"]) == (0, 43, 42)
    again = site.hits[before:]
    assert not {site.url(hit.path) for hit in again} & had
    assert {hit.headers["X-A"] for hit in again if hit.path != "/robots.txt"} == {"b"}
    assert {(page["seed_url"], page["attrs"]["n"]) for page in good} == {(site.url("/0"), 1)}


def test_a_spiders_own_request_comes_back_whole_as_often_as_it_fails(cluster, make_site, tmp_path):
    (spider := tmp_path / "own.py").write_text(SPIDER)
    site = make_site({"/": "page", "/broken": Reply("bad", 503)})
    cluster.start(spider=spider, RETRY_TIMES=1).crawl(site.url(), spiderid="own")
    assert cluster.finished()["statuses"] == {"2xx": 1, "3xx": 0, "4xx": 0, "5xx": 1}

    assert retry(cluster) == (1, 1, 0)
    assert cluster.finished(count=2)["retryable"] == 1
    site.pages["/broken"] = "mended"
    assert retry(cluster) == (1, 1, 0)

    assert cluster.finished(count=3)["retryable"] == 0
    assert [(item["pair"], item["retries"]) for item in cluster.pages] == [([1, 2], 0)]
    assert [(hit.method, hit.body) for hit in site.fetches("/broken")] == [("POST", b"b")] * 5
    assert len({failure["record_id"] for failure in cluster.failures}) == 2


def test_a_url_that_a_later_command_has_fetched_is_not_retried(cluster, make_site):
    site = make_site({"/": html("/a"), "/a": Reply("bad", 500)})
    cluster.start(RETRY_TIMES=0).crawl(site.url(), maxdepth=1)
    assert cluster.finished()["retryable"] == 1
    site.pages["/a"] = "mended"

    cluster.crawl(site.url(), maxdepth=1)

    assert cluster.finished(count=2)["retryable"] == 0
    assert retry(cluster) == (1, 0, 0)


def test_a_new_seed_after_the_dedupe_timeout_starts_afresh_beside_a_kept_crawl(cluster, make_site):
    site = make_site({"/": html("/a", "/bad"), "/a": "a", "/bad": Reply("bad", 500)})
    cluster.start(DUPEFILTER_TIMEOUT=1, RETRY_TIMES=0).crawl(site.url(), maxdepth=1)
    cluster.finished()
    wait_for(lambda: is_archived(cluster))

    cluster.crawl(site.url(), maxdepth=1)

    assert cluster.finished(count=2)["pages"] == 3
    assert sum(not hit.is_witness for hit in site.fetches("/a")) == 2
    wait_for(lambda: is_archived(cluster) and len(cluster.redis.keys("*:crawl:*")) == 1)
    wait_for(lambda: len(cluster.redis.keys("*:run:*")) == 1)


def test_a_stopped_crawl_keeps_its_summary_and_says_what_it_cannot_retry(cluster, make_site):
    site = make_site({"/": html("/bad"), "/bad": Reply("bad", 500)})
    cluster.start(RETRY_TIMES=0, LEASE_TIMEOUT=1).crawl(site.url(), maxdepth=1)
    cluster.finished()

    cluster.ask(action="stop", crawlid="c")

    wait_for(lambda: is_archived(cluster) and not cluster.redis.keys("*:run:*"))
    info = cluster.ask(action="info", crawlid="c")
    assert (info["state"], info["pages"], info["retryable"]) == ("stopped", 2, 1)
    assert retry(cluster) == (0, 0, 1)


def test_nothing_is_left_after_the_retention(cluster, make_site):
    site = make_site({"/": html("/bad"), "/bad": Reply("bad", 500)})
    cluster.start(DUPEFILTER_TIMEOUT=1, CRAWL_RETENTION=5, RETRY_TIMES=0)
    cluster.crawl(site.url(), maxdepth=1)
    finished = cluster.finished()

    wait_for(lambda: cluster.ask(action="info", crawlid="c")["state"] == "unknown")

    assert time.time() >= finished["finished_at"] + 5
    wait_for(lambda: leftover_keys(cluster.redis) == [])


def test_what_is_kept_for_retry_goes_before_a_new_seed_would_fail(cluster, make_site):
    dead, site = make_site({"/robots.txt": Reply(status=500)}), make_site(default="page")
    cluster.start(DUPEFILTER_TIMEOUT=1).crawl(*numbered(dead.origin, 10_000), patience=0)
    assert cluster.finished()["retryable"] == 10_000
    wait_for(lambda: is_archived(cluster))

    cluster.redis.config_set("maxmemory", int(cluster.redis.info()["used_memory"] / 0.8))
    cluster.crawl(*numbered(site.origin, 1_000), crawlid="new")

    assert (cluster.finished("new")["pages"], len(cluster.failures)) == (1_000, 10_000)
    assert cluster.ask(action="info", crawlid="c")["state"] == "unknown"
