"""A tracked crawl's memory moves on only with a confirmed record, and is never dropped for room."""

import pytest

from tests.support.site import html
from tests.support.tracking import TaggingSite, TrackedCrawl

DIES_ONCE = """
import os, pathlib
from longline_crawler.worker.runner import Runner

finish = Runner._finish

async def die_before_acknowledging(self, state):
    await state.settle()
    if state.writes.counts.get("items") and pathlib.Path(FLAG).exists():
        os._exit(9)
    await finish(self, state)

Runner._finish = die_before_acknowledging
"""


@pytest.fixture
def site():
    site = TaggingSite({"/": html("/a"), "/a": "1"})
    yield site
    site.close()


def test_what_a_dead_worker_published_is_put_right_although_the_page_is_as_it_was(
    cluster, site, tmp_path
):
    flag, crawl = tmp_path / "die", TrackedCrawl(cluster, site)
    (tmp_path / "sitecustomize.py").write_text(f"FLAG = {str(flag)!r}\n{DIES_ONCE}")
    cluster.start(workers=0, LEASE_TIMEOUT=2)
    worker = cluster.add_worker(PYTHONPATH=tmp_path)
    crawl.run()
    flag.touch()
    site.pages["/a"] = "2"
    crawl.begin()
    cluster.until(lambda: worker.poll() is not None)
    site.pages["/a"] = "1"
    cluster.add_worker()

    assert cluster.finished(crawl.crawlid, run=2)["changes"]["changed"] == 1
    own = sorted(
        (p for p in cluster.pages if p["url"] == site.url("/a")), key=lambda p: p["timestamp"]
    )
    assert [page["body"] for page in own] == ["1", "2", "1"]
    assert len({page["record_id"] for page in own}) == 3
    assert (crawl.run(), site.sent_in_full()) == ({}, [])


def test_a_full_redis_says_what_it_refuses_and_forgets_nothing(cluster, site):
    crawl = TrackedCrawl(cluster.start(DUPEFILTER_TIMEOUT=0.5), site)
    crawl.run()

    def fill_redis(_):
        cluster.redis.config_set("maxmemory", cluster.redis.info("memory")["used_memory"] // 2)
        return html("/a", "/b")

    site.pages |= {"/": fill_redis, "/a": "2", "/b": ""}
    assert crawl.run() == {"/": "changed"}
    assert crawl.reasons == {"/a": "frontier_full", "/b": "frontier_full"}
    cluster.redis.config_set("maxmemory", 0)
    site.pages["/"] = html("/a", "/b")
    assert crawl.run() == {"/a": "changed", "/b": "new"}
