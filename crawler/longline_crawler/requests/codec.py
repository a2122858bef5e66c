"""Scrapy requests to queue entries and back. `dont_filter` survives the trip."""

import secrets
from collections import deque
from copy import deepcopy
from typing import Any, cast

from scrapy import Request, Spider

from longline_crawler.failures import Unserialisable
from longline_crawler.http.raw import REDIRECTED
from longline_crawler.requests.options import CrawlOptions
from longline_crawler.requests.values import ValueCodec
from longline_shared.frontier.entries import Entry, Kind

_DEFAULTS = {"method": "GET", "encoding": "utf-8"}
_FIELDS = [name for name in Request.attributes if name != "url"]
_KEPT = b"\xc1"
"""No MessagePack starts with this."""
_MOST_RELEASED = 256
_METHODS = {"callback", "errback"}
_PLACES = {"meta": "meta", "cb_kwargs": "cb_kwargs", "_state": "attribute"}


class RequestCodec:
    """Packs one spider's requests, and rebuilds them from entries."""

    def __init__(self, spider: Spider, *, with_crawl_meta: bool, keeps: bool = False) -> None:
        """One that `keeps` holds in memory the requests that cannot be stored."""
        self._spider, self._with_crawl_meta = spider, with_crawl_meta
        self._values, self._keeps = ValueCodec(spider), keeps
        self.kept: dict[bytes, Request] = {}
        """By what is queued in their place."""
        self.unfinished: set[bytes] = set()
        """Those of them that are queued or under way."""
        self._released: deque[bytes] = deque()

    def rebuild(self, entry: Entry, options: CrawlOptions, url: str, packed: bytes) -> Request:
        """Raises if the entry names a class or a method that this worker does not have."""
        if entry.kind is Kind.REQUEST:
            request = self.unpack(url, packed)
        elif entry.kind is Kind.SEED and not options.anchor:
            command, own = options.command, options.command.seed_request or {}
            request = Request(
                url,
                method=command.method,
                body=command.body,
                dont_filter=command.dont_filter,
                headers=own.get("headers"),
                meta={"verbatim_url": True, **(deepcopy(own.get("meta", {})) if own else {})},
            )
        else:
            request = Request(url, meta={"verbatim_url": True})
        if options.has_formats and "raw" in options.command.formats and not request.callback:
            request.meta.setdefault(REDIRECTED, [])
        if self._with_crawl_meta:
            for key, value in self._crawl_meta(entry, options, url).items():
                request.meta.setdefault(key, value)
        return request

    def _crawl_meta(self, entry: Entry, options: CrawlOptions, url: str) -> dict[str, Any]:
        return options.meta() | {
            "url": options.seed_url or url,
            "spiderid": self._spider.name,
            "curdepth": entry.depth,
            "retry_times": 0,
            "ts": entry.seed_time / 1000,
        }

    def unpack(self, url: str, packed: bytes) -> Request:
        if packed.startswith(_KEPT):
            if packed not in self.kept:
                raise Unserialisable("it cannot be stored, and the worker that held it has gone")
            return self.kept[packed].copy()
        fields = self._values.unpack(packed)
        cls, state = fields.pop("_class", Request), fields.pop("_state", {})
        if not issubclass(cls, Request):
            raise TypeError(f"{cls.__name__} is not a Request")
        for key in fields.keys() & _METHODS:
            fields[key] = getattr(self._spider, fields[key])
        # A subclass's constructor has run already, and a second run could change the request.
        request: Request = object.__new__(cls)
        Request.__init__(request, url, **fields)
        for name, value in state.items():
            object.__setattr__(request, name, value)
        return request

    def release(self, packed: bytes) -> None:
        """Its entry has ended. The latest stay, since an outage of Redis may bring them back."""
        if packed in self.kept:
            self.unfinished.discard(packed)
            self._released.append(packed)
            if len(self._released) > _MOST_RELEASED:
                self.kept.pop(self._released.popleft(), None)

    def pack(self, request: Request, entry: Entry, options: CrawlOptions, url: str) -> bytes:
        """Everything but the URL and what is at its default. Raises Unserialisable.

        The other arguments are those that the request's parent was rebuilt from.
        """
        try:
            return self._pack(request, entry, options, url)
        except Unserialisable:
            name = self._spider.name
            if not self._keeps or (request.meta.get("spiderid") or name) != name:
                raise
        self.kept[packed := _KEPT + secrets.token_bytes(12)] = request
        self.unfinished.add(packed)
        self._spider.crawler.stats.inc_value("scheduler/unserializable")
        return packed

    def _pack(self, request: Request, entry: Entry, options: CrawlOptions, url: str) -> bytes:
        fields = {
            name: value
            for name in _FIELDS
            if (value := getattr(request, name)) and value != _DEFAULTS.get(name)
        }
        if type(request) is not Request:
            fields["_class"], fields["_state"] = type(request), _subclass_state(request)
        for key in fields.keys() & _METHODS:
            try:
                fields[key] = self._values.name_of(fields[key])
            except Unserialisable as error:
                raise Unserialisable(f"{key}: {error}") from None
        if "headers" in fields:
            fields["headers"] = dict(request.headers.items())
        if "meta" in fields and ("appid" in request.meta or "spiderid" in request.meta):
            # A copy of `response.meta` brings the crawl fields along. They are put back anyway.
            own = self._crawl_meta(entry, options, url) | {"spiderid": request.meta.get("spiderid")}
            meta = request.meta.items()
            fields["meta"] = {k: v for k, v in meta if k not in own or not _same(own[k], v)}
        try:
            return self._values.pack(fields)
        except Unserialisable:
            self._blame_a_key(fields)
            raise

    def _blame_a_key(self, fields: dict[str, Any]) -> None:
        for name, place in _PLACES.items():
            for key, value in fields.get(name, {}).items():
                try:
                    self._values.pack(value)
                except Unserialisable as error:
                    raise Unserialisable(f"{place} {key!r}: {error}") from None


def _subclass_state(request: Request) -> dict[str, Any]:
    instance, slots = cast(Any, object.__getstate__(request))
    return (instance or {}) | {k: v for k, v in slots.items() if k not in Request.__slots__}


def _same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and first == second
