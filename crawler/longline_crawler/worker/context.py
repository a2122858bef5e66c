"""What every part of a spider instance needs: its names, and its connections to the cluster."""

from collections.abc import Callable
from typing import NamedTuple

from scrapy.crawler import Crawler

from longline_crawler.byte_budget import budget_of
from longline_crawler.download.robots_parser import product_token
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.worker.commons import Commons
from longline_crawler.worker.scheduler_events import SchedulerEvents
from longline_crawler.worker.seen_cache import SeenCache
from longline_shared.frontier.entries import job_queue
from longline_shared.frontier.questions import Questions
from longline_shared.frontier.seats import Seat
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.settings import Settings
from longline_shared.urls import domain_of


class JobTerms(NamedTuple):
    """The job that an instance is for."""

    seat: Seat
    options: CrawlOptions
    """Those of the command that began it."""
    on_news: Callable[[], None]
    """Called when the instance has written something outside any lease."""


class WorkerContext:
    """One instance's share of the cluster, from the moment that its worker has connected."""

    def __init__(
        self,
        commons: Commons,
        crawler: Crawler,
        job: JobTerms | None,
        events: SchedulerEvents | None,
        is_closing: Callable[[], bool],
    ) -> None:
        """A built-in spider has no `events`."""
        assert crawler.spider
        self.process, self.store, self.sink = commons.process, commons.process.store, commons.sink
        self.settings: Settings = crawler.settings["LONGLINE"]
        self.spider, self.job, self.events = crawler.spider.name, job, events
        self.queue = job_queue(self.spider, job.seat.run) if job else self.spider
        """The name under which the frontier has its requests."""
        self.agent = product_token(crawler.settings)
        """The name that robots rules know this crawler by."""
        self.budget, self.stats = budget_of(crawler), crawler.stats
        self.logs_duplicates = crawler.settings.getbool("DUPEFILTER_DEBUG")
        self.is_closing, self._leaving = is_closing, commons.leaving
        self.hand_back: Callable[[], None] = lambda: None
        """Ends every lease under way, for another worker to run."""
        self.shard_clients: list[ShardClient] = []
        """One for each shard, made by the lease client."""
        self.seen = SeenCache()

    def is_leaving(self) -> bool:
        """Whether it is closing because its worker is."""
        return self.is_closing() and (not self.job or self._leaving.is_set())

    def ask_about(self, origin: str) -> Questions:
        return Questions(self.shard_client_for(origin))

    def shard_client_for(self, origin: str) -> ShardClient:
        return self.shard_clients[self.store.shard_of(domain_of(origin))]
