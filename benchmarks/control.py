"""`info` and `stop` on a short queue and on a long one, and the longest that Redis is held up."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.backends import Backends
from benchmarks.backlog import SeedSupply
from benchmarks.cluster import MeasuredCluster, running_cluster
from benchmarks.longline_crawl import seed_commands
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.turns import take_turns

_QUESTIONS = 15
_KEYS_AFTER_PURGE = 15
"""More than a stopped crawl's records and the cluster's own, which outlast the purge."""


def measure_control(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    run = partial(_both_sizes, options.scaled(1_000), backends)
    return take_turns("control", options, {"longline": run})


def _both_sizes(domains: int, backends: Backends) -> Iterator[Result]:
    with running_cluster(backends, {}, workers=0) as cluster:
        for per_domain in (5, 5_000):
            yield _fill_and_stop(cluster, SeedSupply(domains, per_domain))


def _fill_and_stop(cluster: MeasuredCluster, backlog: SeedSupply) -> Result:
    redis, patience = cluster.redis, 60 + len(backlog) / 5_000
    redis.watch_scripts()
    for command in seed_commands(backlog, {}):
        cluster.topics.send([command])
    cluster.wait_until(lambda: redis.pending() >= len(backlog), "the seeds to be queued", patience)
    longest = {"seeding": redis.longest_script_ms()}

    answers = [cluster.ask("info") for _ in range(_QUESTIONS)]
    longest["info"] = redis.longest_script_ms()
    full = redis.stored_bytes()

    started = time.monotonic()
    stopped, stop_seconds = cluster.ask("stop")
    cluster.wait_until(lambda: redis.client.dbsize() < _KEYS_AFTER_PURGE, "the purge", patience)
    purge_seconds = time.monotonic() - started
    longest["stop and purge"] = redis.longest_script_ms()

    problems = [problem for info, _ in answers for problem in backlog.differences(info)][:1]
    if stopped["total_purged"] != len(backlog) or redis.pending():
        problems.append(f"stop purged {stopped['total_purged']:,} and left {redis.pending():,}")
    figures = {
        "info ms": 1000 * median(seconds for _, seconds in answers),
        "stop ms": 1000 * stop_seconds,
        "purge s": purge_seconds,
        **{f"longest script ms: {stage}": ms for stage, ms in longest.items()},
        "Redis MiB when full": full / 2**20,
    }
    return Result("control", f"{len(backlog):,} queued", figures, problems)
