"""Pages, libraries and shortages that could stop a worker. Each costs a record at most."""

import gzip
import json
import subprocess
import time
from contextlib import closing

import pytest

from tests.endurance import large_bodies
from tests.support.cluster import LONGLINE, clean_environment
from tests.support.faults import counts, distinct_urls, totals
from tests.support.name_server import NameServer
from tests.support.site import Reply, html
from tests.support.timing import numbered
from tests.support.waiting import wait_for

CUT = "<html><head><title>Shop</title><meta"
SPIDER = """
import asyncio, sys
import frostwork, scrapy


def fail(how):
    if how == "panic":
        frostwork.detect_encoding(b"<meta")
    elif how == "exit":
        sys.exit(3)
    elif how in ODD:
        raise ODD[how]


class Mute(Exception):
    def __str__(self):
        raise ValueError


ODD = {"closed": GeneratorExit, "cancelled": asyncio.CancelledError, "mute": Mute}


class Failing:
    @classmethod
    def from_crawler(cls, crawler):
        crawler.signals.connect(cls.on_headers, scrapy.signals.headers_received)
        crawler.signals.connect(cls.on_item, scrapy.signals.item_scraped)
        return cls()

    @staticmethod
    def on_headers(request):
        fail(request.url.partition("/signal/")[2])

    @staticmethod
    async def on_item(item):
        fail(item["url"].partition("/signal/")[2])

    def process_response(self, request, response):
        fail(request.url.partition("/middleware/")[2])
        return response

    def process_item(self, item):
        fail(item["url"].partition("/pipeline/")[2])
        return item


class Frail(scrapy.Spider):
    name = "frail"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Failing: 1}, "ITEM_PIPELINES": {Failing: 1}}

    async def parse(self, response):
        fail(response.url.partition("/callback/")[2])
        while response.url.endswith("/immortal"):
            await nap()
        yield {"url": response.url, "title": response.css("title::text").get()}


async def nap():
    try:
        await asyncio.sleep(0.1)
    except asyncio.CancelledError:
        pass
"""
BROKEN_PARSER = """
import frostwork
from longline_crawler.links import scan

scan.texts_in = lambda *_: frostwork.detect_encoding(b"<meta")
"""


@pytest.fixture
def spider(tmp_path):
    (path := tmp_path / "frail.py").write_text(SPIDER)
    return path


def test_a_page_that_ends_in_half_a_meta_tag_is_a_page(crawl, make_site, spider):
    packed = Reply(gzip.compress(CUT.encode()), headers={"Content-Encoding": "gzip"})
    site = make_site({"/": CUT, "/packed": packed})
    urls = [site.url(), site.url("/packed")]

    built_in, own = crawl(*urls), crawl(*urls, "--spider", spider)

    assert [page["body"] for page in built_in.pages] == [CUT, CUT]
    assert [item["title"] for item in own.pages] == ["Shop", "Shop"]
    assert built_in.failures == own.failures == []


def test_a_panic_or_an_exit_ends_one_request_with_a_record(crawl, make_site, spider):
    site = make_site(default="page")
    ways = ("panic", "exit", "closed", "cancelled", "mute")
    places = {
        "middleware": "download_error",
        "callback": "callback_error",
        "pipeline": "pipeline_error",
    }
    reasons = {
        site.url(f"/{place}/{how}"): reason for place, reason in places.items() for how in ways
    }
    good = sorted([site.url(), *(site.url(f"/signal/{how}") for how in ways)])

    result = crawl(*reasons, *good, "--spider", spider)

    assert {failure["url"]: failure["reason"] for failure in result.failures} == reasons
    assert (sorted(result.page_urls()), len(site.fetches())) == (good, len(reasons) + len(good))


def test_a_page_on_which_the_parser_panics_is_still_delivered(crawl, make_site, tmp_path):
    (tmp_path / "broken_parser.py").write_text(BROKEN_PARSER)
    small, large = html("/next"), html("/next") + "x" * 3_000_000
    site = make_site({"/small": small, "/large": large})
    project = {"SCRAPY_SETTINGS_MODULE": "broken_parser", "PYTHONPATH": tmp_path}

    result = crawl(*map(site.url, site.pages), environment=project)

    assert sorted(page["body"] for page in result.pages) == [small, large]
    assert [failure["reason"] for failure in result.failures] == ["parse_error"] * 2


def test_a_worker_that_cannot_end_a_request_fails_its_health_check_and_ends(
    cluster, make_site, spider
):
    site = make_site(default="page")
    cluster.start(spider=spider, CALLBACK_TIMEOUT=1)
    (worker,) = cluster.running("crawler")

    cluster.crawl(site.url("/immortal"), spiderid="frail")

    wait_for(lambda: not worker.get("/livez"), 30)
    assert (worker.poll(), "worker_stuck" in worker.log) == (None, True)
    assert wait_for(worker.poll) == 1


def test_large_bodies_arrive_whole_in_bounded_memory_beside_small_pages(cluster):
    report = large_bodies.run(cluster, {"file": 8, "packed": 8, "endless": 30, "tags": 1})

    print(report)
    assert report.problems == []


def test_a_worker_with_few_descriptors_fetches_every_one_of_many_slow_sites(make_site, tmp_path):
    site = make_site(default=Reply("page", delay=1))
    with closing(NameServer()) as dns:
        urls = [dns.name(f"site-{n}.test", site) + "/" for n in range(3_000)]
        (tmp_path / "seeds.txt").write_text("\n".join(urls))
        command = ["crawl", "--from-file", "seeds.txt", f"-sDNS_SERVERS={dns.address}"]
        ended = subprocess.run(
            [
                "sh",
                "-c",
                'ulimit -n 1024; exec "$@"',
                "sh",
                *LONGLINE,
                *command,
                "-sCONCURRENT_REQUESTS=2000",
            ],
            cwd=tmp_path,
            env=clean_environment(),
            capture_output=True,
            timeout=100,
        )

    assert b"3,000 pages, 0 failed" in ended.stderr
    assert sorted(json.loads(line)["url"] for line in ended.stdout.splitlines()) == sorted(urls)
    assert len(site.fetches()) == 3_000


def test_innocent_suspects_are_cleared_together_while_other_crawls_go_on(cluster, make_site):
    slow, quick = make_site(default=Reply("page", delay=3)), make_site(default="page")
    cluster.start(LEASE_TIMEOUT=1, DOMAIN_CONCURRENCY=200).crawl(*numbered(slow.origin, 200))
    for deaths in (1, 2):
        wait_for(lambda deaths=deaths: len(slow.fetches()) == 200 * deaths)
        cluster.running("crawler")[0].kill()
        cluster.add_worker()
    wait_for(lambda: len(slow.fetches()) > 400)
    started = time.monotonic()

    cluster.crawl(quick.url(), crawlid="other")

    assert wait_for(quick.fetches)[0].time < started + 2.5
    assert counts(cluster.finished()) == totals(seeds=200, pages=200)
    assert time.monotonic() < started + 16
    assert distinct_urls(p for p in cluster.pages if p["crawlid"] == "c") == sorted(
        numbered(slow.origin, 200)
    )
