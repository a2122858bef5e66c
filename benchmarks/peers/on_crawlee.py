"""Crawls with Crawlee, in memory.

`crawlee` is the fastest way found: `HttpCrawler`, with selectolax for links. `crawlee-parsel` is
the same program on the stock `ParselCrawler`, to show how much of that is the parser's doing.
"""

import asyncio
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import urljoin, urlsplit

import uvloop
from crawlee import ConcurrencySettings, Request
from crawlee.crawlers import (
    BasicCrawlingContext,
    HttpCrawler,
    HttpCrawlingContext,
    ParselCrawler,
    ParselCrawlingContext,
)
from crawlee.http_clients import ImpitHttpClient
from crawlee.storage_clients import MemoryStorageClient
from protego import Protego
from selectolax.lexbor import LexborHTMLParser

from benchmarks.peers.job import PeerJob, PeerRun

_ANCHORS = "a[href], area[href]"


class Robots:
    """Obeys robots.txt.

    Crawlee's own `respect_robots_txt_file` fetches one file at a time for the whole crawl, which
    would hold it back on many domains.
    """

    def __init__(self) -> None:
        self._rules: dict[str, asyncio.Task[Protego]] = {}

    async def check(self, context: BasicCrawlingContext) -> None:
        url = context.request.url
        host = urlsplit(url).netloc
        if host not in self._rules:
            self._rules[host] = asyncio.create_task(self._fetch(context))
        if not (await asyncio.shield(self._rules[host])).can_fetch(url, "crawlee"):
            raise PermissionError(f"robots.txt forbids {url}")

    async def _fetch(self, context: BasicCrawlingContext) -> Protego:
        response = await context.send_request(urljoin(context.request.url, "/robots.txt"))
        return Protego.parse((await response.read()).decode())


def anchors(context: HttpCrawlingContext, html: str) -> Iterator[tuple[str, str]]:
    """Yield the `href` and the text of every link."""
    if isinstance(context, ParselCrawlingContext):
        for anchor in context.selector.css(_ANCHORS):
            yield anchor.attrib["href"], anchor.xpath("string()").get("")
    else:
        for node in LexborHTMLParser(html).css(_ANCHORS):
            yield node.attrs["href"] or "", node.text()


def links_on_site(
    page_url: str, found: Iterable[tuple[str, str]], ignored: tuple[str, ...]
) -> dict[str, str]:
    """Return the text of each link that stays on the page's host, by URL."""
    site = urljoin(page_url, "/")
    targets = {href.strip().partition("#")[0]: text for href, text in found}
    links = ((urljoin(page_url, target), text) for target, text in targets.items())
    return {
        url: text
        for url, text in links
        if url.startswith(site) and not url.partition("?")[0].lower().endswith(ignored)
    }


def tuned_options(job: PeerJob) -> dict[str, Any]:
    return {
        "storage_client": MemoryStorageClient(),
        "http_client": ImpitHttpClient(browser=None),
        # Fixed, or it would start low and back off whenever the core is busy.
        "concurrency_settings": ConcurrencySettings(
            min_concurrency=job.concurrency,
            desired_concurrency=job.concurrency,
            max_concurrency=job.concurrency,
        ),
        "navigation_timeout": timedelta(seconds=job.timeout),
        "max_request_retries": 0,
        "ignore_http_error_status_codes": range(400, 500),
        "use_session_pool": False,
        "retry_on_blocked": False,
        "configure_logging": False,
    }


def request_for(url: str) -> Request:
    # Crawlee's own key ignores case and a trailing slash, which merges distinct pages.
    return Request.from_url(url, unique_key=url)


async def main() -> None:
    run = PeerRun()
    job = run.job
    ignored = tuple(f".{extension}" for extension in job.ignored_extensions)
    crawler = (ParselCrawler if job.peer == "crawlee-parsel" else HttpCrawler)(**tuned_options(job))
    if job.obey_robots:
        crawler.pre_navigation_hook(Robots().check)

    @crawler.router.default_handler
    async def handle(context: HttpCrawlingContext) -> None:
        url = context.request.loaded_url or context.request.url
        headers = context.http_response.headers
        body = (await context.http_response.read()).decode(errors="replace")
        links = {}
        if job.read_links and headers.get("content-type", "").startswith("text/html"):
            links = links_on_site(url, anchors(context, body), ignored)
        if job.follow_links:
            await context.add_requests([request_for(link) for link in links])
        run.deliver(
            {
                "url": url,
                "headers": dict(headers),
                "body": body,
                "links": [{"url": link, "text": text} for link, text in links.items()],
            }
        )

    queue = await crawler.get_request_manager()
    run.start()
    await queue.add_requests(
        [request_for(seed) for seed in job.seeds],
        wait_time_between_batches=timedelta(0),
        wait_for_all_requests_to_be_added=True,
    )
    await crawler.run(purge_request_queue=False)
    run.finish()


if __name__ == "__main__":
    uvloop.run(main())
