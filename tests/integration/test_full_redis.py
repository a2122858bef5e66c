"""A Redis that has no room for more requests."""

import pytest

from tests.support.faults import counts, distinct_urls, totals, urls_of
from tests.support.site import html

PADDING = "x" * 1_500


def used_memory(cluster):
    return cluster.redis.info("memory")["used_memory"]


@pytest.mark.timeout(240)
def test_links_wait_in_kafka_while_redis_is_full_and_none_is_lost(cluster, make_site):
    def children(path):
        return [f"{path}/{n}" for n in range(50)]

    def page(hit):
        return html(*(f"{path}?{PADDING}" for path in children(hit.path.partition("?")[0])))

    site = make_site(default=lambda hit: page(hit) if hit.path.count("/") < 3 else "leaf")
    paths = [leaf for branch in children("/r") for leaf in (branch, *children(branch))]
    cluster.start().ask(crawlid="unwanted", spiderid="nobody", url=site.url())
    # The links take 3.8 MB, and 1 MB is left below the mark.
    limit = int((used_memory(cluster) + 1_000_000) / 0.7)
    cluster.redis.config_set("maxmemory", limit)
    cluster.ask(action="domain-update", domain=site.address, hits=50, window=1)
    cluster.crawl(site.url("/r"), maxdepth=2)
    cluster.until(lambda: len(cluster.pages) > 50)

    assert 0.65 * limit < used_memory(cluster) < limit
    assert cluster.ask(action="info", crawlid="c")["total_pending"] > 2_000
    assert cluster.ask(action="stop", crawlid="unwanted")["total_purged"] == 1
    cluster.ask(action="domain-remove", domain=site.address)
    assert counts(cluster.finished(timeout=180)) == totals(pages=2_551)
    assert cluster.redis.info("memory")["used_memory_peak"] < limit
    wanted = [site.url("/r"), *(site.url(f"{path}?{PADDING}") for path in paths)]
    assert cluster.page_urls() == sorted(wanted)


def test_seeds_wait_behind_a_backlog_and_fail_only_if_nothing_can_free_room(cluster, make_site):
    site = make_site({f"/{n}": "" for n in range(10)})
    cluster.start(DUPEFILTER_TIMEOUT=8).ask(crawlid="backlog", spiderid="nobody", url=site.url())
    cluster.redis.config_set("maxmemory", used_memory(cluster) // 2)

    cluster.ask(crawlid="waits", urls=urls_of(site))
    cluster.ask(crawlid="stopped", urls=urls_of(site))
    info = cluster.ask(action="info", crawlid="waits")
    assert (info["state"], info["total_pending"], site.hits) == ("running", 10, [])
    assert cluster.ask(action="stop", crawlid="stopped")["total_purged"] == 10
    assert cluster.finished("stopped")["purged"] == 10

    cluster.redis.config_set("maxmemory", 0)
    assert counts(waits := cluster.finished("waits")) == totals(seeds=10, pages=10)
    assert distinct_urls(cluster.pages) == urls_of(site)

    cluster.redis.config_set("maxmemory", used_memory(cluster) // 2)
    cluster.ask(action="stop", crawlid="backlog")
    cluster.crawl(*urls_of(site), crawlid="hopeless")
    assert counts(hopeless := cluster.finished("hopeless")) == totals(seeds=10, failed=10)
    # Until then, a finished crawl's fingerprints were still going to make room.
    assert hopeless["finished_at"] > waits["finished_at"] + 8
    assert {(f["crawlid"], f["reason"]) for f in cluster.failures} == {
        ("hopeless", "frontier_full")
    }
    assert distinct_urls(cluster.failures) == urls_of(site)


def test_without_kafka_what_has_no_room_fails_as_frontier_full(crawl, make_site):
    hubs = {f"/{hub}": [f"/{hub}/{n}?{PADDING}" for n in range(50)] for hub in range(40)}
    links = [path for hub, leaves in hubs.items() for path in (hub, *leaves)]
    pages = {hub: html(*leaves) for hub, leaves in hubs.items()}
    site = make_site({"/": html(*hubs), **pages}, default="leaf")

    # One hub at a time: links on their way in take Redis's memory too, and many could fill it.
    result = crawl(site.url(), "--depth", 2, REDIS_HIGH_WATER=3_600_000, DOMAIN_CONCURRENCY=1)

    assert {failure["reason"] for failure in result.failures} == {"frontier_full"}
    assert len(result.pages) > 1 + len(hubs)
    ended = [record["url"] for record in result.pages + result.failures]
    assert sorted(ended) == sorted(map(site.url, ["/", *links]))
    assert f"{len(result.pages):,} pages, {len(result.failures):,} failed" in result.stderr
