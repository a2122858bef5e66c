"""Crawls a generated web while the cluster is killed, frozen and restarted at random.

python -m tests.endurance.chaos --pages 210000 --faults 105 --seed 1
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.endurance.faults import filling, server_faults, service_faults
from tests.endurance.ledger import Ledger
from tests.endurance.rig import mishaps, own_cluster
from tests.endurance.web import serve_graph

LEASE_TIMEOUT = 3
_AT_ONCE = 3
_PATIENCE = 8
"""Seconds after which a fault comes even if earlier ones still hold its crawl up."""


class Report(NamedTuple):
    pages: int
    repeats: int
    faults: list[str]
    seconds: float
    problems: list[str]

    def __str__(self):
        figures = (
            f"{self.pages:,} pages, {len(self.faults)} faults, {self.repeats:,} repeats "
            f"({self.repeats / max(self.pages, 1):.2%}), {len(self.problems)} problems, "
            f"in {self.seconds:.0f} s"
        )
        return "\n".join([*self.problems[:30], figures])


def run_chaos(cluster, harms, *, pages, faults, seed, lease_timeout=LEASE_TIMEOUT):
    """Start the services of `cluster`, and crawl `pages` URLs through `faults` faults.

    `harms` are the servers' faults; the services' are added. Each kind comes once before any comes
    twice. A new crawl begins before each fault, so that every fault meets work in progress.
    """
    cluster.start(workers=2, LEASE_TIMEOUT=lease_timeout, RETRY_TIMES=1)
    kinds = [f for s in cluster.services for f in service_faults(cluster, s, lease_timeout)]
    kinds += harms
    draw, size, started = random.Random(seed), pages // faults, time.monotonic()
    plan = [fault for _ in range(faults) for fault in draw.sample(kinds, len(kinds))][:faults]
    under_way = {}
    with serve_graph(seed) as graph, ThreadPoolExecutor(_AT_ONCE) as threads:
        ledger = Ledger(cluster, graph, size)

        def read_until(condition, timeout):
            deadline = time.monotonic() + timeout
            while not condition() and time.monotonic() < deadline:
                ledger.read()
                for target in [t for t, harm in under_way.items() if harm.done()]:
                    under_way.pop(target).result()

        for crawl, fault in enumerate(plan):
            read_until(lambda f=fault: f.target not in under_way and len(under_way) < _AT_ONCE, 180)
            first, *rest = graph.seeds(crawl, size)
            fields = {"crawlid": str(crawl), "maxdepth": 10**6}
            cluster.send({**fields, "url": first, "more": True}, {**fields, "urls": rest})
            # A monitor has most to lose as the commands arrive, the others in mid-crawl.
            share = draw.uniform(0.02, 0.7) * ("monitor" not in fault.name or draw.random() < 0.5)
            read_until(lambda c=crawl, s=share: ledger.results_of(c) >= s * size, _PATIENCE)
            seconds = time.monotonic() - started
            print(f"{seconds:5.0f} s {ledger.pages:9,} pages  {fault.name}", flush=True)
            under_way[fault.target] = threads.submit(fault.act, random.Random(draw.random()))
        read_until(lambda: not under_way, 180)
        while ledger.finished < faults:
            before = ledger.finished, ledger.pages
            read_until(lambda: ledger.finished == faults, 30 + 3 * lease_timeout)
            if (ledger.finished, ledger.pages) == before:
                break
        ledger.close(faults)
    names, seconds = [fault.name for fault in plan], time.monotonic() - started
    return Report(ledger.pages, ledger.repeats, names, seconds, ledger.problems + mishaps(cluster))


def run_on_own_servers(*, lease_timeout=LEASE_TIMEOUT, **options):
    with own_cluster() as (cluster, redis, kafka):
        harms = server_faults(redis, lease_timeout) + server_faults(kafka, lease_timeout)
        harms.append(filling(cluster.redis, harms[0].target))
        return run_chaos(cluster, harms, lease_timeout=lease_timeout, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pages", type=int, default=210_000, help="URLs; 1%% give no page")
    parser.add_argument("--faults", type=int, default=105)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lease-timeout", type=float, default=LEASE_TIMEOUT)
    print(report := run_on_own_servers(**vars(parser.parse_args())))
    raise SystemExit(bool(report.problems))
