"""Runs a workload on Longline, from Kafka commands to Kafka pages."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.backends import Backends
from benchmarks.cluster import Cluster, running_cluster
from benchmarks.errors import RunError
from benchmarks.meter import Meter, Usage
from benchmarks.pages import Page
from benchmarks.topics import Message
from benchmarks.web import Web
from benchmarks.workloads import Workload

_CRAWL = {"appid": "benchmark", "crawlid": "crawl"}
_URLS_PER_COMMAND = 5_000
_SPIDER = Path(__file__).with_name("crawl_spider.py")


def crawl_with_longline(
    workload: Workload, web: Web, backends: Backends, workers: int
) -> tuple[list[Page], Usage]:
    arguments = ["--spider", str(_SPIDER)] if workload.crawl_spider else []
    commands = list(_commands(workload, web))
    with running_cluster(backends, _settings(workload, web), workers, arguments) as cluster:
        meter = Meter({**cluster.pids, "nginx": [web.pid]})
        cluster.topics.send(commands)
        _wait_until_finished(cluster, workload.deadline)
        usage = meter.read()
        # Only now, so that reading does not compete with the crawl for the cores.
        pages = [
            Page(page.get("response_url") or page["url"], delivered)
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
        "ALLOWED_NETWORKS": "127.0.0.0/8",
        "QUEUE_HITS": "10",
        "QUEUE_WINDOW": str(10 * workload.interval),
        "CONCURRENT_REQUESTS": str(workload.concurrency),
        "DOMAIN_CONCURRENCY": str(workload.domain_concurrency),
        "DOWNLOAD_TIMEOUT": str(workload.timeout),
        "RETRY_TIMES": "0",
    }
    return settings | web.crawler_environment()


def _commands(workload: Workload, web: Web) -> Iterator[Message]:
    if workload.crawl_spider:
        yield {**_CRAWL, "spiderid": "manuals"}
        return
    urls = [web.url(seed) for seed in workload.seeds]
    for start in range(0, len(urls), _URLS_PER_COMMAND):
        end = start + _URLS_PER_COMMAND
        yield {
            **_CRAWL,
            "urls": urls[start:end],
            "maxdepth": 1_000 if workload.follow_links else 0,
            "scope": "host",
            "more": end < len(urls),
        }


def _wait_until_finished(cluster: Cluster, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        for reply in cluster.topics.replies(1):
            if reply.get("action") == "finished":
                return
            if reply.get("action") == "rejected":
                raise RunError(f"a command was rejected: {reply.get('error')}")
        cluster.check()
    raise cluster.failure(f"the crawl did not finish in {seconds:.0f} s")
