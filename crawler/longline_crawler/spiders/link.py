"""The `link` spider: publishes every page, and follows its links to the command's depth."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from functools import cached_property
from http import HTTPStatus
from itertools import chain, repeat
from typing import Any, Self

from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.http import HtmlResponse, Response

from longline_crawler.byte_budget import MODEST
from longline_crawler.download.setbacks import is_setback
from longline_crawler.failures import as_exception, describe
from longline_crawler.links.directives import LONGEST_REFRESH, forbids_following, refresh_target
from longline_crawler.links.resolver import LinkResolver, within_link_limit
from longline_crawler.links.scan import Scan
from longline_crawler.links.slices import scan_large
from longline_crawler.middlewares.refresh import scan_of
from longline_crawler.requests.children import link_options
from longline_crawler.requests.links import FoundLink
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.spiders.changes import is_change
from longline_crawler.spiders.formats import add_formats
from longline_crawler.spiders.page_record import PageItem, page_of
from longline_crawler.spiders.sitemaps import SitemapFollowing, listing_in
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.urls import FINGERPRINT_SIZE, Url, resolve, site_of

_DOWNLOADER = "scrapy.downloadermiddlewares"
_SPIDER = "scrapy.spidermiddlewares"
_EXTENSIONS = "scrapy.extensions"
_OWN = "longline_crawler.middlewares"


def _resolved(references: list[str], base: str) -> list[Url]:
    urls = []
    for reference in references:
        with contextlib.suppress(ValueError):
            urls.append(resolve(reference, base))
    return urls


def _own_frames(found: Scan, origin: str) -> list[str]:
    """Another site's frames are adverts and players, and no part of this one."""
    frames = _resolved([source for source in found.frames if source.strip()], found.base_url)
    return [str(url) for url in frames if site_of(url.origin) == site_of(origin)]


async def _scan_if_large(state: LeaseState, response: Response) -> Scan | Exception | None:
    if not (state.has_links and isinstance(response, HtmlResponse) and len(response.body) > MODEST):
        return None
    agent, most = state.context.agent, state.context.settings.max_links_per_page
    try:
        return await asyncio.to_thread(scan_large, response, agent, most)
    except BaseException as error:
        return as_exception(error)


class LinkSpider(SitemapFollowing):
    """Publishes each page as a record, and queues its links without making requests of them."""

    name = "link"
    is_built_in = True
    custom_settings: dict[str, Any] | None = {  # noqa: RUF012
        "RETRY_TIMES": 3,
        "RETRY_GIVE_UP_LOG_LEVEL": "DEBUG",
        "METAREFRESH_MAXDELAY": LONGEST_REFRESH + 1,
        "COMPRESSION_MAX_ENCODINGS": 3,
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
            f"{_DOWNLOADER}.redirect.MetaRefreshMiddleware": None,
            f"{_OWN}.refresh.ScanningRefreshMiddleware": 580,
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

    @cached_property
    def _obeys(self) -> bool:
        return self.settings.getbool("ROBOTSTXT_OBEY")

    def forget_links(self) -> None:
        self.resolver.clear()

    def parse(self, response: Response, **_: Any) -> Iterator[Any] | AsyncIterator[Any]:
        state = Instance.of(self.crawler).lease_in_hand()
        wants_sitemaps = state.options.command.sitemaps and not state.options.anchor
        if (
            wants_sitemaps
            or state.options.has_formats
            or state.check
            or len(response.body) > MODEST
        ):
            return self._parse_with_waits(state, response, wants_sitemaps)
        return self.outputs(state, response, None)

    async def _parse_with_waits(
        self, state: LeaseState, response: Response, wants_sitemaps: bool
    ) -> AsyncIterator[PageItem | Request]:
        if check := state.check:
            check.note_answer(response)
        if check and response is check.move:
            state.ending.drop_page()
            pages, wants_sitemaps = [self.page(state, response, [])], False
        elif check and check.is_conditional and response.status == HTTPStatus.NOT_MODIFIED:
            check.note_unmodified()
            pages = []
        elif wants_sitemaps and (listing := await listing_in(state, response)):
            for request in self.follow_listing(state, listing, 1):
                yield request
            return
        else:
            pages = list(self.outputs(state, response, await _scan_if_large(state, response)))
        is_private = Instance.of(self.crawler).keeps_items_private()
        for page in pages:
            if check and not await is_change(page, state, check, response, is_private=is_private):
                continue
            if state.options.has_formats and not (check or state.entry.is_revisit):
                await add_formats(page, state, response, is_private=is_private)
            yield page
        for request in self.first_sitemaps(state) if wants_sitemaps else ():
            yield request

    def outputs(
        self, state: LeaseState, response: Response, found: Scan | Exception | None
    ) -> Iterator[PageItem]:
        """`found` is what a scan of the page gave, if it has had one."""
        rows: list[dict[str, str]] = []
        if state.has_links:
            options = link_options(state)
            links, rows = self.links_of(state, response, found, options)
            Instance.of(self.crawler).children.add_links(
                state, options, links, state.entry.depth + 1
            )
        yield self.page(state, response, rows)

    def page(self, state: LeaseState, response: Response, links: list[dict[str, str]]) -> PageItem:
        as_base64 = state.context.settings.kafka_base_64_encode
        is_private = Instance.of(self.crawler).keeps_items_private()
        command = state.options.command
        page = page_of(response, command, links, as_base64=as_base64, is_private=is_private)
        page["fingerprint"] = state.entry.payload[:FINGERPRINT_SIZE].hex()
        page["seed_url"], page["depth"] = state.seed_url, state.entry.depth
        return page

    def links_of(
        self,
        state: LeaseState,
        response: Response,
        found: Scan | Exception | None,
        options: CrawlOptions,
    ) -> tuple[list[FoundLink], list[dict[str, str]]]:
        """The links to follow, and those for the record, which `nofollow` does not take away.

        If they cannot be read, a failure record says so, and the page is still delivered.
        """
        try:
            if isinstance(found, Exception):
                raise found
            return self._resolve_links(state, response, found, options)
        except TimeoutError:
            cause = "slow_pattern", "the crawl's patterns took too long on its links"
        except BaseException as error:
            cause = "parse_error", f"its links cannot be read: {describe(as_exception(error))}"
        state.report(*cause, part="links")
        return [], []

    def _resolve_links(
        self, state: LeaseState, response: Response, found: Scan | None, options: CrawlOptions
    ) -> tuple[list[FoundLink], list[dict[str, str]]]:
        if isinstance(response, HtmlResponse):
            found, encoding = found or scan_of(response, state), response.encoding
        else:
            found, encoding = Scan(response.url, None, [], [], [], []), "utf-8"
        hrefs, base = found.hrefs, found.base_url
        if found.frames:
            hrefs = hrefs + _own_frames(found, state.lease.origin)
        if target := refresh_target(response.headers):
            hrefs = hrefs + list(map(str, _resolved([target], response.url)))
        hrefs, texts = within_link_limit(state, hrefs, base), chain(found.texts, repeat(""))
        agent = state.context.agent
        is_barred = self._obeys and forbids_following(found.robots_tags, response.headers, agent)
        # A site's error page links to places that the healthy site does not.
        are_followed = not (is_barred or is_setback(response.status))
        return self.resolver.resolve_all(
            hrefs, texts, base, encoding, options, are_followed=are_followed
        )
