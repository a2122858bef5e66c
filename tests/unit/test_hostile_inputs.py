"""Inputs on which a parser once raised, or took time or memory out of all proportion."""

import gzip
import time
import tracemalloc
from random import Random

import pytest
import zstandard
from scrapy.http import HtmlResponse

from longline_crawler.links import slices
from longline_crawler.links.nesting import may_be_too_deep
from longline_crawler.links.scan import scan
from longline_crawler.links.slices import scan_large
from longline_crawler.middlewares.cookie_jar import cookies_in, with_cookies
from longline_crawler.middlewares.cookie_rules import cookie_in
from longline_crawler.middlewares.unpacking import unpacked
from longline_crawler.spiders.sitemap_reader import read_sitemap
from longline_shared.urls import resolve
from tests.damage import targets
from tests.damage.samples import damaged, zipped
from tests.damage.targets import TARGETS, URL, packed, page, response, seed_file, sitemap

OK, END = b"HTTP/1.1 200 OK\r\n", b"\r\n\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked" + END
HAN = "".join(map(chr, range(0x4E00, 0x9E00))).encode()
EMOJI = "\U0001f600".encode()


def numbered(pattern, count):
    return b"".join(pattern % n for n in range(count))


def links(data):
    targets.read_links(HtmlResponse(URL, body=data, encoding="utf-8"))


SLOW = {
    "end tags that close nothing": (page, lambda: b"<b>" * 70_000 + b"</i>" * 70_000),
    "the same, with ends that are hidden": (
        links,
        lambda: b"<b><!--</b>-->" * 60_000 + b"</i>" * 60_000,
    ),
    "links in links": (links, lambda: b"<a href=x rel=nofollow><div>x" * 40_000),
    "long hosts beyond ASCII": (links, lambda: numbered(b"<a href=//%d" + HAN + b">", 30)),
    "spaces in a reason": (response, lambda: OK[:-2] + b" " * 90_000 + b"x" + END),
    "a long status": (response, lambda: b"HTTP/1.1 " + b"2" * 5_000 + END),
    "a huge length": (response, lambda: OK + b"Content-Length: " + b"9" * 19 + END),
    "a huge chunk": (response, lambda: CHUNKED + b"f" * 30 + b"\r\na"),
    "a chunk below zero": (response, lambda: CHUNKED + b"-" + b"f" * 30 + b"\r\na"),
    "a long date for many cookies": (
        response,
        lambda: (
            OK + b"Date:" + b" x" * 40_000 + b"\nSet-Cookie:a;expires=1 jan 40 1:1:1" * 500 + END
        ),
    ),
    "gzip members before much else": (
        packed,
        lambda: gzip.compress(b"") * 1000 + bytes(30_000_000),
    ),
    "zstd frames before much else": (
        packed,
        lambda: zstandard.compress(b"") * 1000 + bytes(30_000_000),
    ),
    "a sitemap in punycode": (
        sitemap,
        lambda: b"<?xml encoding='punycode'?><urlset>-" + b"a" * 2_000_000,
    ),
    "spaces in a seed": (seed_file, lambda: b"a.test" + b" " * 200_000 + b"b"),
    "many columns": (seed_file, lambda: b"url" + numbered(b",c%d", 30_000)),
    "many broken commands": (seed_file, lambda: b"[\n" + (b"{a" + b" " * 300 + b"}\n") * 20_000),
    "quotes that never close": (seed_file, lambda: b"url,a\n" + b'a","\n' * 10_000),
    "deep YAML": (seed_file, lambda: b"a: " + b"{a: " * 900),
}


@pytest.mark.parametrize("name", SLOW)
@pytest.mark.usefixtures("frozen_heap")
def test_it_is_read_or_refused_in_good_time(name):
    target, make = SLOW[name]
    data, started = make(), time.process_time()

    target(data)

    assert time.process_time() - started < 2.5


