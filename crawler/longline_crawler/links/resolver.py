"""From hrefs to the links that a crawl allows, as a browser resolves them."""

import re
import time
from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import quote

from longline_crawler.requests.links import FoundLink
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.urls import MAX_URL_LENGTH, fingerprint, resolve

T = TypeVar("T")

_MAX_CACHED_HREF = 300
_MAX_CACHED = 40_000
_PATTERN_TIME, _PATTERN_TIME_PER_LINK = 0.25, 0.001
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_UNKNOWN = FoundLink("", "", b"", b"")

Known = dict[str, FoundLink | None]


def within_link_limit(state: LeaseState, links: list[T]) -> list[T]:
    """Cut a page's links to MAX_LINKS_PER_PAGE, with a failure record if there were more."""
    if len(links) <= (limit := state.context.settings.max_links_per_page):
        return links
    detail = f"it has {len(links):,} links; the first {limit:,} were read"
    state.report("too_many_links", detail, part="links")
    return links[:limit]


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
        self._known: dict[tuple[bytes, str, str], Known] = {}
        self._size = 0

    def resolve_all(
        self,
        hrefs: list[str],
        texts: Iterable[str],
        base: str,
        encoding: str,
        options: CrawlOptions,
    ) -> tuple[list[FoundLink], list[dict[str, str]]]:
        """Each distinct link that the options allow, and the same for a record, each with its
        first text. Raises TimeoutError."""
        if self._size > _MAX_CACHED:
            self.clear()
        page = base.partition("#")[0][:MAX_URL_LENGTH]  # Links below a longer one are too long.
        folder = page[: page.partition("?")[0].rfind("/") + 1]
        root = folder[: folder.find("/", 8)]
        by_folder = self._known.setdefault((options.text, options.scope, folder), {})
        by_root = self._known.setdefault((options.text, options.scope, root), {})
        by_page: Known = {}
        before = len(by_folder) + len(by_root)
        deadline = (
            time.thread_time() + _PATTERN_TIME + _PATTERN_TIME_PER_LINK * min(len(hrefs), 5_000)
        )
        links, rows, urls, seen = [], [], set(), set()
        try:
            for href, text in zip(hrefs, texts, strict=False):
                if "#" in href:
                    href = href.partition("#")[0]
                if href in seen:
                    continue
                seen.add(href)
                known = by_root if href[:1] == "/" else by_folder
                if (link := known.get(href, _UNKNOWN)) is _UNKNOWN:
                    if len(href) > _MAX_CACHED_HREF or not href.isascii():
                        known, href = by_page, _with_encoded_query(href, encoding)
                    elif href.startswith(("http://", "https://")):
                        link = (known := by_root).get(href, _UNKNOWN)
                    elif known is by_folder and (href[:1] <= " " or href[0] == "?" or ":" in href):
                        known = by_page  # An empty path, as in `?page=2`, takes the page's name.
                    if link is _UNKNOWN:
                        link = known[href] = self.resolve(href, page, options, deadline)
                if link and (url := link.url) not in urls:
                    urls.add(url)
                    links.append(link)
                    rows.append({"url": url, "text": text})
        finally:
            self._size += (
                len(by_folder) + len(by_root) - before + 2 + len(folder) // _MAX_CACHED_HREF
            )
        return links, rows

    def resolve(
        self, href: str, base: str, options: CrawlOptions, deadline: float
    ) -> FoundLink | None:
        try:
            url = resolve(href, base)
        except ValueError:
            return None
        origin, path = url
        text = origin + path
        if len(text) > self._max_length or not options.allows(
            url, skip_media=True, deadline=deadline
        ):
            return None
        key = fingerprint(url)
        return FoundLink(text, origin, key, key + path.encode())
