"""Each of our parsers as a function of bytes, which raises if the parser breaks its contract."""

import asyncio
import io
import math
import tempfile
import zlib
from contextlib import redirect_stderr, suppress
from types import SimpleNamespace

import orjson
from scrapy import Request
from scrapy.exceptions import DecompressionError
from scrapy.http import Headers, HtmlResponse, TextResponse

from longline.inputs.files import read_lines
from longline.inputs.lines import BadLines
from longline.inputs.reader import read_entries
from longline.inputs.rule_yaml import rule_commands
from longline_crawler import internals
from longline_crawler.content.fields import content_fields
from longline_crawler.download.robots_parser import Rules, within_limit
from longline_crawler.failures import ResponseTooLarge
from longline_crawler.http import lenient
from longline_crawler.http.head import head_in
from longline_crawler.links.directives import forbids_following, refresh_target
from longline_crawler.links.extractor import LinkExtractor
from longline_crawler.links.resolver import LinkResolver
from longline_crawler.links.slices import scan_large
from longline_crawler.middlewares.cookie_jar import cookies_in, with_cookies
from longline_crawler.middlewares.cookie_rules import cookie_in, header_for
from longline_crawler.middlewares.redirects import target_of
from longline_crawler.middlewares.unpacking import CODINGS, unpacked
from longline_crawler.requests.options import options_from
from longline_crawler.spiders.page_record import Utf8Text, page_of
from longline_crawler.spiders.sitemap_reader import read_sitemap
from longline_shared import urls
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.parsing import Seeds, parse_command
from longline_shared.settings import Settings
from tests.damage import samples

URL = "http://www.shop.test/dir/page"
OPTIONS = options_from(b'{"appid": "app", "crawlid": "c"}')
LIMIT = 1_000_000

_ACTIONS = load_actions(Settings())
internals.tolerate_broken_meta_tags()


def _html(data):
    """Its first bytes choose the charset that the server names, if any."""
    kinds = [kind for kind in samples.TYPES if kind.startswith(b"text/html")]
    kind = kinds[zlib.crc32(data[:8]) % len(kinds)]
    return internals.build_response(URL, 200, Headers({"Content-Type": kind}), data)


def read_links(response):
    found = scan_large(response, "Longline", 100_000)
    assert len(found.hrefs) == len(found.texts)
    forbids_following(found.robots_tags, response.headers, "Longline")
    links, rows = LinkResolver(2083).resolve_all(
        found.hrefs + found.frames, found.texts, found.base_url, response.encoding, OPTIONS
    )
    orjson.dumps(rows)
    assert all(str(urls.resolve(link.url)) == link.url for link in links)


def page(data):
    """The scan, link resolution, and the anchors of `longline.LinkExtractor`."""
    read_links(_html(data))
    # Scrapy's own check of extensions takes the square of the dots in a path.
    LinkExtractor(deny_extensions=()).extract_links(_html(data))


def content(data):
    """The formats `text` and `markdown`."""
    fields, problem = content_fields(_html(data), ["text", "markdown"])
    assert problem is None, problem
    orjson.dumps(fields)


def sitemap(data):
    try:
        listing = read_sitemap(data)
    except ValueError as error:
        assert "sitemap" in str(error)
    else:
        resolver, locations = LinkResolver(2083), listing.locations
        resolver.resolve_all(locations, locations, URL, "utf-8", OPTIONS)


def robots(data):
    rules = Rules(within_limit(data), "Longline")
    assert 0 <= rules.crawl_delay < math.inf
    for path in ("/", "/private/a.html", "/%7Ea?b=%ff", "//[a"):
        rules.allow("http://shop.test" + path)


def _set_cookies(lines, date):
    url = urls.resolve(URL)
    jar, _ = with_cookies(b"", filter(None, (cookie_in(one, url, 1e9, date) for one in lines)), 1e9)
    assert not set(header_for(cookies_in(jar), url, 1e9)) & set(b"\r\n\0")


def cookies_and_urls(data):
    """Each line is a Set-Cookie header. The first is also a seed, and the last a link on it."""
    lines = data.split(b"\n")
    _set_cookies(lines, lines[-1])
    seed, link = (line.decode(errors="surrogateescape") for line in (lines[0], lines[-1]))
    found = []
    with suppress(ValueError):
        found.append(urls.parse_seed(seed)[0])
    with suppress(ValueError):
        found.append(urls.resolve(link, str(found[0]) if found else URL))
    for url in found:
        assert urls.resolve(str(url)) == urls.resolve(f" {url}") == url  # Quickly, and in full.
        assert urls.fingerprint(url) and urls.domain_of(url.origin) and urls.site_of(url.origin)


def packed(data):
    for coding in CODINGS:
        with suppress(DecompressionError, ResponseTooLarge):
            assert len(unpacked(data, coding, LIMIT)) <= LIMIT


def response(data):
    """From the bytes on the wire to the record: framing, headers, directives, type and text."""
    stream, body = io.BytesIO(data), bytearray()
    curl = SimpleNamespace(send=len, recv=stream.read)
    transfer = SimpleNamespace(curl=curl, lines=[], write=body.extend)
    lenient._is_whole(bytearray(data))
    asyncio.run(lenient.exchange(transfer, b"GET / HTTP/1.1\r\n\r\n", LIMIT, lambda size: None))
    if not (head := head_in(transfer.lines)):
        return
    made = internals.build_response(URL, head.status, head.headers, bytes(body))
    made.request = Request(URL)
    refresh_target(head.headers)
    forbids_following([], head.headers, "Longline")
    target_of(made, URL)
    _set_cookies(head.headers.getlist(b"Set-Cookie"), head.headers.get(b"Date") or b"")
    record = page_of(made, OPTIONS.command, [], as_base64=False, is_private=True)
    orjson.dumps(record, default=Utf8Text.as_json)
    if isinstance(made, TextResponse):
        made.text.encode()
    if isinstance(made, HtmlResponse):
        read_links(made)


def command(data):
    try:
        parsed = parse_command(data, _ACTIONS)
    except Rejected as error:
        assert not str(error).startswith("validation raised"), error
        orjson.dumps(error.reply)
    else:
        for seed in parsed.seeds if isinstance(parsed, Seeds) else ():
            options_from(seed.options)  # A worker can read what is stored.


def seed_file(data):
    with suppress(LonglineError):
        rule_commands(data[:4_000])  # It is written by hand, and PyYAML is slow.
    with tempfile.NamedTemporaryFile() as file, redirect_stderr(io.StringIO()):
        file.write(data)
        file.flush()
        with suppress(LonglineError):
            for entry in read_entries(read_lines(file.name), BadLines("seeds")):
                if isinstance(entry, str):
                    urls.parse_seed(entry)


TARGETS = {
    page: samples.PAGES,
    content: samples.PAGES,
    sitemap: samples.SITEMAPS,
    robots: samples.ROBOTS,
    cookies_and_urls: samples.COOKIES + samples.URLS,
    packed: samples.PACKED,
    response: samples.RESPONSES,
    command: samples.COMMANDS,
    seed_file: samples.SEED_FILES,
}
"""Each with the inputs to start from."""
