"""Links, text, compression and sitemaps."""

import base64
import gzip
import re
import sys
import zlib
from urllib.parse import urljoin

import brotli
import pytest
from lxml import etree

from tests.support.name_server import dns_fixture  # noqa: F401
from tests.support.side_by_side import begun, own_cluster, side_by_side  # noqa: F401
from tests.support.site import DOCS, Reply, html, redirect

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


@pytest.fixture(scope="module")
def shared_cluster(kafka_hosts, tmp_path_factory, dns):
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("results")) as cluster:
        yield cluster.start(DNS_SERVERS=dns.address)


def typed(body, kind):
    return Reply(body, headers={"Content-Type": kind})


def links_of(page):
    return [link["url"] for link in page["links"]]


@side_by_side
def test_links_are_resolved_and_fetched_as_a_browser_would(case):
    targets = {
        " \n spaced\t.html ": "/dir/spaced.html",
        "..\\back\\slash": "/back/slash",
        "../../../above": "/above",
        "%2e%2E/dots": "/dots",
        "http:scheme-only": "/dir/scheme-only",
        "?page=2#top": "/dir/page?page=2",
        "/a b/é?q=a b&amp;r=é": "/a%20b/%C3%A9?q=a%20b&r=%C3%A9",
        "/kept?z=%2f&a=|&z=%7e+": "/kept?z=%2f&a=|&z=%7e+",
        "/100%": "/100%",
    }
    site = case.site(default="page")
    hidden = f"<!-- {html('/comment')} --><script>'{html('/script')}'</script>"
    area = f"<map><area href='HTTP://{site.address}:{site.port}/area'></map>"
    site.pages["/dir/page"] = html(*targets, "mailto:a@b.test", "http://[oops") + hidden + area
    case.crawl(site.url("/dir/page"), maxdepth=1)
    yield
    paths = [*targets.values(), "/area"]
    assert links_of(case.pages()[site.url("/dir/page")]) == list(map(site.url, paths))
    assert sorted(site.paths()) == sorted(["/dir/page", *paths])
    assert {page["url"] for page in case.pages().values()} == set(map(site.url, site.paths()))


@side_by_side
def test_the_first_base_element_decides_where_links_lead(case):
    site, other = case.site(default="page"), case.site(default="page")
    bases = {"/1": "/deep/file", "/2": other.origin, "/3": "http://[oops"}
    for path, base in bases.items():
        site.pages[path] = f'<base href="{base}"><base href="/second/">' + html("x", "/y")
    case.crawl(*map(site.url, bases), maxdepth=1)
    yield
    assert [links_of(case.pages()[site.url(path)]) for path in bases] == [
        [site.url("/deep/x"), site.url("/y")],
        [other.url("/x"), other.url("/y")],
        [site.url("/x"), site.url("/y")],
    ]


@side_by_side
def test_an_international_name_is_fetched_by_its_ascii_form(case, dns):
    site = case.site(default="page")
    books, street = dns.name("xn--bcher-kva.test", site), dns.name("xn--strae-oqa.test", site)
    site.pages["/"] = typed(html(f"//Straße.test:{site.port}/a"), "text/html; charset=utf-8")
    case.crawl(f"http://BÜCHER.test:{site.port}", maxdepth=1)
    yield
    assert set(case.pages()) == {f"{books}/", f"{street}/a"}
    assert site.fetches("/a")[0].headers["Host"] == street.removeprefix("http://")


@side_by_side
def test_a_query_is_written_in_the_pages_encoding_and_a_path_in_utf_8(case):
    cases = {
        "shift_jis": ("/日?q=日", "/%E6%97%A5?q=%93%FA"),
        "windows-1252": ("/é?q=é€&#26085;", "/%C3%A9?q=%E9%80%26%2326085%3B"),
        "koi8-r": ("/k?q=я", "/k?q=%D1"),
        "utf-16": ("/u?q=я", "/u?q=%D1%8F"),
    }
    pages = {
        f"/{name}": typed(html(href).encode(name), f"text/html; charset={name}")
        for name, (href, _) in cases.items()
    }
    site = case.site(pages, default="page")
    case.crawl(*map(site.url, pages), maxdepth=1)
    yield
    assert set(case.pages()) == set(map(site.url, [*pages, *(path for _, path in cases.values())]))


