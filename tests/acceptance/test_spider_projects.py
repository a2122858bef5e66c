"""Finding a spider, its project's settings, and what a user is told when they cannot work."""

import shutil
import subprocess
import sys

import pytest

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.shop import PROJECT
from tests.support.site import html

PLAIN = """
import scrapy

class Plain(scrapy.Spider):
    name = "plain"

    def parse(self, response):
        yield {"url": response.url}
        yield from response.follow_all(css="a")
"""
SIGNALLING = """
import asyncio, longline, scrapy

class Signalling(scrapy.Spider):
    name = "signalling"

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.opened, scrapy.signals.spider_opened)
        crawler.signals.connect(spider.finished, longline.crawl_finished)
        return spider

    def opened(self):
        self.crawler.engine.crawl(scrapy.Request(f"{self.origin}/opened"))

    async def finished(self, finished):
        await asyncio.sleep(0.2)
        self.logger.warning("heard of %(items)d items", finished)

    async def start(self):
        yield scrapy.Request(f"{self.origin}/started")
        raise ValueError("no more")

    def parse(self, response):
        yield {"url": response.url}
"""
BROWSING = """
import scrapy
from scrapy_playwright.page import PageMethod

HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

class Browsing(scrapy.Spider):
    name = "browsing"
    custom_settings = {
        "DOWNLOAD_HANDLERS": {"http": HANDLER},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": CHROMIUM, "args": QUIET},
    }

    async def start(self):
        yield self.browse(self.url)

    def browse(self, url):
        methods = [PageMethod("wait_for_selector", "h1")]
        return scrapy.Request(url, meta={"playwright": True, "playwright_page_methods": methods})

    def parse(self, response):
        yield {"title": response.css("h1::text").get()}
        for href in response.css("a::attr(href)").getall():
            yield self.browse(response.urljoin(href))
"""
SCRIPTED = """<body><script>setTimeout(() => {
  document.body.innerHTML = `<h1>built ${location.pathname}</h1><a href="/next">next</a>`
}, 50)</script>"""
ADDON = 'ADDONS = {"longline.Addon": 0}\n'


def write_project(folder, name, *, settings="", spider=PLAIN):
    (folder / name).mkdir()
    (folder / "scrapy.cfg").write_text(f"[settings]\ndefault = {name}.settings\n")
    (folder / name / "__init__.py").touch()
    (folder / name / "settings.py").write_text(f'SPIDER_MODULES = ["{name}.spider"]\n{settings}')
    (folder / name / "spider.py").write_text(spider)


def refusal(folder, *command, **environment):
    """The last thing that a command says before it fails."""
    environment = clean_environment(REDIS_URL=f"unix://{folder}/absent", **environment)
    ended = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 1, ended.stderr
    return ended.stderr


def test_scrapy_playwright_renders_pages_that_javascript_builds(crawl, make_site, tmp_path):
    site, chromium = make_site({"/": SCRIPTED, "/next": SCRIPTED}), shutil.which("chromium")
    assert chromium, "this test needs chromium on PATH"
    (tmp_path / "browsing.py").write_text(f"CHROMIUM = {chromium!r}\n{BROWSING}")

    result = crawl("--spider", "browsing.py", "-a", f"url={site.url()}")

    assert [item["title"] for item in result.pages] == ["built /", "built /next"]
    assert (result.status, result.failures) == (0, [])
    assert "[error" not in result.stderr


def test_a_request_from_a_signal_joins_the_crawl_and_a_failed_start_is_reported(
    crawl, make_site, tmp_path
):
    site = make_site(default="ok")
    (tmp_path / "signalling.py").write_text(SIGNALLING)

    result = crawl("--spider", "signalling.py", "-a", f"origin={site.origin}")

    assert result.page_urls() == [site.url("/opened"), site.url("/started")]
    assert [(f["reason"], f["detail"]) for f in result.failures] == [
        ("callback_error", "ValueError: no more")
    ]
    assert "heard of 2 items" in result.stderr


