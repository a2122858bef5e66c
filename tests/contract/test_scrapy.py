"""What `longline_crawler.internals` assumes of Scrapy. Each copy must act as Scrapy's own does.

Nothing here opens a connection. If a new release of Scrapy fails a test, read that package.
"""

import asyncio
import copy
import gc
import gzip
import random
import weakref
from functools import partial
from types import SimpleNamespace
from urllib.parse import urljoin

import pytest
from scrapy import Request, Spider, signals
from scrapy.core.downloader import Downloader
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.scheduler import BaseScheduler
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.crawler import AsyncCrawlerRunner, Crawler
from scrapy.downloadermiddlewares import cookies
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.exceptions import DropItem, IgnoreRequest, StopDownload
from scrapy.http import Headers, HtmlResponse, Response
from scrapy.linkextractors import LinkExtractor
from scrapy.settings import default_settings
from scrapy.utils._download_handlers import make_response
from scrapy.utils.defer import ensure_awaitable, maybe_deferred_to_future
from scrapy.utils.misc import load_object
from scrapy.utils.test import get_crawler
from w3lib.url import safe_url_string

from longline_crawler import internals
from longline_crawler.middlewares.compression import (
    BudgetedCompressionMiddleware,
    QuickCompressionMiddleware,
)
from longline_crawler.middlewares.cookies import SharedCookiesMiddleware
from longline_crawler.spiders.link import LinkSpider
from tests.support.odd_urls import BASES, odd_href

URL = "http://127.0.0.1:24999/"
NO_SPIDER_MIDDLEWARES = LinkSpider.longline_components["SPIDER_MIDDLEWARES"]
SETTINGS = {
    "TWISTED_REACTOR_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
    "REMOTE_CONTROL_ENABLED": False,
    "HTTPPROXY_ENABLED": False,
}


def in_crawler(job, **settings):
    """The result of `await job(crawler)`, with a crawler that has a spider and no engine."""

    async def run():
        crawler = get_crawler(Spider, SETTINGS | settings)
        crawler.spider = Spider.from_crawler(crawler, "tests", allowed_domains=["127.0.0.1"])
        crawler.engine = SimpleNamespace()
        return await job(crawler)

    return asyncio.run(run())


def fields_of(response):
    return type(response), {name: getattr(response, name) for name in response.attributes}


# The chain of downloader middlewares


class Interruption(BaseException):
    pass


def throw(error):
    raise error


STEPS = {
    "response": lambda: Response(f"{URL}made"),
    "request": lambda: Request(f"{URL}again"),
    "none": lambda: None,
    "nonsense": lambda: 7,
    "error": lambda: throw(ValueError("no")),
    "interruption": lambda: throw(Interruption()),
}
HOOKS = ("process_request", "process_response", "process_exception")


def middleware(name, calls, steps, style):
    """It notes each call. A hook that is in `steps` takes that step; the others change nothing."""

    def method(hook):
        def plain(self, request, response=None, exception=None):
            calls.append((name, hook, response and response.url, isinstance(exception, ValueError)))
            return STEPS[steps[hook]]() if hook in steps else response

        async def coroutine(self, request, response=None, exception=None):
            await asyncio.sleep(0)
            return plain(self, request, response, exception)

        def with_spider(self, request, spider, response=None, exception=None):
            calls.append(spider.name)
            return plain(self, request, response, exception)

        return {"plain": plain, "coroutine": coroutine, "with_spider": with_spider}[style]

    return type(name, (), {hook: method(hook) for hook in HOOKS})()


def through_chain(kind, download, steps, style="plain", **settings):
    """The calls that three middlewares get, and the outcome. The middle one takes `steps`."""
    calls = []

    async def fetch(request):
        calls.append("download")
        return STEPS[download]()

    async def job(crawler):
        members = [middleware(name, calls, steps if name == "b" else {}, style) for name in "abc"]
        try:
            result = await kind(*members, crawler=crawler).download_async(fetch, Request(URL))
        except TypeError:
            return TypeError  # Scrapy's is a private subclass.
        except (ValueError, Interruption) as error:
            return type(error)
        return type(result), result.url

    return calls, in_crawler(job, **settings)


@pytest.mark.filterwarnings("ignore::scrapy.exceptions.ScrapyDeprecationWarning")
@pytest.mark.parametrize("style", ["plain", "coroutine", "with_spider"])
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("hook", HOOKS)
def test_the_chain_calls_middlewares_as_scrapys_does(hook, step, style):
    case = ("error" if hook == "process_exception" else "response", {hook: step}, style)

    ours = through_chain(internals.DownloaderMiddlewares, *case)

    assert ours == through_chain(DownloaderMiddlewareManager, *case)