@side_by_side
def test_a_redirect_leads_where_it_would_in_a_browser(case):
    site = case.site(default="page")
    targets = {
        "/é?q=é".encode().decode("latin-1"): "/%C3%A9?q=%C3%A9",
        "/a b": "/a%20b",
        "/kept?z=%2f&a=|": "/kept?z=%2f&a=|",
        "\\back\\slash": "/back/slash",
        f"HTTP://{site.address}:{site.port}/x/%2e%2e/dots#part": "/dots",
        f"//user:password@{site.address}:{site.port}/login": "/login",
    }
    site.pages = {f"/{n}": redirect(location) for n, location in enumerate(targets)}
    case.crawl(*map(site.url, site.pages))
    yield
    pages = case.pages()
    assert [pages[site.url(p)]["url"] for p in site.pages] == [*map(site.url, targets.values())]
    assert sorted(site.paths()) == sorted([*site.pages, *targets.values()])


@side_by_side
def test_a_meta_refresh_is_followed_unless_it_reloads_or_waits_long(case):
    def refresh(content):
        return f'<meta http-equiv="Refresh" content="{content}">text'

    pages = {
        "/soon": '<base href="/new/">' + refresh("2; URL='place'"),
        "/reload": refresh("5"),
        "/timeout": refresh("900; url=/logout"),
        "/noscript": f"<noscript>{refresh('0; url=/plain')}</noscript>",
    }
    site = case.site(pages, default="page")
    case.crawl(*map(site.url, pages))
    yield
    landed = [case.pages()[site.url(path)]["url"] for path in pages]
    assert landed == list(map(site.url, ["/new/place", "/reload", "/timeout", "/noscript"]))


@side_by_side
def test_every_compression_that_is_offered_is_understood(case):
    text = "<p>Grüße " * 20_000 + html("/linked")
    encoders = [("gzip", gzip.compress), ("br", brotli.compress), ("zstd", zstd.compress)]
    encoders += [("deflate", zlib.compress), ("deflate", lambda b: zlib.compress(b, wbits=-15))]
    pages = {
        f"/{n}": Reply(encode(text.encode()), headers={"Content-Encoding": name})
        for n, (name, encode) in enumerate(encoders)
    }
    site = case.site(pages, default="page")
    case.crawl(*map(site.url, pages), maxdepth=1)
    yield
    for path in pages:
        page = case.pages()[site.url(path)]
        assert (page["body"], links_of(page)) == (text, [site.url("/linked")])
    assert set(site.fetches()[0].headers["Accept-Encoding"].split(", ")) == dict(encoders).keys()


@side_by_side
def test_text_is_decoded_as_a_browser_would_and_other_bodies_are_kept_exactly(case):
    meta = '<meta charset="koi8-r">да'
    texts = {
        "/bom": (typed("\ufeffé".encode(), "text/html; charset=iso-8859-1"), "é"),
        "/header": (typed(meta.encode(), "text/html; charset=utf-8"), meta),
        "/meta": (typed(meta.encode("koi8-r"), "text/html"), meta),
        "/latin": (typed(b"\x80 \x93a\x94", "text/html; charset=iso-8859-1"), "€ “a”"),
        "/broken": (typed(b"a\xffb", "text/plain; charset=utf-8"), "a\ufffdb"),
        "/json": (typed('{"a": "é"}'.encode(), "application/json"), '{"a": "é"}'),
    }
    binary = bytes(range(256))
    pages = {path: reply for path, (reply, _) in texts.items()}
    site = case.site(pages | {"/image": typed(binary, "image/png")})
    case.crawl(*map(site.url, site.pages))
    yield
    found = {path: case.pages()[site.url(path)] for path in site.pages}
    assert {p: found[p]["body"] for p in texts} == {p: text for p, (_, text) in texts.items()}
    assert found["/image"]["body_encoding"] == "base64"
    assert base64.b64decode(found["/image"]["body"]) == binary


def sitemap(*urls, kind="urlset", entry="url"):
    entries = "".join(f"<{entry}><loc>\n {url} </loc></{entry}>" for url in urls)
    namespace = "http://www.sitemaps.org/schemas/sitemap/0.9"
    return f'<?xml version="1.0"?><{kind} xmlns="{namespace}">{entries}</{kind}>'


def index(*urls):
    return sitemap(*urls, kind="sitemapindex", entry="sitemap")


