"""The crawls that are measured: their domains, seeds and limits."""

import atexit
import random
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from itertools import cycle
from pathlib import Path

from benchmarks.news_pages import write_news_pages
from benchmarks.options import CRAWLERS, BenchOptions
from benchmarks.sites import addresses, documentation_sites
from longline_shared.errors import LonglineError


@dataclass(frozen=True)
class Workload:
    """One crawl, the same for every crawler in `crawlers`."""

    name: str
    sites: dict[str, Path]
    """The folder that each address serves."""
    seeds: list[str]
    """Each is an address and a path. The test web adds the scheme and the port."""
    crawlers: tuple[str, ...] = (
        "longline",
        "longline-careless",
        "scrapy-redis",
        "scrapy",
        "crawlee",
    )
    follow_links: bool = False
    read_links: bool = False
    """Put each page's links in its record. The pages say `nofollow`, so none is fetched."""
    crawl_spider: bool = False
    """Run `crawl_spider.py` in place of each crawler's own way of following links."""
    concurrency: int = 64
    domain_concurrency: int = 64
    interval: int = 0
    """Seconds between fetches from one domain."""
    timeout: int = 60
    """Seconds that one fetch may take. Nothing is retried."""
    realistic: bool = False
    """Serve HTTPS with gzip and delay, and have the peers obey robots.txt as Longline does."""
    hanging: frozenset[str] = field(default_factory=frozenset)
    """Addresses that answer for robots.txt and for nothing else."""
    pages_per_site: int = 2_000
    """About how many there are to find by following links."""
    directives: str = ""
    """More of nginx's configuration, for a workload that is not `realistic`."""

    @property
    def deadline(self) -> float:
        """Seconds after which a crawl is given up."""
        per_domain = len(self.seeds) / len(self.sites)
        pages = self.pages_per_site * len(self.sites) if self.follow_links else len(self.seeds)
        return 120 + 0.03 * pages + 2 * self.interval * per_domain


def follow(options: BenchOptions) -> list[Workload]:
    """Whole manuals from their index pages. The scale sets how many, each on its own address."""
    sites = dict(zip(addresses(options.scaled(3)), cycle(documentation_sites())))
    seeds = [f"{address}/index.html" for address in sites]
    crawlers = tuple(name for name in CRAWLERS if name != "longline-extractor")
    return [Workload("follow", sites, seeds, crawlers, follow_links=True)]


def crawl_spider(options: BenchOptions) -> list[Workload]:
    """`follow`, with a spider that a Scrapy user already has."""
    crawlers = ("longline", "longline-extractor", "scrapy-redis")
    return [replace(follow(options)[0], name="crawlspider", crawl_spider=True, crawlers=crawlers)]


def url_list(options: BenchOptions) -> list[Workload]:
    """Known URLs on a few domains: the cost of a request."""
    return [_listed("list", options.scaled(40), 150)]


def wide(options: BenchOptions) -> list[Workload]:
    """Many throttled domains: the cost of finding work. No peer throttles across a cluster."""
    return [
        replace(
            _listed(f"wide ({domains:,} domains)", domains, options.pages_per_domain),
            crawlers=("longline",),
            interval=6,
        )
        for domains in options.domains or [options.scaled(5_000)]
    ]


def web(options: BenchOptions) -> list[Workload]:
    """Many slow HTTPS domains, of which one in a hundred hangs.

    There is no throttle, so that the peers can run it too. The timeout ends each hanging fetch,
    and the pages of the other domains are compared.
    """
    workload = _listed("web", options.scaled(1_000), options.pages_per_domain)
    return [
        replace(
            workload,
            realistic=True,
            hanging=frozenset(list(workload.sites)[50::100]),
            concurrency=512,
            domain_concurrency=8,
            timeout=10,
        )
    ]


def news(options: BenchOptions) -> list[Workload]:
    """Pages of the size that the web has, over HTTPS with gzip, with their links read."""
    if (folder := options.pages) is None:
        folder = write_news_pages(Path(tempfile.mkdtemp(prefix="longline-news-")))
        atexit.register(shutil.rmtree, folder)
    if not any(folder.glob("*.html")):
        raise LonglineError(f"{folder} has no .html files.")
    workload = _listed("news", options.scaled(300), options.pages_per_domain, folder.resolve())
    crawlers = ("longline", "scrapy-redis", "scrapy", "crawlee")
    workload = replace(workload, crawlers=crawlers, realistic=True, read_links=True)
    return [replace(workload, concurrency=512, domain_concurrency=8)]


def new_domains(name: str, count: int) -> Workload:
    """One page on each domain."""
    return _listed(name, count, 1)


def _listed(name: str, domains: int, pages_per_domain: int, folder: Path | None = None) -> Workload:
    """PostgreSQL's pages or the folder's. Domains take turns, which suits a single queue."""
    manual = folder or documentation_sites()[0]
    pages = sorted(page.name for page in manual.glob("*.html"))
    random.Random(0).shuffle(pages)
    sites = dict.fromkeys(addresses(domains), manual)
    seeds = [
        f"{address}/{pages[(number * pages_per_domain + turn) % len(pages)]}"
        for turn in range(pages_per_domain)
        for number, address in enumerate(sites)
    ]
    return Workload(name, sites, seeds)