def test_the_chain_can_pass_a_responses_exception_on_as_scrapys_does():
    case = ("response", {"process_response": "error"})
    asked = {"DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS": True}

    calls, outcome = through_chain(internals.DownloaderMiddlewares, *case, **asked)

    assert calls[-1][:2] == ("a", "process_exception")
    assert (calls, outcome) == through_chain(DownloaderMiddlewareManager, *case, **asked)


@pytest.mark.parametrize("passes_on", [False, True])
def test_no_middleware_sees_a_base_exception_from_the_download(passes_on):
    calls, outcome = through_chain(
        internals.DownloaderMiddlewares,
        "interruption",
        {"process_exception": "response"},
        DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS=passes_on,
    )

    assert (calls[-1], outcome) == ("download", Interruption)


@pytest.mark.parametrize(
    ("kind", "counted"), [(DownloaderMiddlewareManager, 4), (internals.DownloaderMiddlewares, 0)]
)
def test_only_scrapys_chain_counts_a_response_until_it_is_collected(kind, counted):
    response = Response(URL, body=b"body")

    async def job(crawler):
        chain = kind(crawler=crawler)
        await chain.download_async(lambda _: asyncio.sleep(0, response), Request(URL))
        return chain._response_active_size

    assert in_crawler(job, DOWNLOADER_MIDDLEWARE_RESPONSE_EXCEPTIONS=True) == counted


@pytest.mark.parametrize(
    ("url", "status", "headers", "reason"),
    [
        (URL, 302, {"Location": "/next"}, "too_many_redirects"),
        (URL, 200, {"Content-Encoding": "gzip"}, "too_large"),
        (URL, 200, {"Content-Encoding": ["gzip"] * 50}, "bad_response"),
        ("http://other.test/", 200, {}, "out_of_scope"),
    ],
)
def test_the_reason_is_known_when_scrapys_middlewares_ignore_a_request(
    url, status, headers, reason
):
    async def fetch(request):
        return Response(url, status, headers, gzip.compress(bytes(1000)))

    async def job(crawler):
        chain = internals.DownloaderMiddlewares.from_crawler(crawler)
        crawler.signals.send_catch_log(signals.spider_opened, spider=crawler.spider)
        with pytest.raises(IgnoreRequest) as raised:
            await chain.download_async(fetch, Request(url))
        return raised.value

    error = in_crawler(job, REDIRECT_MAX_TIMES=0, DOWNLOAD_MAXSIZE=500)

    assert internals.why_ignored(error) == reason


# Responses, signals, and what the downloader borrows

ROUTE = {"url": URL, "status": 203, "flags": ["f"], "protocol": "HTTP/1.1", "certificate": b"c"}
TYPES = ["text/html; charset=latin-1", "application/json", "text/xml", "image/png", None]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("stop", [None, StopDownload(fail=False)])
def test_a_response_is_built_as_scrapy_builds_it(kind, stop):
    def built(build):
        headers = Headers({"Set-Cookie": ["a=1", "b=2"]} | ({"Content-Type": kind} if kind else {}))
        return build(**ROUTE, headers=headers, body=b"caf\xe9", stop_download=stop)

    assert fields_of(built(internals.build_response)) == fields_of(built(make_response))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("members", [1, 2])
def test_gzip_is_unpacked_as_scrapy_unpacks_it(kind, members):
    def unpacked(cls):
        headers = {"Content-Encoding": "gzip"} | ({"Content-Type": kind} if kind else {})
        packed = Response(**ROUTE, headers=headers, body=gzip.compress(b"<html>") * members)
        return in_crawler(
            lambda c: ensure_awaitable(cls.from_crawler(c).process_response(Request(URL), packed))
        )

    ours = unpacked(QuickCompressionMiddleware)

    assert ours.body == b"<html>" * members
    assert fields_of(ours) == fields_of(unpacked(HttpCompressionMiddleware))


@pytest.mark.parametrize("size", [10, 3_000_000, 5_000_000], ids=["small", "large", "too large"])
@pytest.mark.parametrize("encodings", ["gzip", "gzip, gzip", "unknown, gzip"])
def test_a_body_that_waits_for_room_is_unpacked_as_scrapy_unpacks_it(size, encodings):
    def unpacked(cls):
        body, headers = gzip.compress(b"x" * size), {"Content-Encoding": encodings}
        arguments = (
            Request(URL, meta={"download_maxsize": 4_000_000}),
            Response(**ROUTE, headers=headers, body=body),
        )
        try:
            return fields_of(in_crawler(lambda c: cls.from_crawler(c).process_response(*arguments)))
        except IgnoreRequest as error:
            return internals.why_ignored(error)

    assert unpacked(BudgetedCompressionMiddleware) == unpacked(HttpCompressionMiddleware)


