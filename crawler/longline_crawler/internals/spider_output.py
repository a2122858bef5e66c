"""Scrapy's own spider middlewares as one loop over a callback's output, not three layers each."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from scrapy import Request
from scrapy.core.spidermw import SpiderMiddlewareManager
from scrapy.http import Headers, Response
from scrapy.spidermiddlewares.depth import DepthMiddleware
from scrapy.spidermiddlewares.metacopy import MetaCopyDetectionMiddleware
from scrapy.spidermiddlewares.referer import RefererMiddleware
from scrapy.spidermiddlewares.stickymeta import StickyMetaParamsMiddleware
from scrapy.spidermiddlewares.urllength import UrlLengthMiddleware

from longline_crawler.internals.urls import start_of

_STOCK = (
    DepthMiddleware,
    MetaCopyDetectionMiddleware,
    RefererMiddleware,
    StickyMetaParamsMiddleware,
    UrlLengthMiddleware,
)
"""They leave items alone, and handle no exception."""


def fuse_stock_middlewares(manager: SpiderMiddlewareManager) -> None:
    """Make one step of each unbroken row of them. Any other, or a subclass, keeps its place."""
    chain, row = manager.methods["process_spider_output"], list[Any]()
    for place, method in enumerate(list(chain)):
        middleware = getattr(method, "__self__", None)
        if type(middleware) in _STOCK:
            chain[place] = None if row else partial(_through, row)
            row.append(middleware)
        else:
            row = []


async def _through(
    row: list[Any], response: Response | None, result: AsyncIterator[Any]
) -> AsyncIterator[Any]:
    steps = [_step(middleware, response) for middleware in row]
    async for output in result:
        if isinstance(output, Request):
            for step in steps:
                if (output := step(output, response)) is None:
                    break
        if output is not None:
            yield output


def _step(middleware: Any, response: Response | None) -> Callable[..., Any]:
    step: Callable[..., Any] = middleware.get_processed_request
    if response is not None and type(middleware) is DepthMiddleware:
        middleware._init_depth(response)
    elif response is not None and type(middleware) is RefererMiddleware:
        return partial(_add_referer, middleware, {})
    return step


def _add_referer(
    middleware: RefererMiddleware, known: dict[str, bytes], request: Request, response: Response
) -> Request | None:
    """Under each of Scrapy's policies, a page's requests to one origin get the same header."""
    if request._headers or "referrer_policy" in request.meta or request.encoding != "utf-8":
        return middleware.get_processed_request(request, response)
    start = start_of(request.url)
    if (referer := known.get(start)) is None:
        policy = middleware.policy(response, request)
        if (text := policy.referrer(response.url, request.url)) is None:
            return request
        referer = text.encode()
        if type(policy).__module__ == RefererMiddleware.__module__:
            known[start] = referer
    if (headers := request._headers) is None:
        headers = request._headers = Headers.__new__(Headers)
        headers.encoding = "utf-8"
    dict.__setitem__(headers, b"Referer", [referer])
    return request
