"""One callback for each case. A command chooses with its `attrs`."""

import asyncio
import itertools
import os
import threading

import scrapy
from scrapy.exceptions import CloseSpider

import longline


class Tagged(scrapy.Request):
    attributes = (*scrapy.Request.attributes, "tag")

    def __init__(self, url, *arguments, tag, **options):
        super().__init__(url, *arguments, **options)
        self.tag = tag


class Cases(scrapy.Spider):
    name = "cases"

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.finished, longline.crawl_finished)
        return spider

    def finished(self, finished):
        self.logger.warning("heard that %(crawlid)s is %(reason)s with %(items)d items", finished)

    async def start(self):
        for n in itertools.count():
            if n == 3:
                while (await scrapy.Request(f"{self.origin}/gate")).text == "shut":
                    await asyncio.sleep(0.1)
            if n == int(self.count):
                return
            yield scrapy.Request(f"{self.origin}/{n}", self.leaf, dont_filter=True)
            await asyncio.sleep(0.01)

    def parse(self, response):
        attrs = response.meta["attrs"]
        return getattr(self, attrs["case"])(response, **attrs.get("with", {}))

    def leaf(self, response, **arguments):
        yield {"url": response.url, "pid": os.getpid(), **arguments}

    def follow(self, response):
        yield from response.follow_all(css="a", callback=self.leaf)

    def meta(self, response):
        yield {"meta": response.meta}
        yield from response.follow_all(css="a", callback=self.meta)

    def travel(self, response, to):
        yield {"pid": os.getpid()}
        arguments = {"errback": self.failed, "cb_kwargs": {"shelf": 7}}
        yield scrapy.Request(f"{to}/found", self.leaf, **arguments)
        yield scrapy.Request(f"{to}/missing", self.leaf, **arguments)
        yield Tagged(f"{to}/tagged", self.tagged, tag=("a", 1))

    def failed(self, failure):
        yield {"errback": failure.value.response.status, **failure.request.cb_kwargs}

    def tagged(self, response):
        yield {"class": type(response.request).__name__, "tag": repr(response.request.tag)}

    def raises(self, response):
        yield {"before": True}
        raise ZeroDivisionError("no shelves")

    def unserialisable(self, response):
        yield response.follow("/lambda", lambda _: None)
        yield response.follow("/lock", meta={"guard": threading.Lock()})
        yield response.follow("/nobody", meta={"spiderid": 7})
        yield {"thing": object()}
        yield {"name": "poison"}
        yield {"appid": "my own", "fine": True}

    def hand_over(self, response, to):
        yield response.follow("/handed", meta={"spiderid": to})

    def closes(self, response):
        yield response.follow("/later", self.leaf, meta={"delay": 60})
        raise CloseSpider("enough")

    def ranked(self, response):
        for path, priority in (("/a", 0), ("/b", 5), ("/c", -5), ("/d", 0)):
            yield response.follow(path, self.leaf, priority=priority)