def test_a_signal_reaches_its_receivers_while_they_are_connected():
    heard, request, stop = [], Request(URL), StopDownload()

    def receiver(request, spider):
        heard.append((request, spider.name))
        raise stop

    async def job(crawler):
        def send():
            internals.send_signal(crawler, signals.bytes_received, request=request)
            return internals.signal_stops(crawler, signals.bytes_received, request)

        before = send()
        crawler.signals.connect(receiver, signals.bytes_received)
        during = send()
        crawler.signals.disconnect(receiver, signals.bytes_received)
        return before, during, send()

    assert in_crawler(job) == (None, stop, None)
    assert heard == [(request, "tests")] * 2


def test_a_requests_delay_is_read_once():
    request = Request(URL, meta={"delay": 5})
    assert internals.pop_delay(request) == pytest.approx(5, abs=0.5)
    assert internals.pop_delay(request) == 0


def test_cookies_are_judged_by_the_bundled_suffix_list(monkeypatch):
    monkeypatch.setattr(cookies, "_split_domain", lambda _: pytest.fail("Scrapy's list was read"))
    internals.use_bundled_suffix_list()
    jars, first, second = cookies.CookiesMiddleware(), *map(Request, ["http://a.github.io/"] * 2)
    headers = {"Set-Cookie": ["all=1; Domain=github.io", "own=1; Domain=a.github.io"]}

    jars.process_response(first, Response(first.url, headers=headers))
    jars.process_request(second)

    assert second.headers["Cookie"] == b"own=1"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "given",
    [
        {"a": "1", "b": 2, "c": b"caf\xc3\xa9", "d": ""},
        [{"name": "a", "value": "1", "domain": "a.test", "path": "/"}, {"name": "b"}],
        [{"name": "a", "value": "1", "secure": False}, {"name": "b", "value": "2", "path": "/x"}],
        [{"name": "a", "value": "1", "domain": "other.test"}],
    ],
)
def test_a_requests_own_cookies_are_sent_and_logged_as_by_scrapy(scheme, given, caplog):
    def sent(cls):
        middleware = cls(debug=True)
        middleware.crawler = SimpleNamespace(spider=None)
        first = Request(f"{scheme}://www.a.test/", cookies=copy.deepcopy(given))
        later = [Request(url) for url in ("http://www.a.test/x", "https://b.a.test/")]
        caplog.clear()
        for request in (first, *later):
            middleware.process_request(request)
        middleware.process_response(first, Response(first.url, headers={"Set-Cookie": "z=1"}))
        return [request.headers.get("Cookie") for request in (first, *later)], caplog.messages

    internals.use_bundled_suffix_list()
    caplog.set_level("DEBUG", cookies.logger.name)

    assert sent(SharedCookiesMiddleware) == sent(cookies.CookiesMiddleware)


def test_the_link_spider_replaces_components_in_their_places():
    own = LinkSpider.longline_components["DOWNLOADER_MIDDLEWARES"]
    stock = default_settings.DOWNLOADER_MIDDLEWARES_BASE
    places = {load_object(path): place for path, place in stock.items()}

    for path in own.keys() - stock.keys():
        replaced = next(base for base in load_object(path).__mro__ if base in places)
        assert own[path] == places[replaced]


def test_the_link_spider_is_left_with_no_spider_middleware():
    async def job(crawler):
        return SpiderMiddlewareManager.from_crawler(crawler).middlewares

    assert not in_crawler(job, SPIDER_MIDDLEWARES=NO_SPIDER_MIDDLEWARES)


# The engine and the scraper, in a whole crawl


class Handler:
    lazy = False

    async def download_request(self, request):
        await asyncio.sleep(0.02)
        if request.url.endswith("unreachable"):
            raise ValueError("unreachable")
        status = 404 if request.url.endswith("missing") else 200
        return HtmlResponse(request.url, status=status, body=b"<html>")

    async def close(self):
        pass


class Shop(Spider):
    name = "shop"
    requests = 5

    async def start(self):
        self.starts += 1
        yield Request(URL)

    def parse(self, response):
        yield {"name": "home"}
        yield None
        for path in ("item", "missing", "unreachable"):
            yield Request(URL + path, self.item, errback=self.failed)
        yield Request(f"{URL}broken", self.broken)

    def item(self, response):
        yield from ({"name": name} for name in (response.url, "unwanted"))

    def broken(self, response):
        yield {"name": "before the error"}
        raise KeyError("broken")

    def failed(self, failure):
        yield {"name": f"{failure.request.url} {failure.type.__name__}"}


