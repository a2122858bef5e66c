"""From hrefs to the links that a crawl allows, as a browser resolves them."""

import re
import time
from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate, islice
from urllib.parse import quote

from longline_crawler.links.memory import HrefMemory
from longline_crawler.requests.links import FoundLink
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.urls import MAX_URL_LENGTH, fingerprint, resolve

_MOST_CHARACTERS, _ESCAPED_SIZE = 48_000_000, 9
"""Of one page's links once they are resolved, and of a character that is not ASCII."""
_PATTERN_TIME, _PATTERN_TIME_PER_LINK = 0.25, 0.001
_BLANK, _UNSEEN = "".join(map(chr, range(33))), dict.fromkeys(b"\t\n\r")
_REFERENCE = re.compile(rb"&#(\d+);")
_LEFT_IN_QUERY = bytes(sorted(set(range(33, 127)) - set(b"\"#<>'")))
_NO_LINK = FoundLink("", "", b"", b"")


def within_link_limit(state: LeaseState, links: list[str], base: str) -> list[str]:
    """Cut a page's links to the limits, with a failure record if there were more."""
    limit = state.context.settings.max_links_per_page
    if len(links) * MAX_URL_LENGTH > _MOST_CHARACTERS:
        below = min(len(base), MAX_URL_LENGTH)
        sizes = (below + len(link) * (1 if link.isascii() else _ESCAPED_SIZE) for link in links)
        limit = bisect(list(accumulate(islice(sizes, limit))), _MOST_CHARACTERS)
    if len(links) <= limit:
        return links
    state.report("too_many_links", f"only its first {limit:,} links were read", part="links")
    return links[:limit]


def with_encoded_query(href: str, encoding: str) -> str:
    """A browser writes a query in the page's encoding, and the rest of a URL in UTF-8."""
    path, mark, query = href.partition("?")
    if query.isascii() or encoding.lower().startswith("utf") or len(href) > MAX_URL_LENGTH:
        return href
    data = query.rstrip(_BLANK).translate(_UNSEEN).encode(encoding, "xmlcharrefreplace")
    return path + mark + quote(_REFERENCE.sub(rb"%26%23\1%3B", data), _LEFT_IN_QUERY)


class LinkResolver:
    """Resolves and filters hrefs. A site's pages mostly repeat each other's, so it remembers."""

    def __init__(self, max_url_length: int) -> None:
        self._max_length = max_url_length or float("inf")
        self._memory: HrefMemory[FoundLink] = HrefMemory()

    def clear(self) -> None:
        self._memory.clear()

    def resolve_all(
        self,
        hrefs: list[str],
        texts: Iterable[str],
        base: str,
        encoding: str,
        options: CrawlOptions,
        *,
        are_followed: bool = True,
    ) -> tuple[list[FoundLink], list[dict[str, str]]]:
        """The distinct links to follow that the options allow, and all that they allow for a
        record, each with its first text. Raises TimeoutError."""
        page = base.partition("#")[0][:MAX_URL_LENGTH]  # Links below a longer one are too long.
        deadline = (
            time.thread_time() + _PATTERN_TIME + _PATTERN_TIME_PER_LINK * min(len(hrefs), 5_000)
        )
        longest, allows = self._max_length, options.allows

        def resolve_new(href: str) -> FoundLink:
            try:
                url = resolve(href if href.isascii() else with_encoded_query(href, encoding), page)
            except ValueError:
                return _NO_LINK
            origin, path = url
            text = origin + path
            if len(text) > longest or not allows(url, skip_media=True, deadline=deadline):
                return _NO_LINK
            if not are_followed:
                return FoundLink(text, origin, b"", b"")
            key = fingerprint(url)
            return FoundLink(text, origin, key, key + path.encode())

        hrefs = [href.partition("#")[0] if "#" in href else href for href in hrefs]
        rules = options.text, options.scope, are_followed
        found = self._memory.recall(hrefs, page, rules, resolve_new)
        links, rows, urls = [], [], {_NO_LINK.url}
        for link, text in zip(found, texts, strict=False):
            if (url := link.url) not in urls:
                urls.add(url)
                links.append(link)
                rows.append({"url": url, "text": text})
        return links if are_followed else [], rows
