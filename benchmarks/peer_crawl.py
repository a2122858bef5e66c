"""Runs a workload on one of Longline's peers. `peers/job.py` is the other end."""

from contextlib import ExitStack
from dataclasses import asdict

from scrapy.linkextractors import IGNORED_EXTENSIONS

from benchmarks.backends import Backends
from benchmarks.meter import WORKER, Meter, Usage
from benchmarks.pages import DeliveredPage
from benchmarks.peer_environment import peer_python
from benchmarks.peers.job import PeerJob
from benchmarks.program import Program
from benchmarks.web import Web
from benchmarks.workloads import Workload


def crawl_with_peer(
    workload: Workload, web: Web, backends: Backends, peer: str
) -> tuple[list[DeliveredPage], Usage]:
    with ExitStack() as stack:
        pids = {"nginx": [web.pid]}
        redis_url = None
        if peer == "scrapy-redis":
            redis = stack.enter_context(backends.new_redis(durable=False))
            redis_url, pids["Redis"] = redis.url, [redis.pid]
        module = f"benchmarks.peers.on_{peer.partition('-')[0]}"
        environment = web.crawler_environment()
        program = Program(backends, peer_python(), module, workload.deadline, environment)
        stack.enter_context(program).ask(asdict(_job(peer, workload, web, redis_url)))
        meter = Meter({WORKER: [program.pid], **pids})
        program.ask("start")
        usage = meter.read()
        pages = [DeliveredPage(*page) for page in program.ask("pages")]
    if not pages:
        raise program.failure("the crawl finished without a page")
    return pages, usage


def _job(peer: str, workload: Workload, web: Web, redis_url: str | None) -> PeerJob:
    return PeerJob(
        peer=peer,
        seeds=[web.url(seed) for seed in workload.seeds],
        follow_links=workload.follow_links,
        read_links=workload.follow_links or workload.read_links,
        ignored_extensions=IGNORED_EXTENSIONS,
        crawl_spider=workload.crawl_spider,
        obey_robots=workload.realistic,
        concurrency=workload.concurrency,
        domain_concurrency=workload.domain_concurrency,
        timeout=workload.timeout,
        redis_url=redis_url,
    )
