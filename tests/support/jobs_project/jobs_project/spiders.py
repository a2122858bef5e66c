# ruff: noqa: RUF012
import asyncio
import json
import os
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import scrapy
from scrapy import signals
from scrapy.exceptions import CloseSpider, DontCloseSpider
from scrapy.loader import ItemLoader
from scrapy.robotstxt import ProtegoRobotParser

COUNTED = ("spider_opened", "spider_idle", "item_scraped", "request_dropped", "request_scheduled")


class Committing:
    """Keeps its rows until the spider closes."""

    def __init__(self, crawler):
        self.crawler, self.rows = crawler, []

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler)

    def process_item(self, item):
        self.rows.append(item.get("path"))
        return item

    def close_spider(self):
        self.crawler.spider.save("rows.json", sorted(self.rows))


class Noting(scrapy.Spider):
    tag, origin, count = "resident", "", "3"

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        spider.heard = Counter()
        for name in (*COUNTED, "scheduler_empty"):
            crawler.signals.connect(spider.hearer_of(name), getattr(signals, name), weak=False)
        return spider

    def hearer_of(self, name):
        return lambda: self.heard.update([name])

    def save(self, name, value):
        (folder := Path(self.settings["OUT"], self.tag)).mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(value))

    def closed(self, reason):
        heard = dict(self.heard, scheduler_empty="scheduler_empty" in self.heard)
        stats = {k: v for k, v in self.crawler.stats.get_stats().items() if isinstance(v, int)}
        self.save("end.json", {"reason": reason, "signals": heard, "stats": stats})

    def get(self, path, callback=None, **options):
        return scrapy.Request(f"{self.origin}/{path}", callback, **options)

    async def start(self):
        for number in range(int(self.count)):
            yield self.get(number)

    def parse(self, response):
        yield {"path": response.url.rpartition("/")[2]}


class Plain(Noting):
    name = "plain"
    custom_settings = {"CLOSESPIDER_ITEMCOUNT": 50}


class Phases(Noting):
    name, count, phase = "phases", "1", 0

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.idle, signals.spider_idle)
        return spider

    def idle(self):
        self.phase += 1
        for name in "abc":  # The second time, they are duplicates.
            self.crawler.engine.crawl(self.get(name))
        if self.phase == 1:
            raise DontCloseSpider


class Unstorable(Noting):
    name = "unstorable"

    async def start(self):
        yield self.get("first", lambda response: self.branch(response))

    def branch(self, response):
        loader = ItemLoader({}, response=response)
        loader.add_value("path", "loader")
        yield self.get("partial", partial(self.named, "partial"))
        yield self.get("moved", partial(self.named, "redirected"))
        yield self.get("selector", self.selected, meta={"node": response.css("title")[0]})
        yield self.get("loader", self.loaded, cb_kwargs={"loader": loader})

    def named(self, name, response):
        yield {"path": name}

    def selected(self, response):
        yield {"path": response.meta["node"].css("::text").get()}

    def loaded(self, response, loader):
        yield {"path": loader.get_output_value("path")[0]}


class Repeating(Noting):
    name = "repeating"

    def parse(self, response):
        yield from super().parse(response)
        yield from map(self.get, ["0", "shared", "shared"])


class Chain(Noting):
    """Each page leads to the next. It does not close when it is idle."""

    name, count = "chain", "1"
    custom_settings = {"CLOSESPIDER_ITEMCOUNT": 3}

    def parse(self, response):
        yield (item := next(super().parse(response)))
        if item["path"] != "2":
            yield self.get(int(item["path"]) + 1)

    def hearer_of(self, name):
        def wait():
            raise DontCloseSpider

        return wait if name == "spider_idle" else super().hearer_of(name)


class Closing:
    def process_response(self, request, response):
        if request.url.endswith("/2"):
            raise CloseSpider("banned")
        return response


class Closed(Chain):
    name = "closed"
    custom_settings = {"DOWNLOADER_MIDDLEWARES": {Closing: 1}}


class Slotted(Noting):
    name = "slotted"
    custom_settings = {
        "DOWNLOAD_SLOTS": {"api": {"delay": 0.5, "jitter": 0}},
        "DOWNLOAD_DELAY_JITTER": 0,
    }

    async def start(self):
        for number in range(4):
            yield self.get(number, meta={"download_slot": "api"})


class Files(Noting):
    name, count, files, host = "files", "1", "1", ""

    @classmethod
    def update_settings(cls, settings):
        settings.set("ITEM_PIPELINES", {"scrapy.pipelines.files.FilesPipeline": 1}, "spider")
        settings.set("FILES_STORE", f"{settings['OUT']}/store", "spider")

    def parse(self, response):
        (item,), host = super().parse(response), self.host or response.text
        yield item | {
            "file_urls": [f"{host}/{item['path']}-{n}.bin" for n in range(int(self.files))]
        }


class Awaiting(Noting):
    name, count, host = "awaiting", "1", ""

    async def parse(self, response):
        other = await self.crawler.engine.download_async(scrapy.Request(f"{self.host}/"))
        yield {"path": other.url}


class Row(scrapy.Item):
    path, unstorable = scrapy.Field(), scrapy.Field()


class Long(Noting):
    name, count = "long", "301"

    def parse(self, response):
        yield Row(next(super().parse(response)), unstorable=defaultdict(lambda: None))

    @classmethod
    def update_settings(cls, settings):
        folder = f"{settings['OUT']}/%(tag)s"
        batches = {
            "format": "jsonl",
            "batch_item_count": 100,
            "mode": "append",
            "item_classes": [Row],
        }
        feeds = {f"{folder}/items.csv": {"format": "csv", "mode": "append"}}
        settings.set("FEEDS", feeds | {f"{folder}/%(batch_id)d.jsonl": batches}, "spider")
        settings.set("CONCURRENT_REQUESTS", 4, "spider")


class Demanding(Noting):
    name = "demanding"

    def __init__(self, needed, **arguments):
        super().__init__(**arguments)


class Stuck:
    async def close_spider(self):
        await asyncio.sleep(60)


class Unclosable(Noting):
    name = "unclosable"
    custom_settings = {"ITEM_PIPELINES": {Stuck: 1}, "CALLBACK_TIMEOUT": 1}

    def closed(self, reason):
        raise ValueError("no commit")


class SlowToClose:
    async def close_spider(self):
        if not (mark := Path(os.environ["JOBS_OUT"], "closing")).exists():
            mark.touch()
            await asyncio.sleep(60)


class ClosedSlowly(Closed):
    name = "closed-slowly"
    custom_settings = Closed.custom_settings | {"ITEM_PIPELINES": {SlowToClose: 1}}


class Limited(Noting):
    """Each page leads to the next, without end."""

    name, count = "limited", "1"
    custom_settings = {"CLOSESPIDER_ITEMCOUNT": 30}

    def parse(self, response):
        yield (item := next(super().parse(response)))
        yield self.get(int(item["path"]) + 1)


class Forbidding(ProtegoRobotParser):
    def allowed(self, url, user_agent):
        return False
