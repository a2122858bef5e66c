"""Checks that memory levels off under a steady load, and that the load leaves nothing behind.

python -m tests.endurance.soak --minutes 20
"""

import argparse
import itertools
import time
from collections import defaultdict
from statistics import median

import psutil

from tests.endurance.rig import mishaps, own_cluster
from tests.endurance.web import serve_graph
from tests.support.faults import leftover_keys

_CRAWL_SIZE = 200
_FED_SIZE = 100
_GROWTH = 1.1
_SLACK = 1_000_000


def run_soak(cluster, seconds):
    """Each second a crawl starts, another starts and is stopped, and an endless one is fed.

    Returns the problems found.
    """
    timers = {"DUPEFILTER_TIMEOUT": 5, "CRAWL_RETENTION": 5, "LEASE_TIMEOUT": 5}
    cluster.start(workers=2, RETRY_TIMES=1, **timers)
    memory, numbers, unfinished = defaultdict(list), itertools.count(), set()
    pages, deadline = 0, time.monotonic() + seconds

    def read():
        nonlocal pages
        pages += len(cluster.pages)
        unfinished.difference_update(e["crawlid"] for e in cluster.replies_with(action="finished"))
        for records in (cluster.pages, cluster.failures, cluster.replies):
            records.clear()

    def feed(crawlid, size, **fields):
        unfinished.add(crawlid)
        cluster.crawl(*graph.seeds(next(numbers), size), crawlid=crawlid, maxdepth=99, **fields)

    with serve_graph(seed=1, hosts=1_000) as graph:
        for turn in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count()):
            next_turn = time.monotonic() + 1
            feed(f"whole {turn}", _CRAWL_SIZE)
            feed("endless", _FED_SIZE, more=True, attrs={"turn": turn})
            feed(f"stopped {turn}", 10**6)
            cluster.until(lambda: read() or time.monotonic() > next_turn - 0.9)  # noqa: B023
            cluster.send({"action": "stop", "crawlid": f"stopped {turn}", "uuid": str(turn)})
            # On a slow machine the backlog would grow, and memory with it.
            cluster.until(
                lambda: read() or (time.monotonic() > next_turn and len(unfinished) < 20),  # noqa: B023
                120,
            )
            for name, used in _memory(cluster).items():
                memory[name].append(used)
        feed("endless", _FED_SIZE)
        cluster.until(lambda: read() or not unfinished, 120, "every crawl to finish")
    print(f"{pages:,} pages in {2 * turn + 3:,} crawls")
    return _growth(memory) + _leftovers(cluster) + mishaps(cluster)


def _memory(cluster):
    used = {s.log_file.stem: psutil.Process(s.pid).memory_info().rss for s in cluster.services}
    # The places of results are kept for an hour at least, which is longer than most soaks.
    keys = cluster.redis.scan_iter("longline:*:results:*", count=5_000)
    places = sum(cluster.redis.memory_usage(key) or 0 for key in keys)
    return used | {"Redis": cluster.redis.info("memory")["used_memory"] - places}


def _growth(memory):
    """Caches fill during the first half. The last quarter must be level with the third."""
    problems = []
    print("Median memory in each quarter of the run, in MB:")
    for name, samples in memory.items():
        count = len(samples)
        quarters = [median(samples[n * count // 4 : (n + 1) * count // 4]) for n in range(4)]
        print(f"{name:22}", *(f"{used / 1e6:7.1f}" for used in quarters))
        if quarters[3] > quarters[2] * _GROWTH + _SLACK:
            problems.append(f"the memory of {name} is still growing")
    return problems


def _leftovers(cluster):
    deadline = time.monotonic() + 60
    while (keys := leftover_keys(cluster.redis)) and time.monotonic() < deadline:
        time.sleep(0.5)
    space = cluster.redis.info("keyspace")["db0"]
    lasting = space["keys"] - space["expires"]
    print(f"Afterwards Redis has {lasting} keys, and {space['expires']:,} more that will expire.")
    return [f"{key} is left in Redis" for key in keys[:20]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    minutes = parser.parse_args().minutes
    with own_cluster() as (own, _, _):
        found = run_soak(own, minutes * 60)
    print(*found, f"{len(found)} problems", sep="\n")
    raise SystemExit(bool(found))
