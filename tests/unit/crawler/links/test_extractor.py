"""`longline.LinkExtractor`, with Scrapy's extractor as the oracle."""

import copy
import inspect
import random
import subprocess
import sys
import time
from urllib.parse import urljoin

import pytest
from scrapy.http import HtmlResponse, TextResponse, XmlResponse
from scrapy.linkextractors import LinkExtractor as ScrapyExtractor
from scrapy.linkextractors import lxmlhtml
from w3lib.url import safe_url_string

from longline import LinkExtractor
from longline_crawler import internals
from tests.support.odd_urls import BASES, odd_href
from tests.support.site import DOCS

URL = "http://example.org/a/page.html"
PAGE = """<title>t</title><link href=/style><div id=menu><a href=" one.html ">One</a>
<a href=one.html#top rel="external, NoFollow">One <b>again</b></a><a href=one.html>Two</a>
<a href="/q?b=2&amp;a=1">query</a><a href="/q?a=1&amp;b=2#x">same</a><a href="/q?é=é">café</a></div>
<p><map><area href=/area alt=Area rel=nofollow></map><a href=/area>area</a><a name=here>no</a>
<a href=//sub.example.org/x.PDF>pdf</a><a href=https://other.test/#y>other</a><a href>self</a>
<a href=mailto:a@b.test>mail</a><a href="javascript:go('/js')">js</a><a href=ftp://f.test/>ftp</a>
<img src=/picture data-url=/data><a href=one.html#end rel=nofollowing>One</a>"""
ARGUMENTS = [
    {},
    {"allow": "one|q"},
    {"allow": "#top"},
    {"deny": ["#", "area"]},
    {"allow_domains": "example.org"},
    {"deny_domains": ["sub.example.org", "other.test"]},
    {"restrict_xpaths": ["//p", "//div", "//a"]},
    {"restrict_css": "#menu"},
    {"restrict_text": "Two|again|same"},
    {"tags": ("img", "link"), "attrs": ("src", "href")},
    {"tags": "*", "attrs": "*", "deny_attrs": "rel"},
    {"deny_tags": "area"},
    {"canonicalize": True},
    {"unique": False},
    {"strip": False},
    {"deny_extensions": []},
    {"deny_extensions": "html"},
    {"schemes": ()},
    {"schemes": ["ftp", "mailto"]},
    {"process_value": lambda url: url.split("'")[1] if "'" in url else url.partition("#")[0]},
    {"process_value": lambda url: None if "one" in url else url},
]


@pytest.fixture(autouse=True)
def untouched_oracle(monkeypatch):
    monkeypatch.setattr(lxmlhtml, "urljoin", urljoin)
    monkeypatch.setattr(lxmlhtml, "safe_url_string", safe_url_string)


def page(body=PAGE, url=URL, encoding="utf-8", cls=HtmlResponse):
    body = body if isinstance(body, bytes) else body.encode(encoding, "xmlcharrefreplace")
    return cls(url, body=body, encoding=encoding)


def assert_same(ours, theirs, response):
    """Both before the page's tree is built, and after."""
    streamed = ours.extract_links(response)
    expected = theirs.extract_links(response)
    assert streamed == expected, response.url
    assert ours.extract_links(response) == expected, response.url
    return expected


def test_every_argument_of_scrapys_is_taken_and_tried():
    assert inspect.signature(LinkExtractor) == inspect.signature(ScrapyExtractor)
    assert set().union(*ARGUMENTS) == set(inspect.signature(ScrapyExtractor).parameters)


@pytest.mark.parametrize("first", ARGUMENTS, ids=lambda arguments: ",".join(arguments))
def test_any_two_arguments_give_scrapys_links(first):
    for second in ARGUMENTS:
        extractors = LinkExtractor(**first | second), ScrapyExtractor(**first | second)
        for url, encoding in [(URL, "utf-8"), (f"{URL}x?y", "utf-8"), (URL, "cp1252")]:
            assert_same(*extractors, page(url=url, encoding=encoding))


@pytest.mark.parametrize("manual", ["postgresql-doc-*/html", "python3*/html", "sqlite3"])
def test_a_manuals_pages_give_scrapys_links(manual):
    paths = sorted(sorted(DOCS.glob(f"{manual}/index.html"))[-1].parent.rglob("*.html"))
    extractors, links = (LinkExtractor(), ScrapyExtractor()), 0
    for path in random.Random(0).sample(paths, 60):
        response = HtmlResponse(f"http://example.org{path}", body=path.read_bytes())
        links += len(assert_same(*extractors, response))
    assert links > 500


