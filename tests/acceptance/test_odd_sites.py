"""Sites that a browser copes with, where it takes more than one response to show the result."""

import gzip
import ssl
import threading

import pytest

from benchmarks.certificates import Authority
from tests.support.fetching import FORBIDDEN, OPEN_NETWORKS
from tests.support.site import Reply, html, redirect

SPIDER = """
import scrapy

class Own(scrapy.Spider):
    name = "own"

    def parse(self, response):
        url = response.url.removesuffix("/") + "/a?q='x'"
        yield scrapy.Request(url, self.end, meta={"verbatim_url": True}, cookies={"own": 1})

    def end(self, response):
        yield {"url": response.url}
"""


def urlset(*locations, start="", end="</urlset>"):
    entries = "".join(f"<url><loc>{location}</loc></url>" for location in locations)
    return f'{start}<?xml version="1.0"?><urlset>{entries}{end}'


def paths_of(result, site):
    own = (url for url in result.page_urls() if url.startswith(site.url()))
    return [url.removeprefix(site.origin) for url in own]


def test_a_dropped_keep_alive_connection_costs_no_retry_and_no_wait(crawl, make_site):
    seen, drops = threading.local(), []

    def answer(hit):
        seen.count = getattr(seen, "count", 0) + 1
        if seen.count == 2:
            drops.append(hit)
        return Reply(html(f"/{min(int(hit.path[1:]) + 1, 20)}"), drop=seen.count == 2)

    site = make_site(default=answer)

    result = crawl(site.url("/0"), "--depth", 20, "--patience", 0, RETRY_TIMES=0)

    assert (len(result.pages), result.failures, len(drops) >= 10) == (21, [], True)
    assert site.fetches()[-1].time - site.fetches()[0].time < 5


def test_a_missing_intermediate_is_fetched_under_the_address_rule(crawl, make_site, tmp_path):
    issuer = Authority(tmp_path / "issuer.pem", Authority(tmp_path / "root.pem"))
    certificate = (tmp_path / "issuer.pem").read_bytes()
    stores = [make_site(default=certificate, address=address) for address in (None, FORBIDDEN)]
    sites = []
    for store in stores:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        sites.append(site := make_site(default="page", tls=context))
        issuer.issue([site.address], tmp_path / "own.pem", issuer_at=store.url("/issuer"))
        context.load_cert_chain(tmp_path / "own.pem")

    result = crawl(
        *(site.url() for site in sites),
        *("--patience", 0),
        environment={"SSL_CERT_FILE": str(tmp_path / "root.pem")},
        ALLOWED_NETWORKS=OPEN_NETWORKS,
        RETRY_TIMES=0,
    )

    assert result.page_urls() == [sites[0].url()]
    assert [(f["url"], f["reason"]) for f in result.failures] == [(sites[1].url(), "tls")]
    assert stores[1].connections == 0


def test_a_spider_of_ones_own_has_verbatim_urls_and_a_browsers_cookies(crawl, make_site, tmp_path):
    cookies = ["a=b\x01c", "token", "b=caf\xe9", 'c="d e"; Version=x']
    site = make_site({"/": Reply(headers={"Set-Cookie": cookies})}, default="page")
    (tmp_path / "own.py").write_text(SPIDER)

    result = crawl(site.url(), "--spider", "own.py", "--cookie", "given=1")

    (hit,) = site.fetches("/a?q='x'")
    assert hit.headers["Cookie"] == 'given=1; token; b=caf\xe9; c="d e"; own=1'
    assert (len(result.pages), result.failures) == (1, [])


