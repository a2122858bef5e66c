"""The Redis and Kafka servers that runs share, and a place for their files."""

import os
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from longline.local.servers.kafka import KafkaServer
from longline.local.servers.redis import RedisServer

_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


class Broker(NamedTuple):
    """A running Kafka broker."""

    hosts: str
    pids: dict[str, list[int]]


class Backends(ExitStack):
    """Starts servers when they are needed. Leaving it stops them and deletes every file."""

    def __init__(self, kafka_hosts: str | None = None) -> None:
        """With `kafka_hosts` it uses that broker, whose CPU time it cannot report."""
        super().__init__()
        self._kafka_hosts = kafka_hosts
        self._root = self.enter_context(tempfile.TemporaryDirectory(prefix="longline-bench-"))

    def new_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def new_redis(self, *, durable: bool) -> RedisServer:
        """Return an empty Redis for the caller to enter."""
        return RedisServer(self.new_directory(), durable=durable)

    @cached_property
    def kafka(self) -> Broker:
        """One broker for all runs, because it is slow to start. Each run has its own topics."""
        if self._kafka_hosts:
            return Broker(self._kafka_hosts, {})
        properties = {"log.segment.delete.delay.ms": "0"}
        server = self.enter_context(KafkaServer(self.new_directory(), properties=properties))
        return Broker(server.hosts, {"Kafka": [server.pid]})


def bare_environment() -> dict[str, str]:
    """Return an environment in which no proxy or setting of the user's can change a crawl."""
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "PYTHONPATH": str(Path(__file__).parent.parent),
        # Otherwise Scrapy downloads the public suffix list.
        "TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS": "",
    }
