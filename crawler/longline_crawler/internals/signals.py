"""Sending Scrapy's signals only when somebody listens, and surviving their handlers."""

from collections.abc import Awaitable, Callable
from types import CoroutineType
from typing import Any, cast

from pydispatch import dispatcher
from pydispatch.robustapply import robustApply
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.utils import signal as sending
from scrapy.utils._download_handlers import check_stop_download

_ANY, _ANY_SENDER, _NOBODY = dispatcher.Any, id(dispatcher.Any), dict[object, object]()


def has_receivers(crawler: Crawler, signal: object) -> bool:
    """Sending a signal costs more than asking whether anyone is listening."""
    connections = dispatcher.connections
    own = connections.get(id(crawler), _NOBODY)
    if signal in own or _ANY in own:
        return True
    return _ANY_SENDER in connections and _hears_any_sender(signal)


def only_receiver(crawler: Crawler, signal: object) -> Any:
    """The weak reference to the signal's receiver, if it has exactly one."""
    connections = dispatcher.connections
    own = connections.get(id(crawler), _NOBODY)
    if _ANY in own or (_ANY_SENDER in connections and _hears_any_sender(signal)):
        return None
    receivers: Any = own.get(signal, ())
    return receivers[0] if len(receivers) == 1 else None


def _hears_any_sender(signal: object) -> bool:
    return not {signal, _ANY}.isdisjoint(dispatcher.connections[_ANY_SENDER])


def send_signal(crawler: Crawler, signal: object, **arguments: Any) -> None:
    if has_receivers(crawler, signal):
        crawler.signals.send_catch_log(signal, spider=crawler.spider, **arguments)


def signal_stops(
    crawler: Crawler, signal: object, request: Request, **arguments: Any
) -> StopDownload | None:
    if not has_receivers(crawler, signal):
        return None
    return check_stop_download(signal, crawler, request, **arguments)


def contain_handlers(as_exception: Callable[[BaseException], Exception]) -> None:
    """Have Scrapy log whatever a handler raises. It lets through what is no Exception."""

    async def awaited(result: Awaitable[Any]) -> Any:
        try:
            return await result
        except BaseException as error:
            raise as_exception(error)  # noqa: B904

    def call(*arguments: Any, **named: Any) -> Any:
        try:
            result = robustApply(*arguments, **named)
        except BaseException as error:
            raise as_exception(error)  # noqa: B904
        return awaited(result) if isinstance(result, CoroutineType) else result

    cast(Any, sending).robustApply = call


def disconnect_receivers(crawler: Crawler) -> None:
    """One that was connected with `weak=False` would keep a closed crawler alive for ever."""
    dispatcher._removeSender(id(crawler))
