"""What crawler/internals/ assumes of Scrapy. If a new release fails here, read that package."""

import ast
import inspect
from pathlib import Path

import pytest
from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.core.engine import ExecutionEngine
from scrapy.core.scraper import Scraper
from scrapy.downloadermiddlewares import cookies

from longline_crawler import internals

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("caller", "call"),
    [
        (ExecutionEngine._start_scheduled_requests, "self._start_scheduled_request()"),
        (ExecutionEngine._start_request_processing, "while self._start "),
        (ExecutionEngine.close_spider_async, "self._slot.close()"),
        (Scraper._scrape, "self.call_spider_async"),
        (Scraper._scrape, "self.handle_spider_output_async("),
        (Scraper._scrape, "self._handle_spider_error("),
        (DownloaderMiddlewareManager._process_exception, "self._count_response_size("),
        (cookies._is_public_domain, "_split_domain("),
    ],
)
def test_scrapy_still_calls_what_longline_replaces(caller, call):
    assert call in inspect.getsource(caller)


def test_the_scheduler_opens_after_start_is_set_and_closes_after_the_scraper():
    opening = inspect.getsource(ExecutionEngine.open_spider_async)
    closing = inspect.getsource(ExecutionEngine.close_spider_async)
    assert opening.index("self._start = ") < opening.index("scheduler.open(")
    assert closing.index("scraper.close_spider_async(") < closing.index("scheduler.close(")


def test_a_requests_delay_is_read_once():
    request = Request("http://example.org/", meta={"delay": 5})
    assert internals.pop_delay(request) == pytest.approx(5, abs=0.5)
    assert internals.pop_delay(request) == 0


def test_no_other_module_imports_a_private_part_of_scrapy():
    private = [
        (path.parent.name, node.module)
        for package in ("crawler", "longline", "shared")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("scrapy")
        if "._" in node.module or any(alias.name.startswith("_") for alias in node.names)
    ]
    assert {name for name, _ in private} == {"internals"}