@pytest.mark.parametrize("seed", range(4))
def test_odd_hrefs_give_scrapys_links_whichever_page_had_them_first(seed):
    rng = random.Random(seed)
    arguments = {"unique": False, "schemes": (), "strip": seed % 2, "canonicalize": seed == 3}
    extractors = LinkExtractor(**arguments), ScrapyExtractor(**arguments)
    anchors = "".join(f'<a href="{odd_href(rng)}">{n}</a>' for n in range(300))
    for url in BASES:
        assert_same(*extractors, page(anchors, url, rng.choice(["utf-8", "utf-8", "shift_jis"])))
        assert_same(*extractors, page(f'<base href="{url}">{anchors}'))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "koi8-r"])
@pytest.mark.parametrize(
    "body",
    [
        "",
        "<a href=/1>one<div><a href=/2>two</a>three</div></a>",
        "<a href=/1>one<area href=/2>two</a>",
        "<a href=/1>/2</a><a href=/2>/2</a><a href=/1></a>",
        "<a href=/1>жук &amp; &nbsp;<!-- no --><script>x</script>\r\n</a>",
        "<template><a href=/1>one</a></template><noscript><a href=/2>two</a></noscript>",
        "<svg><title>t</svg><a href=/1>one</a>",
        "<textarea><a href=/1></a></textarea><A HREF=/2 href=/3 REL=NOFOLLOW>two",
        "<a href=/\0x>o\0ne</a><\0a href=/2>two</a>",
        "<html><body><a href=/1>one</a></body></html><a href=/2>two</a>",
        "<base href=ftp://f.test/x/><a href=y>one</a><a href=http:z>two</a><meta",
    ],
)
def test_odd_markup_gives_scrapys_links(body, encoding):
    assert_same(LinkExtractor(), ScrapyExtractor(), page(body, encoding=encoding))


def test_bytes_that_are_not_utf_8_give_scrapys_links():
    body = b"\xef\xbb\xbf<a href=/\xe9>caf\xe9 \xf0\x9f</a>"
    assert_same(LinkExtractor(), ScrapyExtractor(), page(body))


@pytest.mark.parametrize("cls", [XmlResponse, TextResponse])
def test_other_responses_give_scrapys_links(cls):
    body = '<html xmlns="http://www.w3.org/1999/xhtml"><a href="/1">one</a></html>'
    assert assert_same(LinkExtractor(), ScrapyExtractor(), page(body, cls=cls))


def test_no_tree_is_built_but_a_changed_one_is_followed():
    extractor, response = LinkExtractor(), page()
    before = extractor.extract_links(response)
    assert not internals.has_tree(response)
    response.css("#menu").drop()
    assert assert_same(extractor, ScrapyExtractor(), response) != before


def test_filters_can_be_changed_during_a_crawl_and_in_a_copy():
    ours, theirs = (cls(allow_domains="example.org") for cls in (LinkExtractor, ScrapyExtractor))
    before, other = assert_same(ours, theirs, page()), copy.deepcopy(ours)
    for extractor in (ours, theirs):
        extractor.allow_domains.add("other.test")
    assert assert_same(ours, theirs, page()) != before
    assert other.extract_links(page()) == before


def test_a_subclass_can_replace_a_step():
    step = {"_link_allowed": lambda self, link, schemes: link.nofollow}
    extractors = (type("Own", (cls,), step)() for cls in (LinkExtractor, ScrapyExtractor))
    assert len(assert_same(*extractors, page())) == 2


def test_a_subclass_can_have_private_names_of_its_own():
    own = type("Own", (LinkExtractor,), dict.fromkeys(["_links", "_memory", "_resolve"]))
    assert_same(own(), ScrapyExtractor(), page())


@pytest.mark.usefixtures("frozen_heap")
def test_anchors_that_are_never_closed_each_keep_their_own_text():
    started = time.process_time()
    body = "".join(f"<a href=/{n}>text {n}<div>" for n in range(10_000))
    links = LinkExtractor().extract_links(page(body))
    assert [link.text for link in links] == [f"text {n}" for n in range(10_000)]
    assert time.process_time() - started < 5


def test_it_is_imported_on_first_use_and_leaves_plain_scrapy_as_it_is():
    code = """
import sys, longline
assert "scrapy" not in sys.modules
import scrapy, w3lib.url
from scrapy.spiders import CrawlSpider, Rule
class Plain(CrawlSpider):
    name, rules = "plain", [Rule(longline.LinkExtractor())]
page = scrapy.http.HtmlResponse("http://example.org/", body=b"<a href=x>")
print(*Plain()._requests_to_follow(page))
assert "twisted.internet.reactor" not in sys.modules
assert scrapy.http.request.safe_url_string is w3lib.url.safe_url_string
"""
    assert subprocess.check_output([sys.executable, "-c", code]) == b"<GET http://example.org/x>\n"
