"""The HTTP handler by itself, with no cluster around it."""

import asyncio
from contextlib import ExitStack

import pytest
import uvloop
from scrapy import Request, Spider
from scrapy.utils.test import get_crawler

from longline_crawler.http.handler import HttpHandler
from longline_shared.settings import Settings

OPEN_NETWORKS = ",".join(f"127.{n}.0.0/16" for n in range(1, 201))
FORBIDDEN = "127.250.0.3"


class Fetcher:
    """Call it with a URL and a Request's other arguments. It may reach only the tests' sites."""

    def __init__(self, **settings):
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.run = self._runner.run
        self.run(self._open(settings))

    async def _open(self, settings):
        given = {name: settings[name] for name in settings.keys() & set(Settings.names())}
        own = Settings.parse({"ALLOWED_NETWORKS": OPEN_NETWORKS} | given)
        usual = {"TWISTED_REACTOR_ENABLED": False, "DOWNLOAD_VERIFY_CERTIFICATES": True}
        self.crawler = get_crawler(Spider, usual | settings | {"LONGLINE": own})
        self.crawler.spider = Spider.from_crawler(self.crawler, "tests")
        self.handler = HttpHandler(self.crawler)

    def __call__(self, url, **fields):
        return self.run(self.handler.download_request(Request(url, **fields)))

    def all_of(self, urls, **fields):
        async def together():
            requests = (Request(url, **fields) for url in urls)
            return await asyncio.gather(*map(self.handler.download_request, requests))

        return self.run(together())

    def close(self):
        self.run(self.handler.close())
        self._runner.close()


@pytest.fixture(name="fetcher")
def fetcher_fixture():
    """Makes a Fetcher with the given settings."""
    with ExitStack() as stack:

        def make(**settings):
            stack.callback((fetcher := Fetcher(**settings)).close)
            return fetcher

        yield make


def raw(*pieces):
    """A site's answer, byte for byte. The connection then closes."""
    return lambda hit: hit.stream.write(b"".join(pieces)) and None