@side_by_side
def test_sitemaps_add_the_urls_in_scope_from_robots_txt_indexes_and_gzip_files(case):
    site, other = case.site(default="page"), case.site(default="page")
    url, files = site.url, ["/index.xml", "/a.xml.gz", "/moved.xml", "/bad.xml", "/gone.xml"]
    listed = [url("/a?x=1&amp;y=2"), url("/private"), url("/denied"), other.url(), url("/")]
    site.pages = {
        "/robots.txt": f"Sitemap: {url('/index.xml')}\nUser-agent: *\nDisallow: /private",
        "/index.xml": index(*map(url, files), other.url("/sitemap.xml")),
        "/a.xml.gz": typed(gzip.compress(sitemap(*listed).encode()), "application/gzip"),
        "/moved.xml": redirect("/list.txt"),
        "/list.txt": typed(f"\ufeff{url('/b')}\r\n\r\n{url('/c')}\r\n", "text/plain"),
        "/bad.xml": "<html>Sorry</html>",
        "/gone.xml": Reply(status=404),
    }
    case.crawl(url(), sitemaps=True, scope="host", deny_regex=["denied"])
    yield
    assert set(case.pages()) == set(map(url, ["/", "/a?x=1&y=2", "/b", "/c"]))
    bad = dict.fromkeys([url("/bad.xml"), url("/gone.xml")], "bad_sitemap")
    assert case.reasons() == bad | {url("/private"): "robots"}
    assert (case.finished()["pages"], other.connections) == (4, 0)
    assert len({hit.path for hit in site.hits}) == len(site.hits)


@side_by_side
def test_the_usual_sitemap_is_tried_within_the_page_cap_and_only_when_asked(case):
    site, without = case.site(default="page"), case.site({"/": "page"})
    site.pages["/sitemap.xml"] = sitemap(*[site.url(f"/{n}") for n in range(50)])
    case.crawl(site.url(), name="capped", sitemaps=True, max_pages=10)
    case.crawl(site.url(), name="unasked")
    case.crawl(without.url(), name="without", sitemaps=True)
    yield
    assert [len(case.pages(name)) for name in ("capped", "unasked", "without")] == [10, 1, 1]
    assert (case.failures("without"), without.paths()) == ({}, ["/", "/sitemap.xml"])


@side_by_side
def test_a_sitemap_cannot_nest_for_ever_expand_without_bound_or_read_files(case, tmp_path_factory):
    file = tmp_path_factory.mktemp("sitemap") / "private.txt"
    file.write_text("private")
    endless = case.site({"/": "page"}, default=lambda hit: index(endless.url(hit.path + "x")))
    bomb = case.site({"/": "page", "/sitemap.xml": index("/z.gz")})
    bomb.pages["/z.gz"] = gzip.compress(bytes(60_000_000), 1)
    entity = case.site(default="page")
    doctype = f'?><!DOCTYPE urlset [<!ENTITY e SYSTEM "{file.as_uri()}">]>'
    entity.pages["/sitemap.xml"] = sitemap(entity.url("/x&e;")).replace("?>", doctype)
    case.crawl(endless.url(), bomb.url(), entity.url(), sitemaps=True)
    yield
    bad = [endless.url("/sitemap.xmlxxx"), bomb.url("/z.gz")]
    assert case.reasons() == dict.fromkeys(bad, "bad_sitemap")
    assert "/sitemap.xml" in entity.paths()
    assert "private" not in "".join(entity.paths())


def walk(files, paths):
    """The text of each file that links reach, by Python's codecs and libxml2's parser."""
    texts, waiting = {}, set(paths)
    while waiting:
        path = waiting.pop()
        data = files[path].read_bytes()
        label = re.search(rb"charset=([\w-]+)", data)[1].decode().lower()
        texts[path] = data.decode({"iso-8859-1": "cp1252", "euc-kr": "cp949"}.get(label, label))
        hrefs = etree.HTML(data, etree.HTMLParser(encoding="latin1")).xpath("//a/@href")
        links = {urljoin(path, href) for href in {href.partition("#")[0] for href in hrefs}}
        waiting |= (links & files.keys()) - texts.keys()
    return texts


@side_by_side
def test_each_page_of_apaches_manual_has_the_right_text_in_every_language(case):
    folder = DOCS / "apache2-doc/manual"
    # Debian fills the gaps in a translation with links to the English files.
    files = {
        f"/{f.relative_to(folder)}": f for f in folder.glob("*/**/*.html") if not f.is_symlink()
    }
    site = case.site({path: file.read_bytes() for path, file in files.items()})
    starts = [path for path in files if re.fullmatch("/[^/]+/index.html", path)]
    case.crawl(*map(site.url, starts), maxdepth=100, scope="host")
    yield
    texts = walk(files, starts)
    pages = {
        url.removeprefix(site.origin): page
        for url, page in case.pages().items()
        if page["status_code"] == 200
    }
    assert pages.keys() == texts.keys()
    assert [path for path in texts if pages[path]["body"] != texts[path]] == []
    assert len(texts) > 700
    assert {page["encoding"] for page in pages.values()} == {"utf-8", "cp1252", "cp949"}
    for language, word in {"ko": "문서", "ja": "サーバ", "zh-cn": "文档", "tr": "ş"}.items():
        assert word in pages[f"/{language}/index.html"]["body"]