LARGE = {
    "links in templates": (links, lambda: b"<template><a href=x>" * 5_000),
    "a long base for each entry": (
        read_sitemap,
        lambda: b"<feed xml:base='/%b/'>" % (b"a" * 60_000) + b"<entry><link href='a'/>" * 2_000,
    ),
    "signs in CDATA": (
        read_sitemap,
        lambda: b"<urlset>%b<url><loc><![CDATA[%b]]></loc>" % (EMOJI, b'"' * 2_000_000),
    ),
}


@pytest.fixture
def memory():
    """Gives the bytes that Python holds, and their peak."""
    tracemalloc.start()
    yield tracemalloc.get_traced_memory
    tracemalloc.stop()


@pytest.mark.parametrize("name", LARGE)
def test_it_is_read_in_little_memory(name, memory):
    target, make = LARGE[name]
    target(make())
    assert memory()[1] < 15_000_000


def test_nothing_long_that_a_site_sends_is_remembered(memory):
    response(OK + b"Content-Type: text/html" + END + b"<a href=//a.test>")
    before, _ = memory()

    for number in range(30):
        long = b"a" * 60_000 + b"%d" % number
        head = b"HTTP/1.1 200 %b\r\nContent-Type: text/html; %b\r\n%b: 1" % (long, long, long)
        response(head + END + b"<a href=http://%b/>" % long)

    assert memory()[0] - before < 1_000_000


def test_a_jar_takes_no_more_cookies_than_the_frontier_keeps_and_still_renews_them():
    lines = [b"c%d=old" % n for n in range(5_000)] + [b"c0=new"]
    jar, _ = with_cookies(b"", (cookie_in(line, resolve(URL), 0) for line in lines), 0)
    values = {cookie.name: cookie.value for cookie in cookies_in(jar)}
    assert (len(values), values[b"c0"]) == (180, b"new")


@pytest.mark.parametrize(
    ("coding", "pack"), [(b"gzip", gzip.compress), (b"zstd", zstandard.compress)]
)
def test_streams_of_many_pieces_are_joined_whole(coding, pack):
    body = Random(1).randbytes(200_000)
    assert unpacked(pack(body) * 2, coding, 400_000) == body * 2


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "cp1251"])
def test_no_pass_gets_a_huge_tag_whole_and_the_links_around_it_are_kept(codec, monkeypatch):
    """What a pass keeps of each attribute is out of tracemalloc's sight."""
    sizes = []
    monkeypatch.setattr(slices, "scan", lambda r, a: sizes.append(len(r.body)) or scan(r, a))
    text = f"<meta charset={codec}><a href=/a>\u0436</a><p {'a ' * 5_000_000}><a href=/b>\u044f</a>"

    found = scan_large(HtmlResponse(URL, body=text.encode(codec)), "Longline", 10)

    assert (found.hrefs, found.texts) == (["/a", "/b"], ["\u0436", "\u044f"])
    assert max(sizes) < 9_000_000


def test_a_deep_page_keeps_every_link_and_a_sound_one_is_not_taken_for_deep():
    deep = HtmlResponse(URL, body=numbered(b"<div><a href=/%d>text</a>", 30_000))
    found = scan_large(deep, "Longline", 100_000)

    assert may_be_too_deep(deep.body)
    assert (found.hrefs, set(found.texts)) == ([f"/{n}" for n in range(30_000)], {"text"})
    assert not may_be_too_deep(b"<p a='>'><!-- b --><br><svg><path d=''/></svg></p>" * 30_000)


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_a_zip_file_is_read_or_refused_whichever_of_its_bytes_is_wrong(byte):
    whole = zipped(b"a.test")
    for place in range(len(whole)):
        seed_file(whole[:place] + byte + whole[place + 1 :])


@pytest.mark.parametrize("target", TARGETS)
def test_each_parser_keeps_its_contract_on_damaged_samples(target):
    random = Random(1)
    for _ in range(100):
        target(damaged(random, TARGETS[target]))
