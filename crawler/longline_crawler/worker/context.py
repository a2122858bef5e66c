"""A worker's connections to the rest of the cluster."""

from collections.abc import Callable

from longline_shared.frontier.entries import Profile
from longline_shared.frontier.shard_client import ShardClient
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Sink
from longline_shared.urls import domain_of

_MAX_CONFIRMED = 100_000


class WorkerContext:
    def __init__(self, process: ServiceProcess, spider: str, agent: str, sink: Sink) -> None:
        """`agent` is the name that robots rules know this crawler by."""
        self.agent = agent
        self.process, self.store, self.settings = process, process.store, process.settings
        self.spider, self.sink = spider, sink
        self.shard_clients: list[ShardClient] = []
        """One for each shard."""
        self._confirmed: dict[tuple[str, float, float], set[bytes]] = {}
        self._confirmed_count = 0
        self.on_duplicate: Callable[[str, bytes], None] | None = None
        """Called with the URL and the packed request of each duplicate, if anyone wants to know."""

    def shard_client_for(self, origin: str) -> ShardClient:
        return self.shard_clients[self.store.shard_of(domain_of(origin))]

    def confirmed(self, profile: Profile) -> set[bytes]:
        """Fingerprints that Redis has said are duplicates for links of the profile's seed.

        That stays true for as long as the seed's crawl goes on, so such links need not be sent.
        """
        key = (profile.run, profile.seed_time, profile.timeout)
        if (known := self._confirmed.get(key)) is None:
            known = self._confirmed[key] = set()
            self._confirmed_count += 4
        return known

    def confirm(self, profile: Profile, fingerprints: list[bytes]) -> None:
        if self._confirmed_count > _MAX_CONFIRMED:
            self.forget_confirmed()
        self.confirmed(profile).update(fingerprints)
        self._confirmed_count += len(fingerprints)

    def forget_confirmed(self) -> None:
        self._confirmed, self._confirmed_count = {}, 0
