"""Crawls a web that has outages, while the cluster is killed, frozen and restarted at random.

    python -m tests.endurance.chaos --pages 150000 --faults 75 --outages 210 --seed 1
    python -m tests.endurance.chaos --default-settings

The first scales time down by settings. The second changes none, and takes about 17 minutes.

The oracle is the same web when healthy, with its broken URLs and dead hosts. These are checked:

- Each URL has one result, the right one, with the site's exact body. It may be delivered again
  under the same record id.
- Each crawl finishes, after its last result, with exact totals, `statuses` and `retryable`.
- No site sees more than its hits plus 5% plus one in any window. Probes, failed handshakes and
  robots.txt count, except for the first robots.txt that it gives.
- A site that is wholly down sees about a probe in two seconds at most, once that is known.
- Results never stop for long while no site is down, and no service ends or logs an exception.

The cluster's faults earn it no allowance. A frozen process only makes fetches late, and patience
runs out only by a fetch that fails after the deadline, which an outage within it cannot give. A
late fetch does crowd the next ones, but a worker has only about one a site that is not yet sent.

These are not checked: refused connections and lookups against the rate, since no site sees them;
that Retry-After is obeyed; how soon a broken URL or a dead host ends, or with which reason;
custom spiders; and an outage longer than a stranger's
patience on a site that has been idle for most of HOST_DOWN_AFTER, which the cluster may forget.
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from longline_shared.settings import Settings
from tests.endurance.faults import filling, server_faults, service_faults
from tests.endurance.ledger import Ledger
from tests.endurance.outages import Outage, Storm
from tests.endurance.rig import mishaps, own_cluster
from tests.endurance.traffic import busiest_window, excesses
from tests.endurance.web import serve_web

SCALED = {
    "LEASE_TIMEOUT": 3,
    "HOST_DOWN_AFTER": 20,
    "DOWNLOAD_TIMEOUT": 2,
    "ROBOTSTXT_CACHE_TIME": 4,
    "QUEUE_HITS": 50,
    "QUEUE_WINDOW": 5,
    "KAFKA_PRODUCER_MAX_REQUEST_SIZE": 3_000_000,  # So that half of the large bodies go in parts.
}
DEFAULTS = {"QUEUE_WINDOW": "", "FINISH_GRACE": ""}
"""Undoes what every test's cluster has."""
_DEFAULT_SETTINGS_RUN = {"pages": 2_000, "hosts": 42, "faults": 6, "outages": 42, "storm": 880}
_LONGEST_STALL = 90
"""Seconds without a result while no site is down. A dead host is waited for for a minute."""
_SECONDS_A_FAULT = 5
_AT_ONCE = 3
_FAULT_WAIT = 8
"""Seconds after which a fault comes even if earlier ones still hold its crawl up."""


class Report(NamedTuple):
    pages: int
    large: int
    repeats: int
    faults: list[str]
    outages: list[Outage]
    busiest: int
    """The most fetches that a site saw in one window."""
    seconds: float
    problems: list[str]

    def __str__(self):
        figures = (
            f"{self.pages:,} pages ({self.large:,} large), {len(self.faults)} faults, "
            f"{len(self.outages)} outages "
            f"(the longest {max((o.seconds for o in self.outages), default=0):.0f} s), "
            f"at most {self.busiest} fetches in a window, {self.repeats:,} repeats "
            f"({self.repeats / max(self.pages, 1):.2%}), {len(self.problems)} problems, "
            f"in {self.seconds:.0f} s"
        )
        return "\n".join([*self.problems[:30], figures])


