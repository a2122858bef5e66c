"""Scrapy requests to queue entries and back. `dont_filter` survives the trip."""

import inspect
from collections.abc import Callable
from typing import Any

from scrapy import Request, Spider

from crawler import values
from crawler.errors import Unserialisable
from crawler.work import Work
from shared.frontier.entries import Kind

_DEFAULTS = {"method": "GET", "encoding": "utf-8"}
_PLAIN = frozenset(Request.attributes)


class RequestCodec:
    def __init__(self, spider: Spider, *, with_crawl_meta: bool) -> None:
        self._spider, self._with_crawl_meta = spider, with_crawl_meta
        self._names: dict[Any, str] = {}

    def rebuild(self, work: Work) -> Request:
        """Raises if the entry names a class or a method that this worker does not have."""
        kind, options = work.entry.kind, work.options.values
        if kind is Kind.REQUEST:
            request = self._unpack(work.url, work.packed)
        elif kind is Kind.SEED:
            request = Request(
                work.url,
                method=options["method"],
                body=options["body"],
                dont_filter=options["dont_filter"],
                meta={"verbatim_url": True},
            )
        else:
            request = Request(work.url, meta={"verbatim_url": True})
        if self._with_crawl_meta:
            for key, value in self._crawl_meta(work).items():
                request.meta.setdefault(key, value)
        return request

    def _crawl_meta(self, work: Work) -> dict[str, Any]:
        return work.options.meta() | {
            "url": work.seed_url,
            "spiderid": self._spider.name,
            "curdepth": work.entry.depth,
            "retry_times": 0,
            "ts": work.entry.seed_time / 1000,
        }

    def _unpack(self, url: str, packed: bytes) -> Request:
        fields = values.unpack(packed)
        cls = fields.pop("_class", Request)
        if not issubclass(cls, Request):
            raise TypeError(f"{cls.__name__} is not a Request")
        for key in ("callback", "errback"):
            if key in fields:
                fields[key] = getattr(self._spider, fields[key])
        request: Request = cls(url, **fields)
        return request

    def pack(self, request: Request, parent: Work) -> bytes:
        """Everything but the URL and what is at its default. Raises Unserialisable."""
        fields: dict[str, Any] = {}
        for name in request.attributes:
            value = getattr(request, name)
            if name not in _PLAIN or (value and value != _DEFAULTS.get(name)):
                fields[name] = value
        del fields["url"]
        if type(request) is not Request:
            fields["_class"] = type(request)
        for key in fields.keys() & {"callback", "errback"}:
            fields[key] = self._name_of(fields[key], key)
        if "headers" in fields:
            fields["headers"] = dict(request.headers.items())
        if "meta" in fields and ("appid" in request.meta or "spiderid" in request.meta):
            # A copy of `response.meta` brings the crawl fields along. They are put back anyway.
            own = self._crawl_meta(parent) | {"spiderid": request.meta.get("spiderid")}
            meta = request.meta.items()
            fields["meta"] = {k: v for k, v in meta if k not in own or not _same(own[k], v)}
        return values.pack(fields)

    def _name_of(self, method: Callable[..., Any], role: str) -> str:
        function = getattr(method, "__func__", method)
        if function not in self._names:
            members = inspect.getmembers_static(self._spider)
            names = [
                name for name, member in members if getattr(member, "__func__", member) is function
            ]
            if not names:
                raise Unserialisable(f"the {role} {method!r} is not a method of the spider")
            self._names[function] = names[0]
        return self._names[function]


def _same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and first == second
