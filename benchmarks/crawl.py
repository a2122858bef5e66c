"""Runs each crawler in turn on a workload, and checks that they deliver the same pages."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.backends import Backends
from benchmarks.errors import RunError
from benchmarks.longline_crawl import crawl_with_longline
from benchmarks.meter import WORKER, Usage
from benchmarks.options import BenchOptions
from benchmarks.pages import DeliveredPage, distinct_urls, problems_of, steady_rate
from benchmarks.peer_crawl import crawl_with_peer
from benchmarks.result import Result
from benchmarks.web import Web
from benchmarks.workloads import Workload

_CARELESS = dict.fromkeys(("ROBOTSTXT_OBEY", "COOKIES_ENABLED", "METAREFRESH_ENABLED"), "false")
"""What can be turned off, to show what it costs."""
_VARIANTS = {
    "longline-careless": _CARELESS,
    "longline-extractor": {"BENCHMARK_EXTRACTOR": "longline"},
}
"""The environment of each of Longline's other rows."""

_Crawl = Callable[[Workload, Web, Backends], tuple[list[DeliveredPage], Usage]]


def measure_crawls(
    plan: Callable[[BenchOptions], list[Workload]], options: BenchOptions, backends: Backends
) -> Iterator[Result]:
    for workload in plan(options):
        if crawlers := _crawlers(workload, options):
            with Web(backends.new_directory(), workload) as web:
                # Crawlers alternate, so that a busy spell on the machine falls on all of them.
                yield from _take_turns(crawlers * options.runs, workload, web, backends)


def _crawlers(workload: Workload, options: BenchOptions) -> list[tuple[str, _Crawl]]:
    crawlers: list[tuple[str, _Crawl]] = []
    for name in workload.crawlers:
        if name not in options.crawlers:
            continue
        if name in _VARIANTS:
            crawlers.append(
                (name, partial(crawl_with_longline, workers=1, settings=_VARIANTS[name]))
            )
            continue
        if name != "longline":
            crawlers.append((name, partial(crawl_with_peer, peer=name)))
            continue
        for workers in options.workers:
            label = name if workers == 1 else f"{name} x{workers}"
            crawlers.append((label, partial(crawl_with_longline, workers=workers, settings={})))
    return crawlers


def _take_turns(
    turns: list[tuple[str, _Crawl]], workload: Workload, web: Web, backends: Backends
) -> Iterator[Result]:
    # Where links are followed, the first crawl sets the pages that the others must deliver.
    expected, source = set[str](), "the seeds"
    if not workload.follow_links:
        answering = (s for s in workload.seeds if s.partition("/")[0] not in workload.hanging)
        expected = set(map(web.url, answering))
    for name, crawl in turns:
        print(f"{workload.name}: {name}", file=sys.stderr)
        try:
            pages, usage = crawl(workload, web, backends)
        except RunError as error:
            yield Result(workload.name, name, problems=[str(error)])
            continue
        if not expected:
            expected, source = distinct_urls(pages), name
        problems = problems_of(pages, expected, source)
        yield Result(workload.name, name, _figures(workload, pages, usage), problems)


def _figures(workload: Workload, pages: list[DeliveredPage], usage: Usage) -> dict[str, float]:
    milliseconds = {role: 1000 * spent / len(pages) for role, spent in usage.cpu_seconds.items()}
    # Up to the last page: what follows is a wait for hanging hosts or for the end to be announced.
    seconds = max(page.delivered for page in pages) - usage.started
    figures = {
        "worker ms/page": milliseconds.pop(WORKER),
        "pages": len(pages),
        "wall s": seconds,
        "pages/s": len(pages) / seconds,
        "peak MiB": usage.peak_worker_bytes / 2**20,
    }
    domains = len(workload.sites)
    if workload.interval and (rate := steady_rate(pages, domains)):
        figures["% of allowed rate"] = 100 * rate * workload.interval / domains
    return figures | {f"{role} ms/page": spent for role, spent in milliseconds.items()}
