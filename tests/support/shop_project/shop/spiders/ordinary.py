"""Spiders that must give the same items under plain Scrapy and under Longline."""

import asyncio
from datetime import date
from decimal import Decimal

import scrapy
from scrapy.http import JsonRequest
from scrapy.linkextractors import LinkExtractor
from scrapy.loader import ItemLoader
from scrapy.spiders import CrawlSpider, Rule, SitemapSpider, XMLFeedSpider

from shop.items import Offer, Product, Review, Seller


class Catalogue(scrapy.Spider):
    name = "catalogue"

    async def start(self):
        yield scrapy.Request(f"{self.origin}/list/1")
        for path in ("/missing", "/broken", "/moved", "/canned"):
            yield scrapy.Request(self.origin + path, self.parse_odd, errback=self.failed)

    def parse(self, response):
        for link in response.css("a.item"):
            meta = {"product": Product(parts=[]), "seen": (date(2020, 2, 29), Decimal("1.50"))}
            yield response.follow(link, self.parse_item, cb_kwargs={"tags": {1: (2,)}}, meta=meta)
        yield from response.follow_all(css="a.next")

    def parse_item(self, response, tags):
        name, meta = response.css("h1::text").get(), response.meta
        parts = [repr(tags), repr(meta["seen"]), meta["hops"], meta["depth"]]
        parts.append(response.request.headers["Referer"].decode())
        loader = ItemLoader(meta["product"], response=response)
        loader.add_css("parts", "p::text")
        yield loader.load_item()
        for kind in (Product, Offer, Review, Seller):
            yield kind(name=name, parts=[*parts, kind.__name__, Product(name="inner")])

    def parse_odd(self, response):
        yield {"url": response.url, "via": response.meta.get("redirect_urls")}

    def failed(self, failure):
        tries = failure.request.meta.get("retry_times", 0)
        yield {"failed": failure.request.url, "as": failure.type.__name__, "retries": tries}


class Rules(CrawlSpider):
    name = "rules"
    rules = (
        Rule(LinkExtractor(allow="/item/"), "parse_item", cb_kwargs={"shelf": "A"}),
        Rule(LinkExtractor(), process_request="mark"),
    )
    custom_settings = {"DEPTH_LIMIT": 3}  # noqa: RUF012

    def __init__(self, origin):
        super().__init__()
        self.start_urls = [f"{origin}/list/1"]
        self.allowed_domains = [origin.removeprefix("http://").partition(":")[0]]

    def mark(self, request, response):
        return None if request.url.endswith("/list/1") else request

    def parse_start_url(self, response):
        return {"start": response.url}

    def parse_item(self, response, shelf):
        return {"url": response.url, "shelf": shelf, "text": response.meta["link_text"]}


class Sitemap(SitemapSpider):
    name = "sitemap"
    sitemap_rules = (("/item/", "parse_item"),)

    def __init__(self, origin):
        self.sitemap_urls = [f"{origin}/sitemaps.xml"]
        super().__init__()

    def parse_item(self, response):
        yield {"url": response.url, "title": response.css("h1::text").get()}


class Login(scrapy.Spider):
    name = "login"

    async def start(self):
        for user in ("ann", "bjørn"):
            yield scrapy.FormRequest(
                f"{self.origin}/login", formdata={"user": user}, meta={"cookiejar": user}
            )

    def parse(self, response):
        jar = {"cookiejar": response.meta["cookiejar"]}
        for n in range(4):
            yield JsonRequest(
                f"{self.origin}/echo", self.parse_echo, data={"n": n}, meta=jar, dont_filter=True
            )
        yield response.follow(
            "/echo?own", self.parse_echo, cookies={"own": "1"}, dont_filter=True, method="PUT"
        )

    def parse_echo(self, response):
        yield response.json() | {"jar": response.meta.get("cookiejar")}


class Awaiting(scrapy.Spider):
    name = "awaiting"

    async def start(self):
        listing = await scrapy.Request(f"{self.origin}/list/2")
        yield {"from_start": listing.url}
        for request in listing.follow_all(css="a.item"):
            yield request

    async def parse(self, response):
        await asyncio.sleep(0.01)
        moved, echo = await asyncio.gather(self.get("/moved"), self.get("/echo"))
        return [{"url": response.url, "moved": moved.url, "echo": echo.json()}]

    async def get(self, path):
        return await scrapy.Request(self.origin + path)


class Media(XMLFeedSpider):
    name = "media"
    itertag = "entry"
    custom_settings = {"ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1}}  # noqa: RUF012

    async def start(self):
        yield scrapy.Request(f"{self.origin}/feed.xml")

    def parse_node(self, response, node):
        return {"file_urls": [response.urljoin(node.attrib["file"])]}
