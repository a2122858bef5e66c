"""Runs a workload on Longline, from Kafka commands to Kafka pages."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks.backends import Backends
from benchmarks.cluster import CRAWL, LOOPBACK_ONLY, MeasuredCluster, running_cluster
from benchmarks.meter import Meter, Usage
from benchmarks.pages import DeliveredPage
from benchmarks.topics import Message
from benchmarks.web import Web
from benchmarks.workloads import Workload

_URLS_PER_COMMAND = 5_000
_SPIDER = Path(__file__).with_name("crawl_spider.py")


def crawl_with_longline(
    workload: Workload, web: Web, backends: Backends, workers: int, settings: dict[str, str]
) -> tuple[list[DeliveredPage], Usage]:
    arguments = ["--spider", str(_SPIDER)] if workload.crawl_spider else []
    commands = list(_commands(workload, web))
    with running_cluster(
        backends, _settings(workload, web) | settings, workers, arguments
    ) as cluster:
        meter = Meter({**cluster.pids, "nginx": [web.pid]})
        cluster.topics.send(commands)
        _wait_until_finished(cluster, meter, workload.deadline)
        usage = meter.read()
        # Only now, so that reading does not compete with the crawl for the cores.
        pages = [
            DeliveredPage(page.get("response_url") or page["url"], delivered)
            for page, delivered in cluster.topics.read("crawled_firehose")
        ]
        reasons = Counter(record["reason"] for record, _ in cluster.topics.read("failed_firehose"))
        if reasons:
            print(f"  requests without a page: {dict(reasons)}", file=sys.stderr)
        if not pages:
            raise cluster.failure("the crawl finished without a page")
    return pages, usage


def _settings(workload: Workload, web: Web) -> dict[str, str]:
    settings = {
        **LOOPBACK_ONLY,
        "QUEUE_HITS": "10",
        "QUEUE_WINDOW": str(10 * workload.interval),
        "CONCURRENT_REQUESTS": str(workload.concurrency),
        "DOMAIN_CONCURRENCY": str(workload.domain_concurrency),
        "DOWNLOAD_TIMEOUT": str(workload.timeout),
        "RETRY_TIMES": "0",
        "HOST_DOWN_AFTER": str(workload.timeout),
    }
    return settings | web.crawler_environment()


def _commands(workload: Workload, web: Web) -> Iterator[Message]:
    if workload.crawl_spider:
        yield {**CRAWL, "spiderid": "manuals"}
        return
    options = {
        "maxdepth": 1_000 if workload.follow_links or workload.read_links else 0,
        "scope": "host",
    }
    yield from seed_commands(map(web.url, workload.seeds), options)


def seed_commands(urls: Iterable[str], options: Message) -> Iterator[Message]:
    """Yield the commands of one crawl, each but the last saying that more will come."""
    remaining = iter(urls)
    batch = list(islice(remaining, _URLS_PER_COMMAND))
    while batch:
        following = list(islice(remaining, _URLS_PER_COMMAND))
        yield {**CRAWL, **options, "urls": batch, "more": bool(following)}
        batch = following


def _wait_until_finished(cluster: MeasuredCluster, meter: Meter, seconds: float) -> None:
    def is_finished() -> bool:
        meter.sample_memory()
        return bool(cluster.reply_with("action", "finished", 1))

    cluster.wait_until(is_finished, "the crawl to finish", seconds)
