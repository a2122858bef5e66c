"""Adding the URLs of a site's sitemaps: XML or text, gzipped or not, and indexes of them."""

import time
from collections.abc import Iterator

from scrapy import Request, Spider
from scrapy.http import Response

from longline_crawler.download.robots_parser import sitemaps_in, within_limit
from longline_crawler.download.setbacks import is_setback
from longline_crawler.internals import Sitemap, gunzip
from longline_crawler.links.resolver import LinkResolver, within_link_limit
from longline_crawler.requests.children import link_options
from longline_crawler.worker.lease_state import LeaseState
from longline_crawler.worker.worker import Worker
from longline_shared.urls import resolve, site_of

MAX_BYTES = 50 * 1024 * 1024
"""The sitemap protocol's own limit."""
MAX_LEVELS = 4
_PATTERN_TIME = 5
_ROBOTS_LEVEL = 0


def named_in_robots(response: Response) -> list[str]:
    return sitemaps_in(within_limit(response.body)) if response.status == 200 else []


def read(response: Response) -> tuple[bool, list[str]]:
    """Whether it is an index of other sitemaps, and the URLs in it. Raises ValueError."""
    if response.status != 200:
        raise ValueError(f"the sitemap answered {response.status}")
    try:
        body = (
            gunzip(response.body, max_size=MAX_BYTES)
            if response.body[:2] == b"\x1f\x8b"
            else response.body
        )
        if body.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"http"):
            return False, body.decode("utf-8-sig", errors="replace").split()
        sitemap = Sitemap(body)
        locations = [entry["loc"] for entry in sitemap]
    except Exception as error:  # Each decoder has its own.
        raise ValueError(f"the sitemap cannot be read: {error}") from None
    if sitemap.type not in ("urlset", "sitemapindex"):
        raise ValueError("the file is not a sitemap")
    return sitemap.type == "sitemapindex", locations


class SitemapFollowing(Spider):
    """The part of the `link` spider that reads sitemaps."""

    resolver: LinkResolver

    def first_sitemaps(self, state: LeaseState) -> Iterator[Request]:
        """For a seed's page: the sitemaps that robots.txt names, or else the usual one."""
        if not self.settings.getbool("ROBOTSTXT_OBEY"):
            return self._requests(state, ["/robots.txt"], _ROBOTS_LEVEL, guessed=True)
        return self._named_or_usual(
            state, list(state.fetch.robots.sitemaps if state.fetch.robots else ())
        )

    def _named_or_usual(self, state: LeaseState, named: list[str]) -> Iterator[Request]:
        return self._requests(state, named or ["/sitemap.xml"], 1, guessed=not named)

    def _requests(
        self, state: LeaseState, locations: list[str], level: int, *, guessed: bool = False
    ) -> Iterator[Request]:
        """A sitemap file itself need not be in scope, as long as it is on the seed's site."""
        options = link_options(state)
        meta = {"sitemap": level, "guessed": guessed, "verbatim_url": True}
        meta["download_maxsize"] = MAX_BYTES
        for location in locations:
            try:
                url = resolve(location, state.url)
            except ValueError:
                continue
            is_own = site_of(url.origin) == site_of(options.anchor_url.origin)
            if is_own or options.allows(url, skip_media=False):
                yield Request(str(url), self.parse_sitemap, meta=meta)

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        worker = Worker.of(self.crawler)
        state, level = worker.lease_in_hand(), response.meta["sitemap"]
        state.ending.drop_page()
        if is_setback(response.status):
            state.ending.fail("bad_sitemap", f"it answered {response.status}")
            return
        if level == _ROBOTS_LEVEL:
            yield from self._named_or_usual(state, named_in_robots(response))
            return
        try:
            is_index, locations = read(response)
        except ValueError as error:
            if not response.meta["guessed"]:
                state.ending.fail("bad_sitemap", str(error))
            return
        locations = within_link_limit(state, locations)
        if not is_index:
            self._add_urls(worker, state, locations)
        elif level < MAX_LEVELS:
            yield from self._requests(state, locations, level + 1)
        else:
            state.ending.fail("bad_sitemap", f"indexes may nest {MAX_LEVELS - 1} deep")

    def _add_urls(self, worker: Worker, state: LeaseState, locations: list[str]) -> None:
        """They count as the seed's links, also in a crawl that follows none."""
        options, deadline = state.options, time.thread_time() + _PATTERN_TIME
        found = (self.resolver.resolve(text, state.url, options, deadline) for text in locations)
        depth = min(1, options.command.maxdepth or 0)
        try:
            worker.children.add_links(state, options, list(filter(None, found)), depth)
        except TimeoutError:
            state.ending.fail("slow_pattern", "the crawl's patterns took too long on its URLs")
