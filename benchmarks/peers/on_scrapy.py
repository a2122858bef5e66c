"""Crawls with Scrapy: in memory, or with scrapy-redis if the job has a Redis."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

from scrapy import Request, Spider, signals

# Imported now because Scrapy would otherwise do it at the first request, on the clock.
from scrapy.core.downloader.handlers._aiohttp import AiohttpDownloadHandler
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import HtmlResponse, Response, TextResponse
from scrapy.linkextractors import LinkExtractor
from scrapy.utils.misc import load_object

from benchmarks.peers.job import PeerJob, PeerRun


class PageSpider(Spider):
    """Does what Longline's `link` spider does."""

    name = "pages"

    def __init__(self, job: PeerJob) -> None:
        super().__init__()
        self._job = job
        sites = {urlsplit(seed).netloc for seed in job.seeds} if job.read_links else set()
        if job.follow_links:
            self.allowed_domains = [site.partition(":")[0] for site in sites]
        # One for each site, since an extractor compares each link with all of its domains. Links
        # that differ only in the fragment cost one request, not one each.
        self._extractors = {
            site: LinkExtractor(allow_domains=site, process_value=lambda u: u.partition("#")[0])
            for site in sites
        }

    async def start(self) -> AsyncIterator[Request]:
        for seed in self._job.seeds:
            yield Request(seed, dont_filter=not self._job.follow_links)

    def parse(self, response: Response) -> Iterator[Request | dict[str, Any]]:
        links = []
        if self._job.read_links and isinstance(response, HtmlResponse):
            links = self._extractors[urlsplit(response.url).netloc].extract_links(response)
        is_text = isinstance(response, TextResponse)
        yield {
            "url": response.url,
            "headers": dict(response.headers.to_unicode_dict()),
            "body": response.text if is_text else response.body.decode(errors="replace"),
            "links": [{"url": link.url, "text": link.text} for link in links],
        }
        for link in links if self._job.follow_links else ():
            yield Request(link.url)


def tuned_settings(job: PeerJob) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "TWISTED_REACTOR_ENABLED": False,
        "ASYNCIO_EVENT_LOOP": "uvloop.Loop",
        "DOWNLOAD_HANDLERS": dict.fromkeys(["http", "https"], AiohttpDownloadHandler),
        "DOWNLOAD_VERIFY_CERTIFICATES": True,
        "DOWNLOAD_TIMEOUT": job.timeout,
        "CONCURRENT_REQUESTS": job.concurrency,
        "CONCURRENT_REQUESTS_PER_DOMAIN": job.domain_concurrency,
        # No limit, so that an idle connection is kept for its domain's next page.
        "CONCURRENT_CONNECTIONS_PER_HANDLER": 0,
        "CONCURRENT_ITEMS": 1,
        # The default queue looks at every domain for each request.
        "SCHEDULER_PRIORITY_QUEUE": "scrapy.pqueues.ScrapyPriorityQueue",
        "ROBOTSTXT_OBEY": job.obey_robots,
        "HTTPERROR_ALLOW_ALL": not job.crawl_spider,
        "COOKIES_ENABLED": False,
        "METAREFRESH_ENABLED": False,
        "RETRY_ENABLED": False,
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "LOG_LEVEL": "ERROR",
    }
    return settings | (redis_settings(job.redis_url) if job.redis_url else {})


def redis_settings(url: str) -> dict[str, Any]:
    return {
        "REDIS_URL": url,
        "SCHEDULER": "scrapy_redis.scheduler.Scheduler",
        "DUPEFILTER_CLASS": "scrapy_redis.dupefilter.RFPDupeFilter",
        # The cheapest of its queues, and one that keeps domains taking turns.
        "SCHEDULER_QUEUE_CLASS": "scrapy_redis.queue.FifoQueue",
        "SCHEDULER_PERSIST": True,
    }


def main() -> None:
    run = PeerRun()

    class Delivery:
        """Hands each page to the benchmark."""

        def process_item(self, item: dict[str, Any]) -> dict[str, Any]:
            run.deliver(item)
            return item

    process = AsyncCrawlerProcess(tuned_settings(run.job) | {"ITEM_PIPELINES": {Delivery: 0}})
    spider = "benchmarks.crawl_spider.ManualsSpider" if run.job.crawl_spider else PageSpider
    crawler = process.create_crawler(load_object(spider))
    crawler.signals.connect(run.start, signals.spider_opened)
    crawler.signals.connect(run.finish, signals.spider_closed)
    process.crawl(crawler, job=run.job)
    process.start(install_signal_handlers=False)


if __name__ == "__main__":
    main()
