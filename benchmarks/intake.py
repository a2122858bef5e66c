"""How fast one Kafka monitor queues single-URL commands, beside scrapy-redis's enqueue rate."""

import time
from collections.abc import Iterator
from functools import partial

import psutil

from benchmarks.backends import Backends
from benchmarks.backlog import SeedSupply
from benchmarks.cluster import CRAWL, KAFKA_MONITOR, MeasuredCluster, running_cluster
from benchmarks.frontier import fill_and_drain, rate_figures
from benchmarks.meter import Meter
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.topics import Message
from benchmarks.turns import take_turns

_COMMANDS_PER_PAUSE = 40_000
"""Few enough to send before the paused monitor loses its place in the consumer group."""


def measure_intake(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    backlog = SeedSupply(options.scaled(1_000), 120, together=1)
    runs = {
        "longline": partial(_on_longline, backlog, backends),
        "scrapy-redis": partial(_on_scrapy_redis, backlog, backends),
    }
    return take_turns("intake", options, runs)


def _on_scrapy_redis(backlog: SeedSupply, backends: Backends) -> Iterator[Result]:
    figures, problems = fill_and_drain("scrapy-redis", backlog, backends)
    yield Result("intake", "scrapy-redis", figures["admit"], problems)


def _on_longline(backlog: SeedSupply, backends: Backends) -> Iterator[Result]:
    # Filtered for duplicates, as scrapy-redis's requests are.
    commands = [{**CRAWL, "url": url, "dont_filter": False} for url in backlog]
    with running_cluster(backends, {}, workers=0) as cluster:
        cluster.ask("info")  # Answered once the monitor has been given its partitions.
        meter = Meter(cluster.pids)
        seconds = sum(
            _seconds_to_queue(cluster, commands[start : start + _COMMANDS_PER_PAUSE])
            for start in range(0, len(commands), _COMMANDS_PER_PAUSE)
        )
        usage = meter.read()
        cluster.topics.send(commands[:1])  # A duplicate, which must not count.
        info, _ = cluster.ask("info")
    figures = rate_figures(len(backlog), seconds) | usage.cpu_each(len(backlog), "URL")
    yield Result("intake", "longline", figures, backlog.differences(info))


def _seconds_to_queue(cluster: MeasuredCluster, commands: list[Message]) -> float:
    """The monitor is paused while they are sent, or this would measure the sender."""
    wanted = cluster.redis.pending() + len(commands)
    monitor = psutil.Process(cluster.pids[KAFKA_MONITOR][0])
    monitor.suspend()
    cluster.topics.send(commands)
    started = time.monotonic()
    monitor.resume()
    cluster.wait_until(lambda: cluster.redis.pending() >= wanted, "the seeds to be queued", 120)
    return time.monotonic() - started