class Collecting:
    def __init__(self, events):
        self._events = events

    @classmethod
    def from_crawler(cls, crawler):
        return cls(crawler.spider.events)

    def process_item(self, item):
        self._events.append(("item", item["name"]))
        return item

    def close_spider(self):
        self._events.append(("pipeline closed", ""))


class Dropping:
    async def process_item(self, item):
        await asyncio.sleep(0.001)
        return throw(DropItem("unwanted")) if item["name"] == "unwanted" else item


class DirectDownloader(Downloader):
    async def download(self, request):
        return await maybe_deferred_to_future(self.fetch(request))


class SmallWorker(BaseScheduler):
    """Drives `internals.Engine` as a worker does, and is its observer."""

    def __init__(self, crawler):
        self._crawler, self._queue, self._tasks, self._started = crawler, [], set(), 0
        self.reached, self.errors, self.items = [], [], 0

    @classmethod
    def from_crawler(cls, crawler):
        crawler.spider.worker = cls(crawler)
        return crawler.spider.worker

    def open(self, spider):
        self._engine = internals.Engine(self._crawler, self, self._start)
        self._main = asyncio.ensure_future(self._crawl())

    async def _crawl(self):
        while not self._crawler.engine.running:
            await asyncio.sleep(0)
        await self._engine.run_start()
        while self._started < Shop.requests:
            self._engine.wake()
            await asyncio.sleep(0.001)
        # The last downloads are still running, and the engine must wait for them.
        await self._crawler.engine.close_spider_async(reason="finished")

    def _start(self, request):
        self._started += 1
        self._tasks.add(task := asyncio.ensure_future(self._run(request)))
        task.add_done_callback(self._tasks.discard)

    async def _run(self, request):
        await self._engine.scrape(await self._engine.download(request), request)
        self._engine.done(request)

    async def open_pipelines(self, step):
        await step()

    close_pipelines = open_pipelines

    def close(self, reason):
        self._crawler.spider.events.append(("scheduler closed", ""))

    def has_pending_requests(self):
        return True

    def enqueue_request(self, request):
        self._queue.append(request)
        return True

    def next_request(self):
        return self._queue.pop() if self._queue else None

    def reached_spider(self, result):
        self.reached.append(result)

    def as_exception(self, error):
        return error

    def spider_failed(self, error):
        self.errors.append(error)

    def next_item(self):
        self.items += 1
        return True


def crawled(settings, *, heard, **attributes):
    """The spider, with its `events`, after a whole crawl."""
    events = []

    def hear(signal, response):
        events.append((heard[signal], getattr(response, "url", "")))

    async def run():
        handlers = {"DOWNLOAD_HANDLERS": {"http": Handler}}
        runner = AsyncCrawlerRunner(SETTINGS | handlers | settings)
        crawler = runner.create_crawler(type("Shop", (Shop,), attributes))
        for signal in heard:
            crawler.signals.connect(hear, signal)
        await asyncio.wait_for(runner.crawl(crawler, events=events, starts=0), 20)
        return crawler.spider

    return asyncio.run(run())


HEARD = ("response_received", "spider_error", "item_dropped")


@pytest.mark.parametrize("heard", [HEARD, (*HEARD, "item_scraped")], ids=["", "item_scraped"])
@pytest.mark.parametrize(
    ("settings", "is_built_in"),
    [
        ({"ITEM_PIPELINES": {Dropping: 1, Collecting: 2}, "CONCURRENT_ITEMS": 1}, False),
        ({"ITEM_PIPELINES": {Collecting: 2}}, False),
        ({"ITEM_PIPELINES": {Collecting: 2}, "SPIDER_MIDDLEWARES": NO_SPIDER_MIDDLEWARES}, True),
    ],
    ids=["a user's pipeline", "one pipeline", "bare"],
)
def test_a_crawl_gives_the_items_and_signals_that_scrapys_engine_gives(
    settings, is_built_in, heard
):
    options = {"heard": {getattr(signals, name): name for name in heard}}
    own = {"SCHEDULER": SmallWorker, "DOWNLOADER": DirectDownloader}

    ours = crawled(settings | own, is_built_in=is_built_in, **options)

    assert sorted(ours.events[:-1]) == sorted(crawled(settings, **options).events)
    assert [name for name, _ in ours.events[-2:]] == ["pipeline closed", "scheduler closed"]
    assert ours.starts == 1, "the engine must leave start() to the worker"
    assert [repr(error) for error in ours.worker.errors] == ["KeyError('broken')"]
    assert len(ours.worker.reached) == Shop.requests
    assert ours.worker.items == (7 if is_built_in else 6)


