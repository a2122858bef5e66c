"""Wall time through each way in, on a small input and a large one, as a user would wait for it."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import longline
from benchmarks.backends import Backends, bare_environment
from benchmarks.backlog import SeedSupply
from benchmarks.cluster import CRAWL, LOOPBACK_ONLY, MeasuredCluster, running_cluster
from benchmarks.errors import RunError
from benchmarks.options import BenchOptions
from benchmarks.result import Result
from benchmarks.sites import addresses
from benchmarks.turns import take_turns
from benchmarks.web import Web
from benchmarks.workloads import Workload

_PATIENCE = 300

Step = tuple[str, Callable[[], object]]


def measure_interfaces(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    return take_turns("interfaces", options, {"longline": partial(_run, options, backends)})


def _run(options: BenchOptions, backends: Backends) -> Iterator[Result]:
    folder, (address,) = backends.new_directory(), addresses(1)
    with Web(backends.new_directory(), Workload("interfaces", {address: folder}, [])) as web:
        root = web.url(f"{address}/")
        yield from _timed(_local_steps(folder, root, options.scaled(50_000)))
        settings = LOOPBACK_ONLY | {"QUEUE_WINDOW": "0"}
        with running_cluster(backends, settings, workers=1, rest=True) as cluster:
            yield from _timed(_cluster_steps(cluster, folder, f"{root}small.html", options))


def _timed(steps: Iterator[Step]) -> Iterator[Result]:
    for name, step in steps:
        started = time.monotonic()
        step()
        yield Result("interfaces", name, {"wall s": time.monotonic() - started})


def _command(*arguments: str | Path, settings: dict[str, str], lines: int = 0) -> None:
    """Run `longline`, which must succeed and print at least so many lines."""
    command = [sys.executable, "-m", "longline", *arguments]
    environment = bare_environment() | settings
    ended = subprocess.run(command, env=environment, capture_output=True, timeout=_PATIENCE)
    if ended.returncode or ended.stdout.count(b"\n") < lines:
        raise RunError(f"longline {arguments[0]} fell short: {ended.stderr.decode()[-300:]}")


def _local_steps(folder: Path, root: str, many: int) -> Iterator[Step]:
    (folder / "small.html").write_text("<p>A page.")
    (folder / "large.html").write_text(
        "<p>Some <b>text</b> with <a href=#top>a link</a>." * 100_000
    )
    (folder / "links.html").write_text(
        "".join(f"<a href=small.html?{n}>{n}</a>" for n in range(many))
    )
    entries = "".join(f"<url><loc>{root}small.html?{n}</loc></url>" for n in range(many))
    (folder / "sitemap.xml").write_text(f"<urlset>{entries}</urlset>")
    crawl = partial(_command, "crawl", "--rate", "0", settings={}, lines=1)

    yield "--help", partial(_command, "--help", settings={}, lines=5)
    yield "crawl: one page", partial(crawl, f"{root}small.html")
    yield "crawl: a 5 MB page", partial(crawl, f"{root}large.html")
    yield (
        f"crawl: a page of {many:,} links, and those",
        partial(crawl, f"{root}links.html", lines=many),
    )
    sitemap = partial(crawl, f"{root}small.html", "--sitemaps", lines=many)
    yield f"crawl: a sitemap of {many:,} URLs, and those", sitemap


def _cluster_steps(
    cluster: MeasuredCluster, folder: Path, url: str, options: BenchOptions
) -> Iterator[Step]:
    run = partial(_command, settings=cluster.settings)
    crawls, queued = options.scaled(3_000), SeedSupply(options.scaled(1_000), 1_000)
    seeds, small = folder / "seeds.txt", folder / "seed.txt"
    seeds.write_text("\n".join(queued))
    small.write_text(url)
    # No worker runs this spider, so these URLs are only ever queued.
    feed = ("--appid", CRAWL["appid"], "--crawlid", "queued", "--fields", '{"spiderid": "none"}')

    def read_overview() -> None:
        with urlopen(f"{cluster.rest_url}/overview", timeout=_PATIENCE) as answer:
            answer.read()

    def feed_and_queue() -> None:
        run("feed", seeds, *feed)
        cluster.wait_until(lambda: cluster.redis.pending() >= len(queued), "the seeds", _PATIENCE)

    def push_start_urls() -> None:
        cluster.redis.client.rpush("link:start_urls", *(f"{url}?{n}" for n in range(crawls)))
        _wait_for_pages(cluster, crawls)

    def send_crawls() -> None:
        cluster.topics.send({**CRAWL, "crawlid": str(n), "url": url} for n in range(crawls))
        _wait_for_pages(cluster, crawls)

    with longline.Client(CRAWL["appid"], settings=cluster.settings) as client:
        yield "client: one page, up to `finished`", lambda: list(client.crawl(url))
        yield "feed: one seed", partial(run, "feed", small, *feed)
        yield "status: two crawls", partial(run, "status", "--why")
        yield f"Kafka: {crawls:,} crawls of one page", send_crawls
        yield f"Redis key: {crawls:,} seeds to pages", push_start_urls
        yield f"dump: {2 * crawls:,} pages", partial(run, "dump", "--to-end", lines=2 * crawls)
        yield f"feed: {len(queued):,} lines, until queued", feed_and_queue
        yield "then status --why", partial(run, "status", "--why")
        yield "then the client's stats", client.stats
        yield "then the client's info", client.info
        yield "then the dashboard's overview", read_overview


def _wait_for_pages(cluster: MeasuredCluster, count: int) -> None:
    """Pages that earlier steps left unread count too, so this may return one page early."""
    cluster.topics.follow("crawled_firehose")
    pages: list[object] = []

    def has_all() -> bool:
        pages.extend(cluster.topics.poll("crawled_firehose", 0.1))
        return len(pages) >= count

    cluster.wait_until(has_all, f"{count:,} pages", _PATIENCE)
