"""The memory and descriptors that downloads take."""

import asyncio
import resource
import time
import tracemalloc

from scrapy import Request

from longline_crawler.http import connections
from longline_crawler.http.body_budget import BodyBudget
from tests.support.fetching import fetcher_fixture  # noqa: F401
from tests.support.site import Reply
from tests.support.timing import numbered

MEGABYTE = bytes(1_000_000)


def slowly(hit):
    """Three megabytes, of which the last is half a second late."""
    hit.stream.write(b"HTTP/1.1 200 OK\r\nContent-Length: 3000000\r\n\r\n")
    for pause in (0, 1, 0):
        hit.stream.write(MEGABYTE)
        time.sleep(pause / 2)


def test_large_bodies_take_turns_and_their_wait_is_no_timeout(fetcher, make_site, monkeypatch):
    monkeypatch.setattr(connections, "BodyBudget", lambda: BodyBudget(shared=2_000_000))
    site, fetch = make_site(default=slowly), fetcher(DOWNLOAD_TIMEOUT=2.5)
    real, sizes = fetch.handler.download_request, []

    async def keeping_only_the_size(request):
        sizes.append(len((await real(request)).body))

    fetch.handler.download_request = keeping_only_the_size
    tracemalloc.start()
    try:
        fetch.all_of(numbered(site.origin, 40))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert sizes == [3_000_000] * 40
    assert peak < 40_000_000  # Half of what they would hold, waiting for their last parts.


def test_a_worker_with_no_descriptor_to_spare_waits_for_one(fetcher, make_site):
    site, fetch = make_site(default=Reply("page")), fetcher()
    fetch(make_site(default="page").url())
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)

    async def while_short():
        loop = asyncio.get_running_loop()
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        loop.call_later(0.5, resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        try:
            return await fetch.handler.download_request(Request(site.url()))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)

    assert fetch.run(while_short()).text == "page"


def test_time_in_which_the_worker_stood_still_is_not_held_against_a_site(fetcher, make_site):
    fetch = fetcher(DOWNLOAD_TIMEOUT=0.5)
    site = make_site({"/": Reply(b"x" * 5_000_000, delay=0.2)})

    async def with_a_stall():
        asyncio.get_running_loop().call_later(0.1, time.sleep, 1)
        return await fetch.handler.download_request(Request(site.url()))

    assert len(fetch.run(with_a_stall()).body) == 5_000_000
