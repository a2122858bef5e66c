"""Times reading a small crawl that is spread among many other records, and a large crawl.

    python -m tests.endurance.reading --others 1000000 --large 100000

It checks that each way in gives every page once, and that the index takes 10 bytes a page at most.
"""

import argparse
import asyncio
import http.client
import random
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from longline import AsyncClient, Client
from longline_shared.kafka import clients
from longline_shared.settings import Settings
from tests.endurance.rig import mishaps, own_cluster
from tests.support.cluster import APP, LONGLINE, clean_environment
from tests.support.rest import Rest
from tests.support.site import Site

_SMALL, _MOST_BYTES_A_PAGE = 100, 10
_FILES = ("jsonl", "jsonl.gz", "csv", "parquet", "warc.gz", "zip")


def _page(hit):
    draw = random.Random(hit.path)
    words = " ".join(f"w{draw.randrange(5_000)}" for _ in range(100))
    return f"<title>{hit.path}</title><main><h1>{hit.path}</h1>{f'<p>{words}</p>' * 4}</main>"


def _crawl(client, site, crawlid, numbers):
    urls = [site.url(f"/{crawlid}/{number}") for number in numbers]
    return client.crawl(urls, crawlid=crawlid, formats=["body", "markdown", "raw"])


def spread_among_others(cluster, client, site, others):
    """A hundredth of the others, of 1 KB each, go between any two of the crawl's pages."""
    settings, draw = Settings.parse(cluster.settings), random.Random(1)
    values = [
        b'{"appid":"else","body":"%s"}' % draw.randbytes(490).hex().encode() for _ in range(999)
    ]
    with closing(clients.open_producer(settings, batch_size=512 * 1024, linger_ms=20)) as producer:
        for page in range(_SMALL):
            for number in range(others // _SMALL):
                producer.send(settings.topic("crawled"), values[number % 999], b"%d" % number)
            producer.flush()
            next(iter(_crawl(client, site, "spread", [page])))
    client.get("spread").wait()


def ways_to_read(cluster, client, rest, crawlid, folder):
    """Each is a name, and a function that returns how many pages it has read."""
    ids = {"appid": APP, "crawlid": crawlid}

    def by_cursor(**query):
        count, cursor = 0, ""
        while cursor is not None:
            found = rest.get("/crawl/pages", **ids, **query, cursor=cursor).data
            count += len(found["records"]) + found.get("passed_over", 0)
            cursor = found["cursor"]
        return count

    async def by_async_client():
        async with AsyncClient(APP, settings=client.settings) as own:
            return len({page.url async for page in await own.get(crawlid)})

    def download():
        with closing(http.client.HTTPConnection("127.0.0.1", rest.port, timeout=60)) as connection:
            connection.request("GET", f"/crawl/export?appid={APP}&crawlid={crawlid}")
            answer = connection.getresponse()
            return sum(chunk.count(b"\n") for chunk in iter(lambda: answer.read(2**20), b""))

    def export(suffix):
        command = [*LONGLINE, "export", crawlid, f"--appid={APP}", "-o", folder / f"out.{suffix}"]
        environment = clean_environment(**cluster.settings)
        said = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return int(said.stderr.split()[1].replace(",", ""))

    yield "client", lambda: len({page.url for page in client.get(crawlid)})
    yield "AsyncClient", lambda: asyncio.run(by_async_client())
    yield "/crawl/pages", lambda: by_cursor(limit=1_000)
    yield "dashboard's 5xx", lambda: by_cursor(limit=50, cut=30_000, status="5xx")
    yield "/crawl/export", download
    for suffix in _FILES:
        yield f"export .{suffix}", lambda suffix=suffix: export(suffix)


def run(cluster, others, large):
    problems, rest = [], Rest(cluster)
    with (
        closing(Site(default=_page)) as site,
        Client(APP, settings=cluster.start().settings) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        _crawl(client, site, "alone", range(_SMALL)).wait()
        spread_among_others(cluster, client, site, others)
        _crawl(client, site, "large", range(large)).wait()
        rest.ready()
        for crawlid, size in {"alone": _SMALL, "spread": _SMALL, "large": large}.items():
            for name, read in ways_to_read(cluster, client, rest, crawlid, Path(folder)):
                started = time.monotonic()
                if (count := read()) != size:
                    problems.append(f"{name} gave {count:,} pages of {crawlid}, not {size:,}")
                print(f"{crawlid:7}{size:8,} pages  {name:18}{time.monotonic() - started:7.2f} s")
    keys = cluster.redis.scan_iter("longline:*:results:*")
    each = sum(cluster.redis.memory_usage(key, samples=0) for key in keys) / (large + 2 * _SMALL)
    print(f"The index takes {each:.1f} bytes a page.")
    return problems + mishaps(cluster) + ["the index is too large"] * (each > _MOST_BYTES_A_PAGE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--others", type=int, default=1_000_000)
    parser.add_argument("--large", type=int, default=100_000)
    options = parser.parse_args()
    with own_cluster() as (own, _, _):
        found = run(own, options.others, options.large)
    print(*found, f"{len(found)} problems", sep="\n")
    raise SystemExit(bool(found))
