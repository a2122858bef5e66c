"""The `link` spider: publishes every page, and follows its links to the command's depth."""

from collections.abc import Iterator
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from longline_crawler.requests.children import link_options
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.spiders.link_extractor import (
    FoundLink,
    LinkResolver,
    find_anchors,
    within_link_limit,
)
from longline_crawler.spiders.page_record import PageItem, page_of
from longline_crawler.spiders.sitemaps import SitemapFollowing
from longline_crawler.worker.lease_state import LeaseState
from longline_crawler.worker.worker import Worker
from longline_shared.urls import FINGERPRINT_SIZE

_DOWNLOADER = "scrapy.downloadermiddlewares"
_SPIDER = "scrapy.spidermiddlewares"
_EXTENSIONS = "scrapy.extensions"
_OWN = "longline_crawler.middlewares"


class LinkSpider(SitemapFollowing):
    """Publishes each page as a record, and queues its links without making requests of them."""

    name = "link"
    is_built_in = True
    custom_settings: dict[str, Any] | None = {  # noqa: RUF012
        "RETRY_TIMES": 3,
        "RETRY_GIVE_UP_LOG_LEVEL": "DEBUG",
        "DOWNLOADER_STATS": False,
        "WARN_ON_GENERATOR_RETURN_VALUE": False,
        "STATS_DUMP": False,
    }
    longline_components = {  # noqa: RUF012
        "DOWNLOADER_MIDDLEWARES": {
            f"{_DOWNLOADER}.offsite.OffsiteMiddleware": None,
            f"{_DOWNLOADER}.downloadtimeout.DownloadTimeoutMiddleware": None,
            f"{_DOWNLOADER}.uriuserinfo.UriUserInfoMiddleware": None,
            f"{_DOWNLOADER}.httpcompression.HttpCompressionMiddleware": None,
            f"{_OWN}.compression.QuickCompressionMiddleware": 590,
            f"{_DOWNLOADER}.redirect.RedirectMiddleware": None,
            f"{_OWN}.redirects.BrowserRedirectMiddleware": 600,
        },
        "SPIDER_MIDDLEWARES": {
            f"{_SPIDER}.start.StartSpiderMiddleware": None,
            f"{_SPIDER}.httperror.HttpErrorMiddleware": None,
            f"{_SPIDER}.urllength.UrlLengthMiddleware": None,
            f"{_SPIDER}.referer.RefererMiddleware": None,
            f"{_SPIDER}.depth.DepthMiddleware": None,
            f"{_SPIDER}.metacopy.MetaCopyDetectionMiddleware": None,
        },
        "EXTENSIONS": {
            f"{_EXTENSIONS}.corestats.CoreStats": None,
            f"{_EXTENSIONS}.logstats.LogStats": None,
        },
    }
    """The add-on sets each of these, unless the project names that component itself."""

    @classmethod
    def from_crawler(cls, crawler: Crawler, *args: Any, **kwargs: Any) -> Self:
        spider = super().from_crawler(crawler, *args, **kwargs)
        spider.resolver = LinkResolver(crawler.settings.getint("URLLENGTH_LIMIT"))
        return spider

    def forget_links(self) -> None:
        self.resolver.clear()

    def parse(self, response: Response, **_: Any) -> Iterator[PageItem | Request]:
        worker = Worker.of(self.crawler)
        state = worker.lease_in_hand()
        depth = state.entry.depth
        links: dict[FoundLink, str] = {}
        if depth < (state.options.command.maxdepth or 0):
            options = link_options(state)
            links, may_follow = self.links_of(state, response, options)
            if may_follow:
                worker.children.add_links(state, options, (link[1:] for link in links), depth + 1)
        yield self.page(
            state, response, [{"url": link[0], "text": text} for link, text in links.items()]
        )
        if state.options.command.sitemaps and not state.options.anchor:
            yield from self.first_sitemaps(state)

    def page(self, state: LeaseState, response: Response, links: list[dict[str, str]]) -> PageItem:
        as_base64 = state.context.settings.kafka_base_64_encode
        page = page_of(response, state.options.command, links, as_base64=as_base64)
        page["fingerprint"] = state.entry.payload[:FINGERPRINT_SIZE].hex()
        page["seed_url"], page["depth"] = state.seed_url, state.entry.depth
        return page

    def links_of(
        self, state: LeaseState, response: Response, options: CrawlOptions
    ) -> tuple[dict[FoundLink, str], bool]:
        """The page's links that the crawl allows, and whether the page lets robots follow them."""
        if not isinstance(response, HtmlResponse):
            return {}, False
        rows, nofollow = find_anchors(response, state.context.agent)
        rows = within_link_limit(state, rows)
        try:
            links = self.resolver.resolve_all(rows, response.base_url, response.encoding, options)
        except TimeoutError:
            state.report(
                "slow_pattern", "the crawl's patterns took too long on its links", part="links"
            )
            return {}, False
        return links, not (nofollow and self.settings.getbool("ROBOTSTXT_OBEY"))
