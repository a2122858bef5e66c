"""A worker's resident memory over a million pages, to show whether it stays level.

No peer runs this: it would take over an hour. `follow` gives each crawler's peak.
"""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.backends import Backends
from benchmarks.longline_crawl import crawl_with_longline
from benchmarks.options import BenchOptions
from benchmarks.pages import problems_of
from benchmarks.result import Result
from benchmarks.sites import addresses
from benchmarks.turns import take_turns
from benchmarks.web import Web
from benchmarks.workloads import Workload

_DOMAINS = 20
_CHILDREN = _CROSS_LINKS = 5
_PERCENTAGES = (10, 25, 50, 75, 100)


def measure_memory(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    run = partial(_run, options.scaled(1_000_000 // _DOMAINS), backends)
    return take_turns("memory", options, {"longline": run})


def _run(pages_per_site: int, backends: Backends) -> Iterator[Result]:
    folder = backends.new_directory()
    _write_site(folder, pages_per_site)
    sites = dict.fromkeys(addresses(_DOMAINS), folder)
    seeds = [f"{address}/0.html" for address in sites]
    workload = Workload("memory", sites, seeds, follow_links=True, pages_per_site=pages_per_site)
    with Web(backends.new_directory(), workload) as web:
        pages, usage = crawl_with_longline(workload, web, backends, workers=1, settings={})
    expected = {web.url(f"{site}/{n}.html") for site in sites for n in range(pages_per_site)}

    times = sorted(page.delivered for page in pages)
    figures = {"peak MiB": usage.peak_worker_bytes / 2**20, "pages": len(pages)}
    for percentage in _PERCENTAGES:
        reached = times[(len(times) - 1) * percentage // 100]
        resident = next(size for time, size in usage.memory_samples if time >= reached)
        figures[f"MiB at {percentage}%"] = resident / 2**20
    yield Result("memory", "longline", figures, problems_of(pages, expected, "the site"))


def _write_site(folder: Path, count: int) -> None:
    """Write a tree of pages, each of which also links to a few others at random."""
    chance = random.Random(0)
    for number in range(count):
        children = range(_CHILDREN * number + 1, min(_CHILDREN * (number + 1) + 1, count))
        targets = [*children, *chance.choices(range(count), k=_CROSS_LINKS)]
        links = "".join(f'<li><a href="{target}.html">Page {target}</a>' for target in targets)
        text = f"<p>This is page {number} of a generated site.</p>" * 10
        (folder / f"{number}.html").write_text(f"<!doctype html>{text}<ul>{links}</ul>")
