"""From a command to its page on an idle cluster, for a domain that it has never seen."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

from benchmarks import workloads
from benchmarks.backends import Backends
from benchmarks.cluster import CRAWL, LOOPBACK_ONLY, MeasuredCluster, running_cluster
from benchmarks.errors import RunError
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.turns import take_turns
from benchmarks.web import Web

_PAGES = "crawled_firehose"
_WAIT_SECONDS = 30


def measure_latency(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    return take_turns("latency", options, {"longline": partial(_run, options.scaled(31), backends)})


def _run(domains: int, backends: Backends) -> Iterator[Result]:
    workload = workloads.new_domains("latency", domains)
    through_cluster, direct = [], []
    with (
        Web(backends.new_directory(), workload) as web,
        running_cluster(backends, LOOPBACK_ONLY, workers=1) as cluster,
    ):
        cluster.ask("info")  # Answered once the monitors are reading.
        for url in map(web.url, workload.seeds):
            # Or each command would come at the same point in the services' timers.
            time.sleep(random.random())
            through_cluster.append(1000 * seconds_to_page(cluster, url))
            direct.append(1000 * _seconds_to_fetch(url))
    figures = {
        "ms over the fetches": median(through_cluster) - median(direct),
        "command to page ms": median(through_cluster),
        "fetches alone ms": median(direct),
        "slowest ms": max(through_cluster),
    }
    yield Result("latency", "longline", figures)


def seconds_to_page(cluster: MeasuredCluster, url: str) -> float:
    """Time a crawl of one page, up to where an application has read it. Returns once it is over."""
    cluster.topics.follow(_PAGES)
    started = time.monotonic()
    cluster.topics.send([{**CRAWL, "crawlid": urlsplit(url).hostname, "url": url}])
    pages = cluster.topics.poll(_PAGES, _WAIT_SECONDS)
    seconds = time.monotonic() - started
    if (found := [(page["url"], page["status_code"]) for page in pages]) != [(url, 200)]:
        raise cluster.failure(f"the command for {url} gave {found or 'no page'}")
    cluster.wait_until(
        lambda: bool(cluster.reply_with("action", "finished", 1)), "the crawl's end", _WAIT_SECONDS
    )
    return seconds


def _seconds_to_fetch(url: str) -> float:
    """Time what no polite crawler can leave out: connecting, robots.txt and the page."""
    parts, started = urlsplit(url), time.monotonic()
    with closing(HTTPConnection(parts.netloc, timeout=_WAIT_SECONDS)) as connection:
        for path in ("/robots.txt", parts.path):
            connection.request("GET", path)
            response = connection.getresponse()
            if not response.read() or response.status != 200:
                raise RunError(f"nginx answered {response.status} for {path}")
    return time.monotonic() - started
