"""An ordinary `CrawlSpider`. This one file runs on Longline and on scrapy-redis."""

import os
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from scrapy import Request
from scrapy.http import Response, TextResponse
from scrapy.link import Link
from scrapy.spiders import CrawlSpider, Rule

if TYPE_CHECKING or os.environ.get("BENCHMARK_EXTRACTOR") != "longline":
    from scrapy.linkextractors import LinkExtractor
else:
    from longline import LinkExtractor

SEEDS = os.environ["BENCHMARK_SEEDS"].split()


class SharedLinkExtractor(LinkExtractor):
    """Extracts a page's links once, though both the rule and the item ask for them."""

    _links: ClassVar[WeakKeyDictionary[TextResponse, list[Link]]] = WeakKeyDictionary()

    def extract_links(self, response: TextResponse) -> list[Link]:
        if response not in self._links:
            self._links[response] = super().extract_links(response)
        return self._links[response]


class ManualsSpider(CrawlSpider):
    """An ordinary CrawlSpider, as a user would bring one."""

    name = "manuals"
    allowed_domains = tuple(str(urlsplit(seed).hostname) for seed in SEEDS)
    extractor = SharedLinkExtractor(allow_domains=[urlsplit(seed).netloc for seed in SEEDS])
    rules = (Rule(extractor, callback="parse_start_url", follow=True),)

    async def start(self) -> AsyncIterator[Request]:
        for seed in SEEDS:
            yield Request(seed)

    def parse_start_url(self, response: Response, **kwargs: Any) -> Iterator[dict[str, Any]]:
        if isinstance(response, TextResponse):
            links = self.extractor.extract_links(response)
            yield {
                "url": response.url,
                "headers": dict(response.headers.to_unicode_dict()),
                "body": response.text,
                "links": [{"url": link.url, "text": link.text} for link in links],
            }