def run_chaos(
    cluster, harms, *, pages, faults, outages, seed, settings, hosts=100, storm=None, patience=None
):
    """Start the services of `cluster`, and crawl `pages` URLs through `faults` faults.

    `harms` are the servers' faults; the services' are added. Each kind comes once before any comes
    twice. A new crawl begins before each fault, so that every fault meets work in progress. The
    web's `outages` are over after `storm` seconds.
    """
    own = Settings.parse(settings)
    weather = Storm(outages, storm or _SECONDS_A_FAULT * faults, own.host_down_after)
    with serve_web(seed, hosts, weather) as web:
        cluster.start(workers=2, **settings, **web.settings)
        started = time.monotonic()
        plan = _plan_faults(cluster, harms, faults, seed, own.lease_timeout)
        ledger = _crawl(cluster, web, plan, pages // faults, seed, patience)
        _, begun, fetches = web.history()
    for outage in begun:
        print(f"{web.graph.origin(outage.host)}: {outage}")
    problems = excesses(web.graph, begun, fetches, own.queue_hits, own.queue_window)
    return Report(
        ledger.pages,
        ledger.large,
        ledger.repeats,
        [fault.name for fault in plan],
        begun,
        max(busiest_window(times, own.queue_window)[0] for times in fetches.values()),
        time.monotonic() - started,
        mishaps(cluster) + problems + ledger.problems,
    )


def _plan_faults(cluster, harms, count, seed, lease_timeout):
    kinds = [f for s in cluster.services for f in service_faults(cluster, s, lease_timeout)]
    kinds += harms
    draw = random.Random(seed)
    return [fault for _ in range(count) for fault in draw.sample(kinds, len(kinds))][:count]


def _crawl(cluster, web, plan, size, seed, patience):
    """Returns the closed ledger."""
    graph, draw, started, under_way = web.graph, random.Random(seed), time.monotonic(), {}
    with ThreadPoolExecutor(_AT_ONCE) as threads:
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
            fields = {"crawlid": str(crawl), "maxdepth": 10**6, "patience": patience}
            cluster.send({**fields, "url": first, "more": True}, {**fields, "urls": rest})
            # A monitor has most to lose as the commands arrive, the others in mid-crawl.
            share = draw.uniform(0.02, 0.7) * ("monitor" not in fault.name or draw.random() < 0.5)
            read_until(lambda c=crawl, s=share: ledger.results_of(c) >= s * size, _FAULT_WAIT)
            seconds = time.monotonic() - started
            print(f"{seconds:5.0f} s {ledger.pages:9,} pages  {fault.name}", flush=True)
            under_way[fault.target] = threads.submit(fault.act, random.Random(draw.random()))
        read_until(lambda: not under_way, 180)
        while ledger.finished < len(plan):
            before = ledger.finished, ledger.pages
            read_until(lambda: ledger.finished == len(plan), _LONGEST_STALL)
            print(f"{time.monotonic() - started:5.0f} s {ledger.pages:9,} pages", flush=True)
            now, begun, _ = web.history()
            calm = now - max((outage.began + outage.seconds for outage in begun), default=-1e9)
            if (ledger.finished, ledger.pages) == before and calm > _LONGEST_STALL:
                break
        ledger.close(len(plan))
    return ledger


def run_on_own_servers(*, settings=SCALED, **options):
    lease_timeout = Settings.parse(settings).lease_timeout
    with own_cluster() as (cluster, redis, kafka):
        harms = server_faults(redis, lease_timeout) + server_faults(kafka, lease_timeout)
        harms.append(filling(cluster.redis, harms[0].target))
        return run_chaos(cluster, harms, settings=settings, **options)


def parse_options(description, **usual):
    """The command line, as `run_chaos` takes it. `usual` are the sizes where none are given."""
    parser = argparse.ArgumentParser(
        description=description.splitlines()[0], argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--pages", type=int, help="URLs; 1.5%% give no page")
    parser.add_argument("--hosts", type=int, help="live hosts; three at least")
    parser.add_argument("--faults", type=int, help="of the cluster")
    parser.add_argument("--outages", type=int, help="of sites")
    parser.add_argument("--storm", type=float, help="seconds after which all outages are over")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--patience", type=float, help="the crawls'; with 0 the run must fail")
    parser.add_argument(
        "--default-settings", action="store_true", default=False, help="do not scale time"
    )
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    given = vars(parser.parse_args())
    settings = SCALED
    if given.pop("default_settings"):
        settings, usual = DEFAULTS, _DEFAULT_SETTINGS_RUN
    changes = dict(pair.split("=", 1) for pair in given.pop("set"))
    return usual | given | {"settings": settings | changes}


if __name__ == "__main__":
    options = parse_options(__doc__, pages=150_000, faults=75, outages=210)
    print(report := run_on_own_servers(**options))
    raise SystemExit(bool(report.problems))
