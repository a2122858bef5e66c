"""Runs a workload on one of Longline's peers. `peers/job.py` is the other end."""

import json
import socket
from contextlib import ExitStack
from dataclasses import asdict

from scrapy.linkextractors import IGNORED_EXTENSIONS

from benchmarks.backends import Backends, bare_environment
from benchmarks.errors import RunError
from benchmarks.meter import WORKER, Meter, Usage
from benchmarks.pages import Page
from benchmarks.peer_environment import peer_python
from benchmarks.peers.job import Job
from benchmarks.web import Web
from benchmarks.workloads import Workload
from longline.servers.child import Child


def crawl_with_peer(
    workload: Workload, web: Web, backends: Backends, peer: str
) -> tuple[list[Page], Usage]:
    directory = backends.new_directory()
    log = directory / "peer.log"
    with ExitStack() as stack:
        pids = {"nginx": [web.pid]}
        redis_url = None
        if peer == "scrapy-redis":
            redis = stack.enter_context(backends.new_redis(durable=False))
            redis_url, pids["Redis"] = redis.url, [redis.pid]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            module = f"benchmarks.peers.on_{peer.partition('-')[0]}"
            child = Child(
                [peer_python(), "-m", module, str(theirs.fileno())],
                env=bare_environment() | web.crawler_environment(),
                cwd=directory,
                log=log,
                pass_fds=[theirs.fileno()],
            )
            stack.enter_context(child)
            ours.settimeout(workload.deadline)
            channel = stack.enter_context(ours.makefile("rw"))

        def ask(message: object) -> str:
            try:
                print(json.dumps(message), file=channel, flush=True)
                if answer := channel.readline():
                    return answer
            except OSError as error:
                raise RunError.with_log(f"it gave no answer: {error}", log) from error
            raise RunError.with_log("it exited early", log)

        ask(asdict(_job(peer, workload, web, redis_url)))
        meter = Meter({WORKER: [child.pid], **pids})
        ask("start")
        usage = meter.read()
        pages = [Page(*page) for page in json.loads(ask("pages"))]
    if not pages:
        raise RunError.with_log("the crawl finished without a page", log)
    return pages, usage


def _job(peer: str, workload: Workload, web: Web, redis_url: str | None) -> Job:
    return Job(
        peer=peer,
        seeds=[web.url(seed) for seed in workload.seeds],
        follow_links=workload.follow_links,
        ignored_extensions=IGNORED_EXTENSIONS,
        crawl_spider=workload.crawl_spider,
        obey_robots=workload.realistic,
        concurrency=workload.concurrency,
        domain_concurrency=workload.domain_concurrency,
        timeout=workload.timeout,
        redis_url=redis_url,
    )
