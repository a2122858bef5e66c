"""Inputs that are sound, or odd in the ways that are common, and ways to damage them."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import openpyxl

from tests.odd_web import cases

RESPONSES = [case.answer for case in cases.CASES.values() if len(case.answer) < 6_000]
PAGES = [
    case.answer.partition(b"\r\n\r\n")[2]
    for group in (cases.CONTENT_TYPES, cases.CHARSETS, cases.REFRESHES, cases.LINKS)
    for case in group.values()
] + [
    b"<html><head><meta name=robots content='noindex, nofollow'><meta charset=utf-8><title>T",
    b"<a href=/a rel='external nofollow'>/a<a href=/a><b>/a</b></a></html><area href=/c#top>",
    b"<div><template shadowrootmode=open><a href=/a>A</a><template><a href=/b></template></div>",
]
TYPES = [
    *(b"text/html", b"text/html", b"text/html; charset=utf-8", b"text/plain", b"text/xml", b""),
    *(b"text/html; charset=" + name for name in (b"utf-16", b"shift_jis", b"iso-2022-jp")),
    *(b"text/html; charset=" + name for name in (b"utf-7", b"utf-32", b"hex", b"idna", b"hz")),
    *(b"application/xhtml+xml", b"application/json", b"application/pdf", b"image/gif"),
]
FILES = [cases.GIF, cases.GZIP, b"%PDF-1.4\n" + bytes(range(256)), b'{"a": "\xc3\xa9"}']

_URLSET = (
    '<?xml version="1.0" encoding="{}"?><!-- made today --><urlset xmlns="urn:s">'
    "<url><loc>http://HOST/a?b=1&amp;c=&#x32;</loc><lastmod>2020-01-01</lastmod></url>"
    "<url><loc><![CDATA[http://HOST/caf\u00e9]]></loc></url></urlset>"
)
SITEMAPS = [
    *(_URLSET.format(name).encode(name) for name in ("utf-8", "iso-8859-1", "utf-16")),
    gzip.compress(_URLSET.format("utf-8").encode(), mtime=0),
    b"<s:sitemapindex><s:sitemap><s:loc>http://HOST/more.xml</s:loc></s:sitemap></s:sitemapindex>",
    b"<rss><channel><item><link>/a</link></item><item><guid>http://HOST/b</guid></item></rss>",
    b'<feed xml:base="http://HOST/d/"><entry xml:base="e/"><source><link href="/no"/></source>'
    b"<link rel='self' href='s'/><link href='a'/></entry></feed>",
    b"http://HOST/a\r\nhttp://HOST/b\n",
]
_RULES = "User-agent: *\nDisallow: /private\nAllow: /private/*.html$\nDisallow: /%7Ea?b=*\n"
ROBOTS = [
    *(_RULES.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")),
    b"User-agent: Other\rDisallow: /\r\rUser agent: Longline/2\rCrawl-delay: 0.01\rDisallow: /p\r",
    b"#\r\nSitemap: http://HOST/sitemap.xml\r\nuser-agent:*\r\ndissallow /caf\xc3\xa9 # x\r\n",
    b"User-agent: *\nDisallow: http://HOST/private\nDisallow: //[a]/$\nAllow: *\n",
]
COOKIES = [
    b"\n".join(line[12:] for line in case.answer.split(b"\r\n") if line.startswith(b"Set-Cookie"))
    for case in cases.COOKIES.values()
]
PACKED = [cases.GZIP, cases.GZIP * 2, cases.DEFLATE, cases.BROTLI, cases.ZSTD, cases.ZSTD * 2]
URLS = [
    b"http://a.test/b/../c?z=1&a=%7e#top",
    b"https://user:p%40ss@B\xc3\xbccher.example.co.uk.:8443/a b\n../%2e/c",
    b"[::1]:8080/a\n//0x7f.1/",
    b"a.github.io\n?q=\\",
]
_CRAWL = {"appid": "app", "crawlid": "c"}
COMMANDS = [
    json.dumps(command).encode()
    for command in (
        _CRAWL | {"url": "http://a.test/", "maxdepth": 2, "attrs": {"a": [1.5, None, "\u00e9"]}},
        _CRAWL | {"urls": ["a.test", "http://u:p@b.test"], "headers": {"A": "b"}, "cookie": "a=1"},
        _CRAWL
        | {"url": "a.test", "allow_regex": [r"a{2,3}[^b]\d$"], "deny_regex": [r"(?=a)(b)\1"]},
        _CRAWL | {"allowed_domains": [".a.test"], "deny_extensions": [".pdf"], "expires": 1},
        _CRAWL | {"url": "a.test", "method": "post", "body": "a", "patience": 1, "scope": "host"},
        _CRAWL | {"action": "stop", "spiderid": "link", "uuid": "u"},
        {"appid": "app", "uuid": "u", "stats": "all"},
        {"appid": "a", "uuid": "u", "action": "domain-update", "domain": "a.test", "hits": 1},
    )
]


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("s\u00e9eds.csv"), content)
    return file.getvalue()


def _workbook():
    book = openpyxl.Workbook()
    book.active.append(["url", "price"])
    book.active.append(["http://a.test/", 1.5])
    book.save(file := io.BytesIO())
    return file.getvalue()


_TABLE = b'Our shops\nsku,url,note\n007,http://a.test/a,"two\nlines"\n8,b.test,""""\n'
SEED_FILES = [
    _TABLE,
    b'# list\nhttp://a.test/a,b  # why\n"http://b.test/a b"\n<c.test>\nhttp://u:p@[::1]:80/\n',
    b"sep=;\n1;http://a.test/;Shop\n2;http://b.test/;Mill\n",
    b"http://a.test/|Shop A\nhttp://b.test/|Mill\n",
    b"Domain\ta\nb.test\t#N/A\n",
    b'{"url": "a.test"}\n{\n  "url": "b.test"\n}\n[{"url": "c.test"},\n// d\n{"a": NaN}]',
    b"domains:\n  a.test: {hits: 1, window: 2, scale: 0.5}\nblacklist:\n  - b.test\n",
    *(pack(_TABLE) for pack in (gzip.compress, bz2.compress, lzma.compress, zipped)),
    _workbook(),
]


def damaged(random, samples):
    """One of the samples: cut, spliced with another, with a part lost, changed or repeated."""
    data = random.choice(samples)
    for _ in range(random.choice((1, 1, 2, 3))):
        other = random.choice(samples)
        start, end = sorted(random.randint(0, len(data)) for _ in range(2))
        data = random.choice(
            (
                data[:end],
                data[:end] + other[random.randint(0, len(other)) :],
                data[:start] + data[end:],
                data[:end] + random.randbytes(random.randint(1, 3)) + data[end + 1 :],
                with_a_part_repeated(random, data, 2_000),
            )
        )
    return data


def with_a_part_repeated(random, data, size):
    """About `size` bytes longer. That is how a pattern is made to go back over its input."""
    start = random.randint(0, len(data))
    part = data[start : start + random.choice((1, 1, 2, 3, 5, 8, 13, 21, 55))] or b" "
    return data[:start] + part * (size // len(part)) + data[start:]
