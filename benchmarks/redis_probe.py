"""Readings from a Redis that the benchmark started."""

import asyncio
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from redis import Redis

from longline_shared.frontier import admission
from longline_shared.frontier.store import Store
from longline_shared.settings import Settings

_LOGGED_FROM_MICROSECONDS = 200


class RedisProbe(ExitStack):
    """Reads Redis's own figures. Leaving it disconnects."""

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self.client: Any = self.enter_context(Redis.from_url(url, protocol=2, socket_timeout=60))
        # Otherwise each command's first use allocates a histogram, which would pass for data.
        self.client.config_set("latency-tracking", "no")

    def stored_bytes(self) -> int:
        """Return what Redis has allocated, less its scripts and its buffers."""
        memory, clients = self.client.pipeline().info("memory").client_list().execute()
        # INFO has a figure for clients too, but it can be a second old.
        buffers = sum(int(client["tot-mem"]) for client in clients) + memory["mem_aof_buffer"]
        return int(memory["used_memory"] - memory["used_memory_scripts"] - buffers)

    def bytes_of(self, pattern: str) -> int:
        """Return the `MEMORY USAGE` of all the keys that match."""
        keys = set(self.client.scan_iter(pattern, count=10_000))
        return sum(self.client.memory_usage(key, samples=0) or 0 for key in keys)

    def pending(self) -> int:
        """Return how many requests Longline has queued or leased."""
        loop, store = self._store
        return loop.run(admission.pending(store))

    def watch_scripts(self) -> None:
        self.client.config_set("slowlog-max-len", 1_000_000)
        self.client.config_set("slowlog-log-slower-than", _LOGGED_FROM_MICROSECONDS)
        self.client.slowlog_reset()

    def longest_script_ms(self) -> float:
        """Return the longest since the last call or `watch_scripts`, or 0 if none took 0.2 ms.

        This is wall time, so it includes any time for which Redis was kept off the cores.
        """
        entries, _ = self.client.pipeline().slowlog_get(-1).slowlog_reset().execute()
        times = [e["duration"] for e in entries if e["command"].upper().startswith(b"EVAL")]
        return float(max(times, default=0) / 1000)

    @cached_property
    def _store(self) -> tuple[asyncio.Runner, Store]:
        loop = self.enter_context(asyncio.Runner())
        store = loop.run(Store.open(Settings.parse({"REDIS_URL": self._url})))
        self.callback(lambda: loop.run(store.close()))
        return loop, store