# From a page's links to the scheduler


def outcome_of(function, *arguments):
    try:
        return function(*arguments)
    except ValueError:
        return ValueError


def test_urls_are_joined_and_escaped_as_scrapy_does_it():
    rng = random.Random(0)
    for _ in range(10_000):
        pair = rng.choice(BASES), odd_href(rng)
        joined = outcome_of(urljoin, *pair)
        assert joined == outcome_of(internals.join_url, *pair)
        case = pair[1] if joined is ValueError else joined, rng.choice(["utf-8", "utf-16"])
        assert outcome_of(internals.safe_url, *case) == outcome_of(safe_url_string, *case)


def test_an_extractors_steps_add_up_to_its_links():
    extractor = LinkExtractor(deny="b$", canonicalize=True)
    body = f'<a href="{URL}a#top"></a><a href="{URL}b"></a>'
    steps, response = internals.ExtractorSteps(extractor), HtmlResponse(URL, body=body.encode())
    assert (steps.are_scrapys, steps.reads_anchors) == (True, True)
    assert not internals.has_tree(response)

    urls = [steps.filtered(href, response) for _, href in steps.elements(response.selector)]

    assert urls == [*(link.url for link in extractor.extract_links(response)), None]
    assert internals.has_tree(response)


class Marking:
    async def process_spider_output(self, response, result):
        async for output in result:
            output.meta["saw"] = output.meta.get("depth"), output.headers.get("Referer")
            yield output

    def process_spider_exception(self, response, exception):
        return [Request(f"{URL}recovered")]


def varied_requests(response):
    yield from map(Request, [f"{URL}a", f"{URL}b", f"{URL}dropped", URL + "long" * 600])
    yield from map(Request, ["http://other.test/", "http://other.test/", "https://127.0.0.1/"])
    yield Request("http://other.test/allowed", dont_filter=True)
    yield Request(f"{URL}own", headers={"referer": "mine"})
    yield Request(f"{URL}policy", meta={"referrer_policy": "no-referrer", "depth_reset": True})
    raise KeyError("broken")


@pytest.mark.parametrize("heard", [None, "request_scheduled", "request_dropped"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"REFERRER_POLICY": "origin-when-cross-origin", "STICKY_META_KEYS": ["kept"]},
        {"DEPTH_PRIORITY": 2, "DEPTH_STATS_VERBOSE": True, "SPIDER_MIDDLEWARES": {Marking: 850}},
    ],
)
def test_a_callbacks_requests_reach_the_scheduler_as_under_scrapy(settings, heard):
    def events_of(is_ours):
        events = []

        def hear(request):
            events.append(request.url)

        class Noting(SmallWorker):
            def open(self, spider):
                if is_ours:
                    internals.Engine(self._crawler, self, self._start)
                self._crawler.engine._start = None
                self._main = asyncio.ensure_future(self._crawl())

            async def _crawl(self):
                crawler, engine = self._crawler, self._crawler.engine
                while not engine.running:
                    await asyncio.sleep(0)
                request = Request(URL, varied_requests, meta={"kept": 1})
                await engine.scraper._scrape(Response(f"{URL}page", request=request), request)
                stats = crawler.stats.get_stats().items()
                events.append({k: v for k, v in stats if k.startswith(("req", "off", "url"))})
                await engine.close_spider_async(reason="finished")

            def enqueue_request(self, request):
                events.append((request.url, request.meta, {**request.headers}, request.priority))
                return "dropped" not in request.url

        async def run():
            runner = AsyncCrawlerRunner(SETTINGS | settings | {"SCHEDULER": Noting})
            crawler = runner.create_crawler(Shop)
            if heard:
                crawler.signals.connect(hear, getattr(signals, heard))
            crawl = runner.crawl(crawler, events=[], starts=0, allowed_domains=["127.0.0.1"])
            await asyncio.wait_for(crawl, 20)

        asyncio.run(run())
        return events

    ours = events_of(True)

    assert ours == events_of(False)
    assert ours[-1]["offsite/filtered"] == 2


def test_a_crawler_whose_receivers_are_disconnected_is_freed_though_they_were_strong():
    crawler = Crawler(Spider)
    crawler.signals.connect(partial(lambda _: None, crawler), signals.spider_idle, weak=False)
    alive = weakref.ref(crawler)

    internals.disconnect_receivers(crawler)
    del crawler
    gc.collect()

    assert alive() is None
