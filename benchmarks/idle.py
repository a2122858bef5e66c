"""The CPU that each service uses while the cluster has nothing to do."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks import workloads
from benchmarks.backends import Backends
from benchmarks.cluster import KAFKA_MONITOR, LOOPBACK_ONLY, REDIS_MONITOR, REST, running_cluster
from benchmarks.latency import seconds_to_page
from benchmarks.meter import WORKER, Meter
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.turns import take_turns
from benchmarks.web import Web

_SERVICES = (WORKER, KAFKA_MONITOR, REDIS_MONITOR, REST)


def measure_idle(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    return take_turns("idle", options, {"longline": partial(_run, options.scaled(60), backends)})


def _run(seconds: int, backends: Backends) -> Iterator[Result]:
    """A page before opens every connection, and a page after shows that nothing fell asleep."""
    workload = workloads.new_domains("idle", 2)
    with (
        Web(backends.new_directory(), workload) as web,
        running_cluster(backends, LOOPBACK_ONLY, workers=1, rest=True) as cluster,
    ):
        before, after = map(web.url, workload.seeds)
        seconds_to_page(cluster, before)
        meter = Meter(cluster.pids)
        time.sleep(seconds)
        usage = meter.read()
        seconds_to_page(cluster, after)
        cluster.check()
    shares = {role: 100 * spent / seconds for role, spent in usage.cpu_seconds.items()}
    figures = {
        "busiest service, % of a core": max(shares[role] for role in shares if role in _SERVICES),
        **{f"{role} %": share for role, share in shares.items()},
    }
    yield Result("idle", "longline", figures)
