"""Adding the URLs of a site's sitemaps, and of the sitemaps that its indexes list."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import repeat

from scrapy import Request, Spider
from scrapy.http import Response

from longline_crawler.byte_budget import Stage
from longline_crawler.download.robots_parser import sitemaps_in, within_limit
from longline_crawler.download.setbacks import is_setback
from longline_crawler.links.resolver import LinkResolver, within_link_limit
from longline_crawler.requests.children import link_options
from longline_crawler.spiders.sitemap_reader import MAX_BYTES, Listing, is_packed, read_sitemap
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.urls import resolve, site_of

MAX_LEVELS = 4
_ROBOTS_LEVEL = 0
_WEIGHT = 5


def named_in_robots(response: Response) -> list[str]:
    return sitemaps_in(within_limit(response.body)) if response.status == 200 else []


async def read(state: LeaseState, response: Response) -> Listing:
    """Raises ValueError."""
    if response.status != 200:
        raise ValueError(f"the sitemap answered {response.status}")
    size = MAX_BYTES if is_packed(response.body) else len(response.body)
    with state.progress:
        await state.share.grow(Stage.PROCESSING, size, _WEIGHT)
    most = state.context.settings.max_links_per_page
    return await asyncio.to_thread(read_sitemap, response.body, most)


async def listing_in(state: LeaseState, response: Response) -> Listing | None:
    """For a seed, which may be a sitemap as well as a page."""
    try:
        return await read(state, response)
    except ValueError:
        return None


def _is_url(location: str, base: str) -> bool:
    try:
        return bool(location and resolve(location, base))
    except ValueError:
        return False


def _readable(state: LeaseState, listing: Listing) -> list[str]:
    """The entries' URLs. One failure record stands for all the entries that have none."""
    good, bad = list[str](), list[str]()
    for number, location in enumerate(within_link_limit(state, listing.locations, state.url), 1):
        if _is_url(location, state.url):
            good.append(location)
        else:
            bad.append(f"entry {number}" + f" ({location[:200]!r})" * bool(location))
    if bad:
        detail = f"{len(bad):,} of its entries had no URL that can be read: {', '.join(bad[:10])}"
        state.report("bad_sitemap", detail, part="entries")
    if listing.is_cut_short:
        detail = f"it breaks off at entry {len(listing.locations):,}"
        state.report("bad_sitemap", detail, part="end")
    return good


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
        """A sitemap file need not be in scope. robots.txt may name one anywhere, and an index one
        on its own site or the seed's."""
        options = link_options(state)
        sites = {site_of(options.anchor_url.origin), site_of(state.lease.origin)}
        meta = {"sitemap": level, "guessed": guessed, "verbatim_url": True}
        meta["download_maxsize"] = MAX_BYTES
        for location in locations:
            try:
                url = resolve(location, state.url)
            except ValueError:
                continue
            if level <= 1 or site_of(url.origin) in sites or options.allows(url, skip_media=False):
                yield Request(str(url), self.parse_sitemap, meta=meta)

    async def parse_sitemap(self, response: Response) -> AsyncIterator[Request]:
        for request in await self._requests_in(response):
            yield request

    async def _requests_in(self, response: Response) -> Iterable[Request]:
        state, level = Instance.of(self.crawler).lease_in_hand(), response.meta["sitemap"]
        state.ending.drop_page()
        if is_setback(response.status):
            state.ending.fail("bad_sitemap", f"it answered {response.status}")
            return ()
        if level == _ROBOTS_LEVEL:
            return self._named_or_usual(state, named_in_robots(response))
        try:
            listing = await read(state, response)
        except ValueError as error:
            if not response.meta["guessed"]:
                state.ending.fail("bad_sitemap", str(error))
            return ()
        return self.follow_listing(state, listing, level)

    def follow_listing(self, state: LeaseState, listing: Listing, level: int) -> Iterator[Request]:
        state.ending.drop_page()
        locations = _readable(state, listing)
        if not listing.is_index:
            self._add_urls(Instance.of(self.crawler), state, locations)
        elif level < MAX_LEVELS:
            yield from self._requests(state, locations, level + 1)
        else:
            state.ending.fail("bad_sitemap", f"indexes may nest {MAX_LEVELS - 1} deep")

    def _add_urls(self, instance: Instance, state: LeaseState, locations: list[str]) -> None:
        """They count as the seed's links, also in a crawl that follows none."""
        options = link_options(state)
        depth = min(1, options.command.maxdepth or 0)
        try:
            links, _ = self.resolver.resolve_all(locations, repeat(""), state.url, "utf-8", options)
            instance.children.add_links(state, options, links, depth)
        except TimeoutError:
            state.ending.fail("slow_pattern", "the crawl's patterns took too long on its URLs")
