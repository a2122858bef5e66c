"""The distributed scheduler: Scrapy's view of the frontier."""

from typing import Self

from scrapy import Request, Spider
from scrapy.core.scheduler import BaseScheduler
from scrapy.crawler import Crawler
from scrapy.utils.defer import deferred_from_coro
from twisted.internet.defer import Deferred

from longline_crawler.worker.worker import Worker


class Scheduler(BaseScheduler):
    """Passes Scrapy's requests to and from the worker.

    Both calls are synchronous, so they work on buffers that the worker fills and empties.
    """

    supports_skip_dupefilter_once = True

    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Worker.of(crawler))

    def open(self, spider: Spider) -> None:
        self._worker.open(spider)

    def close(self, reason: str) -> Deferred[None]:
        return deferred_from_coro(self._worker.close())

    def has_pending_requests(self) -> bool:
        """A command may come at any time, so the spider is never idle."""
        return True

    def enqueue_request(self, request: Request) -> bool:
        return self._worker.enqueue(request)

    def next_request(self) -> Request | None:
        return self._worker.next_request()
