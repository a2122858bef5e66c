"""Scrapy's chain of downloader middlewares, at a lower cost for each request."""

from collections.abc import Callable
from functools import cached_property, partial
from types import CoroutineType, MethodType
from typing import Any, cast

from scrapy import Request
from scrapy.core.downloader.middleware import DownloaderMiddlewareManager
from scrapy.http import Response
from scrapy.utils.defer import ensure_awaitable


class DownloaderMiddlewares(DownloaderMiddlewareManager):
    """Scrapy's chain, without making a coroutine of every plain method's result.

    As in Scrapy's, what is not an `Exception` passes through unseen by any middleware.
    """

    @cached_property
    def _chains(self) -> list[list[Callable[..., Any]]]:
        chains = (self.methods[name] for name in ("process_request", "process_response"))
        return [[self._direct(method) for method in chain if method] for chain in chains]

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
