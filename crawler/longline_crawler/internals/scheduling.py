"""From a callback's request to the scheduler, without the signals that nobody hears."""

from typing import Any, cast

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.offsite import OffsiteMiddleware

from longline_crawler.internals.signals import has_receivers, only_receiver, send_signal
from longline_crawler.internals.urls import start_of

_MAX_SITES = 4096


class QuickScheduling:
    """`engine.crawl`, which takes over whenever there is more to do than to queue the request.

    The engine is not woken, since a worker's requests come from the frontier.
    """

    def __init__(self, crawler: Crawler) -> None:
        self._crawler, self._engine = crawler, cast(Any, crawler.engine)
        self._slot = self._engine._slot
        self._receiver: object = None
        self._offsite: OffsiteMiddleware | None = None
        self._domains: list[str] = []
        self._on_site: set[str] = set()

    def schedule(self, request: Request) -> None:
        if self._slot.closing is not None or "delay" in request.meta or self._is_awaited(request):
            self._engine.crawl(request)
        elif not self._slot.scheduler.enqueue_request(request):
            send_signal(self._crawler, signals.request_dropped, request=request)

    def _is_awaited(self, request: Request) -> bool:
        """Whether `request_scheduled` must be sent. Scrapy's offsite middleware always listens,
        and does nothing about a request that is on site."""
        receiver = only_receiver(self._crawler, signals.request_scheduled)
        if receiver is None:
            return has_receivers(self._crawler, signals.request_scheduled)
        if receiver is not self._receiver:
            owner = getattr(receiver, "weakSelf", lambda: None)()
            self._receiver = receiver
            self._offsite = owner if type(owner) is OffsiteMiddleware else None
        return not (self._offsite and self._is_on_site(request, self._offsite))

    def _is_on_site(self, request: Request, offsite: OffsiteMiddleware) -> bool:
        spider, start = self._engine.spider, start_of(request.url)
        domains = list(getattr(spider, "allowed_domains", None) or ())
        if domains != self._domains or len(self._on_site) > _MAX_SITES:
            self._domains, self._on_site = domains, set()
        if start not in self._on_site:
            if not offsite.should_follow(request, spider):
                return False
            self._on_site.add(start)
        return True
