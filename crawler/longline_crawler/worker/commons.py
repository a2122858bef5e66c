"""What the spider instances of one worker share."""

import asyncio

from scrapy.crawler import Crawler

from longline_crawler.byte_budget import ByteBudget
from longline_crawler.http.connections import Connections
from longline_crawler.worker.capacity import Capacity
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks import Sink


class Commons:
    """The process's connections and limits. `sink` is there once `connected` is set."""

    sink: Sink

    def __init__(self, settings: Settings, budget: ByteBudget) -> None:
        self.process, self._budget = ServiceProcess("crawler", settings), budget
        self.connections: dict[str, Connections] = {}
        """By the settings that they were made with."""
        self.capacities: list[Capacity] = []
        self.connected, self.leaving = asyncio.Event(), asyncio.Event()
        self.error: Exception | None = None
        """Why the worker stopped by itself, if it did."""

    def lend_to(self, crawler: Crawler) -> None:
        vars(crawler).update(longline_budget=self._budget, longline_connections=self.connections)

    def fail(self, error: Exception) -> None:
        self.error = self.error or error
        self.leaving.set()
