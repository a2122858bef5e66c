"""The distributed scheduler: Scrapy's view of the frontier."""

from typing import Self

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from longline_crawler.worker.instance import Instance
from longline_crawler.worker.worker import Worker


class Scheduler(BaseScheduler):
    """Passes Scrapy's requests to and from the spider's instance.

    Both calls are synchronous, so they work on buffers that the instance fills and empties.
    """

    supports_skip_dupefilter_once = True

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._worker: Worker | None = None

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Instance.of(crawler))

    def open(self, spider: Spider) -> None:
        if not self._instance.commons:  # Scrapy has made the crawler, as under `scrapy crawl`.
            self._worker = Worker.around(self._instance)
        self._instance.open(spider)

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._close())

    async def _close(self) -> None:
        await self._instance.close()
        if self._worker:
            self._worker.leave()
            await self._worker.join()

    def has_pending_requests(self) -> bool:
        """Only the frontier knows when a job is idle, and a resident spider never is."""
        return True

    def enqueue_request(self, request: Request) -> bool:
        return self._instance.enqueue(request)

    def next_request(self) -> Request | None:
        return self._instance.next_request()