@pytest.mark.parametrize("spider", ["link", "plain.py"])
class TestDedupe:
    @pytest.fixture
    def run(self, crawl, make_site, tmp_path, spider):
        (tmp_path / "plain.py").write_text(PLAIN)

        def run(pages, **settings):
            site = make_site(pages, default="leaf")
            arguments = [site.url(), "--spider", spider, "--depth", 3]
            result = crawl(*arguments, environment={"PYTHONPATH": PROJECT}, **settings)
            assert len({page["record_id"] for page in result.pages}) == len(site.paths())
            return sorted(site.paths()), result.stderr

        return run

    def test_a_custom_fingerprinter_decides_and_each_duplicate_can_be_logged(self, run):
        pages = {"/": html("/a?s=1", "/a?s=2"), "/a?s=1": html("/a?s=3")}
        own = {"REQUEST_FINGERPRINTER_CLASS": "shop.components.IgnoreQuery"}

        paths, log = run(pages, DUPEFILTER_DEBUG=True, LOG_LEVEL="DEBUG", **own)

        assert paths == ["/", "/a?s=1"]
        logged = [line for line in log.splitlines() if "Filtered duplicate request" in line]
        assert ["s=2" in logged[0], "s=3" in logged[1], len(logged)] == [True, True, 2]

    def test_dedupe_can_be_turned_off(self, run):
        pages = {"/": html("/a", "/b"), "/a": html("/b", "/c"), "/b": html("/c")}

        paths, _ = run(pages, DUPEFILTER_CLASS="scrapy.dupefilters.BaseDupeFilter")

        assert paths == ["/", "/a", "/b", "/b", "/c", "/c", "/c"]


def test_the_link_spider_takes_the_settings_of_a_project_that_is_named(crawl, make_site):
    site = make_site(default="ok")

    crawl(
        site.url(), environment={"PYTHONPATH": PROJECT, "SCRAPY_SETTINGS_MODULE": "shop.settings"}
    )

    assert [hit.headers["X-Stamp"] for hit in site.fetches()] == ["shop"]


def test_a_lone_spider_file_may_have_the_name_of_another_module(crawl, make_site, tmp_path):
    site = make_site({"/": html("/a")}, default="ok")
    (tmp_path / "queue.py").write_text(PLAIN)

    result = crawl(site.url(), "--spider", "queue.py")

    assert result.page_urls() == [site.url(), site.url("/a")]


RUN = [*LONGLINE, "crawler", "--spider", "plain"]
SCRAPY = [sys.executable, "-m", "scrapy", "crawl", "plain"]


@pytest.mark.parametrize("command", [RUN, SCRAPY], ids=["longline", "scrapy"])
def test_an_import_of_scrapy_redis_is_told_its_replacement(tmp_path, command):
    spider = "from scrapy_redis.spiders import RedisSpider\n"
    write_project(tmp_path, "old", settings=ADDON, spider=spider)

    said = refusal(tmp_path, *command)

    assert "spider.py, line 1: No module named 'scrapy_redis'" in said
    assert "does not have scrapy_redis.spiders: subclass scrapy.Spider" in said


@pytest.mark.parametrize("command", [RUN, SCRAPY], ids=["longline", "scrapy"])
def test_old_classes_in_the_settings_stop_the_worker_and_are_all_named(tmp_path, command):
    settings = (
        'SCHEDULER = "scrapy_redis.scheduler.Scheduler"\n'
        'ITEM_PIPELINES = {"crawling.pipelines.KafkaPipeline": 100}\n'
    )
    write_project(tmp_path, "old", settings=ADDON + settings)

    said = refusal(tmp_path, *command)

    assert "SCHEDULER names scrapy_redis.scheduler.Scheduler" in said
    assert "ITEM_PIPELINES names crawling.pipelines.KafkaPipeline" in said
    assert command is SCRAPY or "Traceback" not in said


def test_a_harmful_variable_stops_a_service(tmp_path):
    said = refusal(tmp_path, *LONGLINE, "rest", FLASK_PORT=8080)

    assert said == "Error: Longline does not read the setting FLASK_PORT: use REST_PORT.\n"
