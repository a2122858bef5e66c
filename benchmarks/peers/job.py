"""A peer's side of a run: it is given a job, told when to start, and asked for its pages."""

import json
import socket
import sys
import time
from dataclasses import dataclass
from typing import Any

import orjson


@dataclass(frozen=True)
class Job:
    peer: str
    seeds: list[str]
    follow_links: bool
    ignored_extensions: list[str]
    crawl_spider: bool
    obey_robots: bool
    concurrency: int
    domain_concurrency: int
    timeout: int
    redis_url: str | None


class Run:
    """Talks to the benchmark, a line of JSON at a time, on the socket that `sys.argv` names.

    The benchmark reads this process's CPU time while `start` and `finish` block.
    """

    def __init__(self) -> None:
        self._channel = socket.socket(fileno=int(sys.argv[1])).makefile("rw")
        self._pages: list[tuple[str, float]] = []
        self.job = Job(**json.loads(self._channel.readline()))

    def start(self) -> None:
        """Call when the crawler is ready for its seeds."""
        self._tell("ready")

    def deliver(self, record: dict[str, Any]) -> None:
        """Serialise a page. Unlike Longline, a peer is not made to send it anywhere."""
        orjson.dumps(record)
        self._pages.append((record["url"], time.time()))

    def finish(self) -> None:
        """Call when the crawl is over."""
        self._tell("done")
        self._tell(self._pages)

    def _tell(self, message: object) -> None:
        print(json.dumps(message), file=self._channel, flush=True)
        self._channel.readline()
