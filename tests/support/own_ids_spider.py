"""A spider whose items hide their crawl's ids."""

import scrapy
from scrapy import signals

LIKE_A_HEAD = {
    "truncated": True,
    "parts": {"topic": "x", "partition": 0, "offsets": [1], "size": 1, "sha256": "a"},
}


class OwnIds(scrapy.Spider):
    name = "own-ids"

    @classmethod
    def from_crawler(cls, crawler, **arguments):
        spider = super().from_crawler(crawler, **arguments)
        crawler.signals.connect(spider.fail_once, signals.spider_idle)
        return spider

    def parse(self, response):
        yield {"url": response.url, "crawlid": "theirs", "appid": 7, **LIKE_A_HEAD}
        yield {"url": response.url, "record_id": "x" * 3_000, "=sum": "=1+1"}

    def fail_once(self):
        self.crawler.signals.disconnect(self.fail_once, signals.spider_idle)
        self.crawler.engine.crawl(
            scrapy.Request("http://site.test/", meta={"spiderid": "link"}, callback=lambda _: None)
        )
