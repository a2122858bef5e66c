"""The frontier alone: how fast URLs go in and come out, and the memory that they take in Redis.

Each side starts from URLs as text and ends with Scrapy requests, in one process. Its program admits
them all, takes them all, and is then offered some again, which it must refuse. Redis writes an
append-only file for Longline only.

Memory is read in the same way for both. A seen URL costs what is left once the queue is drained,
and a queued URL costs what the draining freed, so one that is waiting costs the sum of the two.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.backends import Backends
from benchmarks.backlog import SeedSupply
from benchmarks.meter import WORKER, Meter
from benchmarks.options import BenchOptions
from benchmarks.pages import differences
from benchmarks.peer_environment import peer_python
from benchmarks.program import Program
from benchmarks.redis_probe import RedisProbe
from benchmarks.result import Result
from benchmarks.turns import take_turns

_REPEATS = 1_000


def measure_frontier(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    domains = options.scaled(1_000)
    for backlog, measures in (
        (SeedSupply(domains, 100), ["admit", "take", "queued", "seen"]),
        # The worst case for Longline, whose cost is partly for each domain that a call touches.
        (SeedSupply(domains, 100, together=1), ["admit"]),
        (SeedSupply(2, options.scaled(100_000)), ["queued", "seen"]),
    ):
        runs = {
            crawler: partial(_results, crawler, backlog, measures, backends)
            for crawler in ("longline", "scrapy-redis")
        }
        yield from take_turns(f"frontier ({backlog})", options, runs)


def _results(
    crawler: str, backlog: SeedSupply, measures: Sequence[str], backends: Backends
) -> Iterator[Result]:
    figures, problems = fill_and_drain(crawler, backlog, backends)
    for measure in measures:
        yield Result(f"frontier: {measure} ({backlog})", crawler, figures[measure], problems)


def fill_and_drain(
    crawler: str, backlog: SeedSupply, backends: Backends
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Return the figures for `admit`, `take`, `queued` and `seen`, and any problems."""
    urls, count = list(backlog), len(backlog)
    if crawler == "longline":
        python, module = Path(sys.executable), "benchmarks.longline_frontier"
    else:
        python, module = peer_python(), "benchmarks.peers.scrapy_redis_frontier"
    with (
        backends.new_redis(durable=crawler == "longline") as server,
        RedisProbe(server.url) as redis,
        Program(backends, python, module, 60 + count / 500, {}) as program,
    ):

        def timed(step: str) -> tuple[Any, dict[str, float]]:
            meter = Meter({WORKER: [program.pid], "Redis": [server.pid]})
            started = time.monotonic()
            answer = program.ask(step)
            rate = rate_figures(count, time.monotonic() - started)
            return answer, rate | meter.read().cpu_each(count, "URL")

        repeats = urls[:: max(1, count // _REPEATS)]
        program.ask({"redis_url": server.url, "urls": urls, "repeats": repeats})
        admitted, admit = timed("admit")
        full = redis.stored_bytes()
        left, take = timed("take")
        drained = redis.stored_bytes()
        taken, readmitted = program.ask("check")
        # Not the reading at start-up: the scripts have been loaded since.
        redis.client.flushall()
        empty = redis.stored_bytes()

    problems = differences(set(taken), set(urls), "those offered")
    if (admitted, len(taken), left) != (count, count, 0):
        problems.append(f"of {count:,} URLs, {admitted:,} went in, {len(taken):,} out, {left} left")
    if readmitted:
        problems.append(f"{readmitted:,} URLs were admitted a second time")
    queued = {
        "bytes/queued URL": (full - drained) / count,
        "with its mark as seen": (full - empty) / count,
    }
    seen = {"bytes/seen URL": (drained - empty) / count}
    return {"admit": admit, "take": take, "queued": queued, "seen": seen}, problems


def rate_figures(count: int, seconds: float) -> dict[str, float]:
    return {"wall µs/URL": 1e6 * seconds / count, "URLs/s": count / seconds}
