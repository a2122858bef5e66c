"""Scrapy's chain of downloader middlewares, at a lower cost for each request."""

from collections.abc import Callable
from functools import cached_property, partial
from types import CoroutineType, MethodType
from typing import Any, cast

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.httpauth import HttpAuthMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.downloadermiddlewares.httpproxy import HttpProxyMiddleware
from scrapy.downloadermiddlewares.uriuserinfo import UriUserInfoMiddleware
from scrapy.downloadermiddlewares.useragent import UserAgentMiddleware
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable

from longline_crawler.internals.downloads import TitledHeaders

_SAME_FOR_ALL = (
    DefaultHeadersMiddleware,
    HttpAuthMiddleware,
    HttpCompressionMiddleware,
    HttpProxyMiddleware,
    UserAgentMiddleware,
)
_OF_ITS_OWN = frozenset({"proxy", "_auth_proxy", "http_user", "http_pass", "body_file"})


def _is_predictable(middleware: Any) -> bool:
    is_known = type(middleware).__module__.startswith(("scrapy.", "longline_crawler."))
    has_logins = isinstance(middleware, UriUserInfoMiddleware) or getattr(middleware, "_auth", None)
    return (
        is_known
        and not has_logins
        and {"http", "https"}.isdisjoint(getattr(middleware, "proxies", ()))
    )


class DownloaderMiddlewares(DownloaderMiddlewareManager):
    """Scrapy's chain, without making a coroutine of every plain method's result.

    As in Scrapy's, what is not an `Exception` passes through unseen by any middleware.
    """

    @cached_property
    def _chains(self) -> list[list[Callable[..., Any]]]:
        chains = (self.methods[name] for name in ("process_request", "process_response"))
        return [[self._direct(method) for method in chain if method] for chain in chains]

    @cached_property
    def _usual(self) -> tuple[dict[bytes, list[bytes]], list[Callable[..., Any]]] | None:
        """For a built-in spider with nobody else's middlewares: the headers that Scrapy's give
        every plain request, and the steps that are then left."""
        is_built_in = getattr(self.crawler and self.crawler.spidercls, "is_built_in", False)
        if not is_built_in or not all(map(_is_predictable, self.middlewares)):
            return None
        sample, rest = Request("http://sample.invalid/"), []
        for method in self._chains[0]:
            if isinstance(getattr(method, "__self__", None), _SAME_FOR_ALL):
                method(request=sample)
            else:
                rest.append(method)
        return {name.title(): values for name, values in sample.headers.items()}, rest

    def _direct(self, method: Any) -> Any:
        if method in self._mw_methods_requiring_spider:
            return partial(method, spider=self._spider)
        if isinstance(method, MethodType) and method.__func__.__code__.co_qualname.startswith(
            "_warn_spider_arg."
        ):
            return MethodType(cast(Any, method).__wrapped__, method.__self__)
        return method

    async def download_async(self, download_func: Any, request: Request) -> Response | Request:
        if self._response_exceptions:
            return await super().download_async(download_func, request)
        before, after = self._chains
        if self._usual and not request._headers and _OF_ITS_OWN.isdisjoint(request.meta):
            headers, before = self._usual
            request._headers = TitledHeaders.of({name: own[:] for name, own in headers.items()})
        result: Any
        try:
            for method in before:
                result = method(request=request)
                if result is not None and (result := await _resolved(result, method)) is not None:
                    break
            else:
                result = await download_func(request)
        except Exception as error:
            result, _ = await self._process_exception(error, request)
        for method in after:
            if isinstance(result, Request):
                break
            given, result = result, method(request=request, response=result)
            if result is not given and (result := await _resolved(result, method)) is None:
                raise TypeError(f"{method} must return a Response or a Request, not None")
        return cast("Response | Request", result)

    def _count_response_size(self, response: Response, request: Request) -> None:
        """The worker counts responses while they are scraped, not until they are collected."""


async def _resolved(result: Any, method: Any) -> Response | Request | None:
    result = await (result if isinstance(result, CoroutineType) else ensure_awaitable(result))
    if result is None or isinstance(result, Response | Request):
        return result
    raise TypeError(f"{method} must return a Response, a Request or None, not {type(result)}")
