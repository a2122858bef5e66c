"""Reading the kinds of sitemap, well-formed or not."""

import time

import pytest

from longline_crawler.spiders.sitemap_reader import read_sitemap

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "locations"),
    [
        ("<urlset><url><loc><![CDATA[/é?a&amp;b]]></loc></url></urlset>", ["/é?a&amp;b"]),
        ("<urlset><!-- <url><loc>/a</loc></url> --><url><loc>/&#98;</loc></url></urlset>", ["/b"]),
        ("<s:urlset><s:url><i:loc>/i</i:loc><s:loc>/a</s:loc></s:url></s:urlset>", ["/a"]),
        ("<urlset><url><loc>/a</url><url><loc>/b</loc><url/></urlset>", ["", "/b", ""]),
        (f"<!DOCTYPE u [{LAUGHS}]><urlset><url><loc>/&e12;</loc></url></urlset>", ["/&e12;"]),
        ("<rss><link>/</link><item><guid>http://a.test/</guid></item></rss>", ["http://a.test/"]),
        ("<rss><item><guid>17</guid></item></rss>", [""]),
        ("<rdf:RDF><items/><item rdf:about='x'><link>/a</link></item></rdf:RDF>", ["/a"]),
        ("<feed><entry><link rel='edit' href='/e'/><link href='/a'/></entry></feed>", ["/a"]),
        ("\nhttp://a.test/1\r\nhttp://a.test/2", ["http://a.test/1", "http://a.test/2"]),
        ("<urlset/>", []),
    ],
)
def test_each_entry_is_read_by_itself(text, locations, codec):
    assert read_sitemap(text.encode(codec)) == (False, locations, False)


def test_the_declared_encoding_is_used():
    text = "<?xml version='1.0' encoding='koi8-r'?><urlset><url><loc>/я</loc></url></urlset>"
    assert read_sitemap(text.encode("koi8-r")).locations == ["/я"]


def test_a_page_that_shows_a_sitemap_is_none():
    with pytest.raises(ValueError, match="not a sitemap"):
        read_sitemap(b"<!doctype html><html><urlset><url><loc>/a</loc></url></urlset>")


@pytest.mark.parametrize("piece", [b"<!--", b"<![CDATA[", b"<loc ", b"<loc>", b"&#1"])
@pytest.mark.usefixtures("frozen_heap")
def test_what_is_never_closed_takes_no_longer_to_read(piece):
    started = time.process_time()
    assert read_sitemap(b"<urlset><url>" + piece * 200_000).locations == [""]
    assert time.process_time() - started < 2


def test_an_atom_entry_has_its_own_link_under_every_base():
    feed = (
        b'<feed xml:base="http://a.test/x/"><entry xml:base="y/">'
        b'<source><link href="/other"/></source><link href="z?a=1&amp;b=2"/></entry></feed>'
    )
    assert read_sitemap(feed).locations == ["http://a.test/x/y/z?a=1&b=2"]