def test_frames_refreshes_and_robots_rules_decide_what_is_followed(crawl, make_site):
    other, rules = make_site(default="page"), "\ufeffUser-agent: *\r\nDisallow: /private\r\n"
    starts = {
        "/frame": "<frameset><frame src=/in-frame></frameset>",
        "/iframe": f"<iframe src=/in-iframe></iframe><iframe src={other.url()}></iframe>",
        "/header": Reply("page", headers={"Refresh": "0; url=/refreshed"}),
        "/slow": "<meta http-equiv=refresh content='90; url=/logout'>Account",
        "/nofollow": '<meta name=robots content="noindex;nofollow"><a href=/barred>x</a>',
    }
    site = make_site(starts, default="page")
    marked = [
        make_site({"/robots.txt": rules.encode(codec)}, default=html("/private", "/public"))
        for codec in ("utf-16-le", "utf-16-be")
    ]

    seeds = [*map(site.url, starts), *(one.url() for one in marked)]
    result = crawl(*seeds, "--scope", "all", ALLOWED_NETWORKS=OPEN_NETWORKS)

    assert paths_of(result, site) == sorted([*starts, "/in-frame", "/in-iframe", "/refreshed"])
    assert other.connections == 0
    assert [one.paths() for one in marked] == [["/", "/public"]] * 2


def test_a_sloppy_sitemap_gives_its_urls_and_reports_what_cannot_be_read(crawl, make_site):
    site = make_site(default="page")
    maps = {
        "/space.xml": urlset("/s?a=1&amp;b=2", start="\n "),
        "/bare.xml": urlset("/p?x=1&copy=2", "/q?a=1&amp;b=2"),
        "/bad.xml": urlset("", "http://[", "/after"),
        "/short.xml": urlset("/whole", end="<url><loc>/hal"),
    }
    site.pages = maps | {"/robots.txt": "".join(f"Sitemap: {site.url(p)}\n" for p in maps)}

    result = crawl(site.url(), "--sitemaps")

    listed = ["/", "/after", "/p?x=1&copy=2", "/q?a=1&b=2", "/s?a=1&b=2", "/whole"]
    assert paths_of(result, site) == listed
    assert {failure["reason"] for failure in result.failures} == {"bad_sitemap"}
    unread = "of its entries had no URL that can be read"
    assert sorted((failure["url"], failure["detail"]) for failure in result.failures) == [
        (site.url("/bad.xml"), f"2 {unread}: entry 1, entry 2 ('http://[')"),
        (site.url("/short.xml"), f"1 {unread}: entry 2"),
        (site.url("/short.xml"), "it breaks off at entry 2"),
    ]


@pytest.mark.parametrize("obeys", [True, False])
def test_a_sitemap_may_be_elsewhere_a_feed_or_the_seed_itself(crawl, make_site, obeys):
    site, store, news, old = (make_site(default="page") for _ in range(4))
    hidden = make_site(address=FORBIDDEN)
    named = [store.url("/index.xml"), hidden.url("/map.xml"), site.url("/rss"), site.url("/atom")]
    index = "<sitemapindex><sitemap><loc>/map.xml</loc></sitemap></sitemapindex>"
    store.pages = {"/index.xml": index, "/map.xml": urlset(site.url("/a"), store.url("/foreign"))}
    site.pages = {
        "/robots.txt": "".join(f"Sitemap: {url}\n" for url in named),
        "/rss": f"<rss><channel><item><link>{site.url('/b')}</link></item></channel></rss>",
        "/atom": f"<feed><entry><link href='{site.url('/c')}'/></entry></feed>",
    }
    news.pages["/news-map.xml"] = urlset(news.url("/story"))
    old.pages = {"/old": redirect("/index.gz"), "/index.gz": gzip.compress(index.encode())}
    old.pages["/map.xml"] = urlset(old.url("/d"))

    seeds = [site.url(), news.url("/news-map.xml"), old.url("/old")]
    options = ["--sitemaps", "--cookie", "id=secret", "--patience", 0]
    result = crawl(*seeds, *options, ALLOWED_NETWORKS=OPEN_NETWORKS, ROBOTSTXT_OBEY=obeys)

    found = [paths_of(result, one) for one in (site, store, news, old)]
    assert found == [["/", "/a", "/b", "/c"], [], ["/story"], ["/d"]]
    assert [(f["url"], f["reason"]) for f in result.failures] == [(named[1], "forbidden_address")]
    assert hidden.connections == 0
    assert [hit.headers.get("Cookie") for hit in store.fetches()] == [None, None]
