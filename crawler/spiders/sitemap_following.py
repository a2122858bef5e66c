"""The `link` spider's part that adds the URLs of a site's sitemaps."""

import time
from collections.abc import Iterator

from scrapy import Request, Spider
from scrapy.http import Response

from crawler import sitemaps
from crawler.children import link_options
from crawler.links import LinkResolver, within_limit
from crawler.work import Work
from crawler.worker import Worker
from shared.urls import resolve, site_of

_PATTERN_TIME = 5
_ROBOTS_LEVEL = 0


class SitemapFollowing(Spider):
    resolver: LinkResolver

    def first_sitemaps(self, work: Work) -> Iterator[Request]:
        """For a seed's page: the sitemaps that robots.txt names, or else the usual one."""
        if not self.settings.getbool("ROBOTSTXT_OBEY"):
            return self._requests(work, ["/robots.txt"], _ROBOTS_LEVEL, guessed=True)
        return self._named_or_usual(work, list(work.robots.sitemaps if work.robots else ()))

    def _named_or_usual(self, work: Work, named: list[str]) -> Iterator[Request]:
        return self._requests(work, named or ["/sitemap.xml"], 1, guessed=not named)

    def _requests(
        self, work: Work, locations: list[str], level: int, *, guessed: bool = False
    ) -> Iterator[Request]:
        """A sitemap file itself need not be in scope, as long as it is on the seed's site."""
        options = link_options(work)
        meta = {"sitemap": level, "guessed": guessed, "verbatim_url": True}
        meta["download_maxsize"] = sitemaps.MAX_BYTES
        for location in locations:
            try:
                url = resolve(location, work.url)
            except ValueError:
                continue
            is_own = site_of(url.origin) == site_of(options.anchor_url.origin)
            if is_own or options.allows(url, skip_media=False):
                yield Request(str(url), self.parse_sitemap, meta=meta)

    def parse_sitemap(self, response: Response) -> Iterator[Request]:
        worker = Worker.of(self.crawler)
        work, level = worker.work_in_hand(), response.meta["sitemap"]
        work.is_page = False
        if level == _ROBOTS_LEVEL:
            yield from self._named_or_usual(work, sitemaps.named_in_robots(response))
            return
        try:
            is_index, locations = sitemaps.read(response)
        except ValueError as error:
            work.problem = None if response.meta["guessed"] else ("bad_sitemap", str(error))
            return
        locations = within_limit(work, locations)
        if not is_index:
            self._add_urls(worker, work, locations)
        elif level < sitemaps.MAX_LEVELS:
            yield from self._requests(work, locations, level + 1)
        else:
            work.problem = ("bad_sitemap", f"indexes may nest {sitemaps.MAX_LEVELS - 1} deep")

    def _add_urls(self, worker: Worker, work: Work, locations: list[str]) -> None:
        """They count as the seed's links, also in a crawl that follows none."""
        options, deadline = work.options, time.thread_time() + _PATTERN_TIME
        found = (self.resolver.resolve(text, work.url, options, deadline) for text in locations)
        depth = min(1, options.values["maxdepth"] or 0)
        try:
            worker.children.add_links(work, options, (link[1:] for link in found if link), depth)
        except TimeoutError:
            work.problem = ("slow_pattern", "the crawl's patterns took too long on its URLs")
