"""What every part of a worker needs: its names, and its connections to the cluster."""

from collections.abc import Callable

from longline_crawler.byte_budget import ByteBudget
from longline_crawler.worker.seen_cache import SeenCache
from longline_shared.frontier.questions import Questions
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import domain_of


class WorkerContext:
    """One worker's share of the cluster, from the moment that it has connected."""

    def __init__(
        self,
        process: ServiceProcess,
        sink: Sink,
        spider: str,
        agent: str,
        budget: ByteBudget,
        *,
        logs_duplicates: bool,
        is_closing: Callable[[], bool],
    ) -> None:
        """`agent` is the name that robots rules know this crawler by."""
        self.process, self.store, self.settings = process, process.store, process.settings
        self.sink, self.spider, self.agent, self.budget = sink, spider, agent, budget
        self.logs_duplicates, self.is_closing = logs_duplicates, is_closing
        self.shard_clients: list[ShardClient] = []
        """One for each shard, made by the lease client."""
        self.seen = SeenCache()

    def ask_about(self, origin: str) -> Questions:
        return Questions(self.shard_client_for(origin))

    def shard_client_for(self, origin: str) -> ShardClient:
        return self.shard_clients[self.store.shard_of(domain_of(origin))]
