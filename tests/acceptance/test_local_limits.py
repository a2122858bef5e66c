"""Politeness, cookies and the address rule under `longline crawl`, and for custom spiders."""

from tests.support.site import Reply, html, redirect
from tests.support.timing import gaps, times

NOTHING_ALLOWED = {"/robots.txt": "User-agent: *\nDisallow: /"}
SPIDER = """
import scrapy
from scrapy.exceptions import IgnoreRequest


class Awaiting(scrapy.Spider):
    name = "awaiting"
    custom_settings = {"DOWNLOAD_DELAY": 0.5}

    async def parse(self, response):
        for href in response.css("a::attr(href)").getall():
            try:
                answer = await self.crawler.engine.download_async(response.follow(href))
                yield {"url": href, "result": answer.status}
            except IgnoreRequest as error:
                yield {"url": href, "result": error.reason}
"""
JARS = """
import scrapy


class Jars(scrapy.Spider):
    name = "jars"

    def parse(self, response):
        for jar in (1, 2):
            meta = {"cookiejar": jar}
            yield response.follow(f"/login/{jar}", self.inside, meta=meta, cookies={"own": "x"})
        yield response.follow("/bare", self.end, meta={"dont_merge_cookies": True})

    def inside(self, response):
        jar = response.meta["cookiejar"]
        yield response.follow(f"/inside/{jar}", self.end, meta={"cookiejar": jar})

    def end(self, response):
        pass
"""


def test_a_local_crawl_trusts_its_seeds_hosts_and_no_others(crawl, make_site):
    other = make_site(default="page")
    site = make_site({"/": html("/a", other.url(), "/away"), "/away": redirect(other.url("/b"))})

    result = crawl(site.url(), "--scope", "all")

    assert result.page_urls() == [site.url(), site.url("/a")]
    assert [record["reason"] for record in result.failures] == ["forbidden_address"] * 2
    assert other.connections == 0


def test_robots_txt_is_read_again_when_it_has_expired(crawl, make_site):
    def change_rules(hit):
        site.pages |= NOTHING_ALLOWED
        return Reply(html("/next"), delay=2.2)

    site = make_site({"/": change_rules})

    result = crawl(site.url(), ROBOTSTXT_CACHE_TIME=2)

    assert [(r["url"], r["reason"]) for r in result.failures] == [(site.url("/next"), "robots")]


def test_robotstxt_obey_off_ignores_the_file_and_nofollow_but_still_finds_sitemaps(
    crawl, make_site
):
    site = make_site({"/": '<meta name="robots" content="nofollow">' + html("/a")}, default="page")
    site.pages["/robots.txt"] = f"User-agent: *\nDisallow: /\nSitemap: {site.url('/map')}"
    site.pages["/map"] = site.url("/b")

    result = crawl(site.url(), "--sitemaps", ROBOTSTXT_OBEY=False)

    assert result.page_urls() == [site.url(), site.url("/a"), site.url("/b")]


def test_fetches_that_skip_the_queue_through_another_handler_keep_every_rule(
    crawl, make_site, tmp_path
):
    other = make_site(default="page")
    pages = {"/": html("/a", "/private", other.url(), "/b", "/c")}
    site = make_site(pages | {"/robots.txt": "User-agent: *\nDisallow: /private"}, default="page")
    (tmp_path / "awaiting.py").write_text(SPIDER)
    handlers = '{"http": "scrapy.core.downloader.handlers.http11.HTTP11DownloadHandler"}'

    result = crawl(site.url(), "--spider", "awaiting.py", DOWNLOAD_HANDLERS=handlers)

    refused = {"/private": "robots", other.url(): "forbidden_address"}
    results = {item["url"]: item["result"] for item in result.pages}
    assert results == dict.fromkeys(("/a", "/b", "/c"), 200) | refused
    assert other.connections == 0
    assert sum(gaps(times(site))) > 1.2


def test_a_spiders_cookie_jars_stay_apart(crawl, make_site, tmp_path):
    site = make_site(default=lambda hit: Reply(headers={"Set-Cookie": f"from={hit.path}; Path=/"}))
    (tmp_path / "jars.py").write_text(JARS)

    crawl(site.url(), "--spider", "jars.py", "--workers", 2)

    sent = {hit.path: hit.headers.get("Cookie") for hit in site.fetches()}
    assert (sent["/bare"], sent["/login/1"]) == (None, "own=x")
    for jar in (1, 2):
        assert f"from=/login/{jar}" in sent[f"/inside/{jar}"].split("; ")
