"""Finding a page's links, as a browser resolves them."""

import re
import time
from typing import NamedTuple, TypeVar
from urllib.parse import quote

import frostwork
from scrapy.http import HtmlResponse, Response

from longline_crawler.requests.options import CrawlOptions
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.urls import MAX_URL_LENGTH, fingerprint, resolve

T = TypeVar("T")

_GROUPS = [
    ("a[href]", [("href", "./@href"), ("text", ".//text()")]),
    ("area[href]", [("href", "./@href"), ("text", "./@alt")]),
    ("meta[name][content]", [("name", "./@name"), ("content", "./@content")]),
]
_OWN_TEXT_ONLY = [("a[href]", [("href", "./@href"), ("text", "./text()")]), *_GROUPS[1:]]
_CHECK_NESTING_PAST = 16_000_000
_MAX_CACHED_HREF = 300
_MAX_CACHED = 40_000
_PATTERN_TIME, _PATTERN_TIME_PER_LINK = 0.25, 0.001
_NOFOLLOW = re.compile(r"(?:^|,|(?<![:\s])\s)\s*(?:nofollow|none)(?:$|[\s,])", re.IGNORECASE)
_FOR_AGENT = re.compile(r"\s*(?!unavailable_after|max-)([\w-]+)\s*:(.*)", re.IGNORECASE)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_UNKNOWN = object()


class FoundLink(NamedTuple):
    """A link that the crawl allows, resolved."""

    url: str
    origin: str
    payload: bytes
    """As the frontier queues it."""


class Anchors(NamedTuple):
    """A page's links as it wrote them, and whether it lets robots follow them."""

    rows: list[list[list[str]]]
    """For each link: a list of its href, and the pieces of its text."""
    nofollow: bool


def _is_deeply_nested(body: bytes, encoding: str) -> bool:
    """Anchors that are never closed each hold the text of all that follow, without bound.

    Looking for that costs a pass, which is not worth it where even the worst case is small.
    """
    is_wide = encoding.startswith("utf-16")
    anchors = len(body) if is_wide else body.count(b"<a") + body.count(b"<A")
    worst = len(body) * anchors
    return worst > _CHECK_NESTING_PAST and bool(
        frostwork.extract(body, ["a[href] a[href] a[href]::attr(href)"], encoding)[0]
    )


def find_anchors(response: HtmlResponse, agent: str) -> Anchors:
    body, encoding = response.body, response.encoding
    groups = _OWN_TEXT_ONLY if _is_deeply_nested(body, encoding) else _GROUPS
    _, (links, areas, metas) = frostwork.extract_grouped(body, [], groups, encoding)
    names = ("robots", agent.lower())
    rules = [content[0] for name, content in metas if name[0].strip().lower() in names]
    return Anchors(
        links + areas, any(map(_NOFOLLOW.search, rules)) or _header_forbids(response, agent)
    )


def within_link_limit(state: LeaseState, links: list[T]) -> list[T]:
    """Cut a page's links to MAX_LINKS_PER_PAGE, with a failure record if there were more."""
    if len(links) <= (limit := state.context.settings.max_links_per_page):
        return links
    detail = f"it has {len(links):,} links; the first {limit:,} were read"
    state.report("too_many_links", detail, part="links")
    return links[:limit]


def _header_forbids(response: Response, agent: str) -> bool:
    for value in response.headers.getlist(b"X-Robots-Tag"):
        rules = value.decode("latin-1")
        if named := _FOR_AGENT.fullmatch(rules):
            rules = named[2] if named[1].lower() == agent.lower() else ""
        if _NOFOLLOW.search(rules):
            return True
    return False


def _with_encoded_query(href: str, encoding: str) -> str:
    """A browser writes a query in the page's encoding, and the rest of a URL in UTF-8."""

    def escape(match: re.Match[str]) -> str:
        return quote(match[0].encode(encoding, "xmlcharrefreplace"), safe="")

    path, mark, query = href.partition("?")
    is_unicode = encoding.lower().startswith("utf")
    return href if is_unicode else path + mark + _NOT_ASCII.sub(escape, query)


class LinkResolver:
    """Resolves and filters hrefs. A site's pages mostly repeat each other's, so it remembers."""

    def __init__(self, max_url_length: int) -> None:
        self._max_length = max_url_length or float("inf")
        self.clear()

    def clear(self) -> None:
        self._known: dict[tuple[bytes, str, str], dict[str, FoundLink | None]] = {}
        self._size = 0

    def resolve_all(
        self, rows: list[list[list[str]]], base: str, encoding: str, options: CrawlOptions
    ) -> dict[FoundLink, str]:
        """Each distinct link that the options allow, with its first text. Raises TimeoutError."""
        if self._size > _MAX_CACHED:
            self.clear()
        page = base.partition("#")[0][:MAX_URL_LENGTH]  # Links below a longer one are too long.
        folder = page[: page.partition("?")[0].rfind("/") + 1]
        root = folder[: folder.find("/", 8)]
        by_folder = self._known.setdefault((options.text, options.scope, folder), {})
        by_root = self._known.setdefault((options.text, options.scope, root), {})
        by_page: dict[str, FoundLink | None] = {}
        self._size += 2 + len(folder) // _MAX_CACHED_HREF
        deadline = (
            time.thread_time() + _PATTERN_TIME + _PATTERN_TIME_PER_LINK * min(len(rows), 5_000)
        )
        found: dict[FoundLink, str] = {}
        for (href,), text in rows:
            if "#" in href:
                href = href[: href.index("#")]
            link = by_folder.get(href, _UNKNOWN)
            if link is _UNKNOWN:
                if len(href) > _MAX_CACHED_HREF or not href.isascii():
                    known = by_page
                elif href.startswith(("/", "http://", "https://")):
                    known = by_root
                else:
                    # An empty path, as in `?page=2`, depends on the page's own name.
                    is_plain = href[:1] > " " and href[0] != "?" and ":" not in href
                    known = by_folder if is_plain else by_page
                link = known.get(href, _UNKNOWN)
                if link is _UNKNOWN:
                    reference = href if href.isascii() else _with_encoded_query(href, encoding)
                    link = known[href] = self.resolve(reference, page, options, deadline)
                    self._size += known is not by_page
            if link is not None and link not in found:
                found[link] = "".join(text)  # type: ignore[index]
        return found

    def resolve(
        self, href: str, base: str, options: CrawlOptions, deadline: float
    ) -> FoundLink | None:
        try:
            url = resolve(href, base)
        except ValueError:
            return None
        text = url.origin + url.path
        if len(text) > self._max_length or not options.allows(
            url, skip_media=True, deadline=deadline
        ):
            return None
        return FoundLink(text, url.origin, fingerprint(url) + url.path.encode())
