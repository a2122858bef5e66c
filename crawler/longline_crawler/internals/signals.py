"""Sending Scrapy's signals only when somebody listens."""

from typing import Any

from pydispatch import dispatcher
from scrapy import Request
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload
from scrapy.utils._download_handlers import check_stop_download


def has_receivers(crawler: Crawler, signal: object) -> bool:
    """Sending a signal costs more than asking whether anyone is listening."""
    for sender in (crawler, dispatcher.Any):
        receivers = dispatcher.connections.get(id(sender))
        if receivers and (receivers.get(signal) or receivers.get(dispatcher.Any)):
            return True
    return False


def send_signal(crawler: Crawler, signal: object, **arguments: Any) -> None:
    if has_receivers(crawler, signal):
        crawler.signals.send_catch_log(signal, spider=crawler.spider, **arguments)


def signal_stops(
    crawler: Crawler, signal: object, request: Request, **arguments: Any
) -> StopDownload | None:
    if not has_receivers(crawler, signal):
        return None
    return check_stop_download(signal, crawler, request, **arguments)
