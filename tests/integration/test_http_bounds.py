"""The memory and descriptors that downloads take."""

import asyncio
import random
import resource
import threading
import time
import tracemalloc
from functools import partial

import pytest
from scrapy import Request
from structlog.testing import capture_logs

from longline_crawler.byte_budget import Share, budget_of
from longline_crawler.http.handler import resending
from longline_crawler.http.sending import Sending
from longline_shared.urls import resolve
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


async def body_of(fetch, url):
    """Fetched as a lease's own request is."""
    sending = Sending(Share(budget_of(fetch.crawler)))
    try:
        send = partial(fetch.handler.fetch, Request(url), resolve(url))
        return (await resending(send, sending)).body
    finally:
        sending.share.release()


def sizes_and_peak(fetch, urls):
    async def size_of(url):
        return len(await body_of(fetch, url))

    async def together():
        return await asyncio.gather(*map(size_of, urls))

    tracemalloc.start()
    try:
        return fetch.run(together()), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_bodies_take_turns_and_their_wait_is_no_timeout(fetcher, make_site):
    site = make_site(default=slowly)
    fetch = fetcher(DOWNLOAD_TIMEOUT=2.5, RESPONSE_MAX_ACTIVE_SIZE=35_000_000)

    sizes, peak = sizes_and_peak(fetch, numbered(site.origin, 40))

    assert (sizes, len(site.hits)) == ([3_000_000] * 40, 40)
    assert peak < 40_000_000  # Half of what they would hold, waiting for their last parts.


@pytest.mark.parametrize("length", [b"Content-Length: 1900000\r\n", b""], ids=["known", "unknown"])
def test_bodies_that_stall_give_way_to_others_and_still_arrive_whole(fetcher, make_site, length):
    body, others_have_come = random.Random(1).randbytes(1_900_000), threading.Event()
    in_time = []

    def stalling(hit):
        hit.stream.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n%b\r\n" % length)
        hit.stream.write(body[:1_800_000])
        in_time.append(others_have_come.wait(10))
        hit.stream.write(body[1_800_000:])

    slow, healthy = make_site(default=stalling), make_site(default=Reply(b"x" * 200_000))
    fetch = fetcher(RESPONSE_MAX_ACTIVE_SIZE=20_000_000)

    async def others():
        await asyncio.sleep(0.3)
        await asyncio.gather(*(body_of(fetch, url) for url in numbered(healthy.origin, 10)))
        others_have_come.set()

    async def together():
        return await asyncio.gather(
            others(), *(body_of(fetch, u) for u in numbered(slow.origin, 12))
        )

    assert fetch.run(together())[1:] == [body] * 12
    assert in_time == [True] * 12


@pytest.mark.parametrize("head", [b"", b"No colon\r\n"], ids=["plain", "sloppy"])
def test_a_site_that_tires_of_a_body_that_is_held_up_is_asked_again(fetcher, make_site, head):
    def impatiently(hit):
        hit.stream.write(b"HTTP/1.1 200 OK\r\n%bContent-Length: 20000000\r\n\r\n" % head)
        for _ in range(20):
            started = time.monotonic()
            hit.stream.write(MEGABYTE)
            if time.monotonic() > started + 0.3:
                return
            time.sleep(0.04)

    site, fetch = make_site(default=impatiently), fetcher(RESPONSE_MAX_ACTIVE_SIZE=10_000_000)

    sizes, _ = sizes_and_peak(fetch, numbered(site.origin, 3))

    assert sizes == [20_000_000] * 3
    assert len(site.hits) > 3 * (1 + bool(head))


def test_a_body_past_the_warning_size_is_logged(fetcher, make_site):
    site, fetch = make_site({"/large": "x" * 11}, default="x" * 10), fetcher(DOWNLOAD_WARNSIZE=10)

    with capture_logs() as logs:
        fetch(site.url("/large"))
        fetch(site.url())

    assert [line["url"] for line in logs] == [site.url("/large")]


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
