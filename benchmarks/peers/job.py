"""A peer's side of a run: it is given a job, told when to start, and asked for its pages."""

import time
from dataclasses import dataclass
from typing import Any

import orjson

from benchmarks.peers.channel import Channel


@dataclass(frozen=True)
class PeerJob:
    """The crawl that a peer is asked to run."""

    peer: str
    seeds: list[str]
    follow_links: bool
    read_links: bool
    ignored_extensions: list[str]
    crawl_spider: bool
    obey_robots: bool
    concurrency: int
    domain_concurrency: int
    timeout: int
    redis_url: str | None


class PeerRun:
    """A peer's side of one run. Its CPU time is read while `start` and `finish` block."""

    def __init__(self) -> None:
        self._channel = Channel()
        self._pages: list[tuple[str, float]] = []
        self.job = PeerJob(**self._channel.job)

    def start(self) -> None:
        """Call when the crawler is ready for its seeds."""
        self._channel.tell("ready")

    def deliver(self, record: dict[str, Any]) -> None:
        """Serialise a page. Unlike Longline, a peer is not made to send it anywhere."""
        orjson.dumps(record)
        self._pages.append((record["url"], time.time()))

    def finish(self) -> None:
        """Call when the crawl is over."""
        self._channel.tell("done")
        self._channel.tell(self._pages)
