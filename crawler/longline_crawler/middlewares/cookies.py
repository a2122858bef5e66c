"""Scrapy's cookie handling, with each crawl's jars kept in the frontier for all workers."""

import time
from functools import lru_cache
from http.cookiejar import Cookie
from typing import Any

import msgpack
from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response
from scrapy.http.cookies import CookieJar

from longline_crawler.internals import with_jar
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.frontier.store import pack, unpack
from longline_shared.urls import domain_of, resolve

_MAX_COOKIE_BYTES = 4_600
_LATEST_EXPIRY = 2**40
"""Max-Age may be any number, and MessagePack holds only 64 bits."""
_FIELDS = (
    *("version", "name", "value", "port", "port_specified", "domain", "domain_specified"),
    *("domain_initial_dot", "path", "path_specified", "secure", "expires", "discard"),
)


def _cookies_in(stored: bytes) -> dict[bytes, bytes]:
    """Each cookie is its time of creation, which orders the Cookie header, then its fields."""
    return dict(unpack(stored, binary=True)) if stored else {}


def _new_jar(stored: bytes) -> CookieJar:
    jar = CookieJar()
    for _, fields in sorted(map(msgpack.unpackb, _cookies_in(stored).values()), key=lambda c: c[0]):
        values = dict(zip(_FIELDS, fields, strict=True))
        jar.set_cookie(Cookie(**values, comment=None, comment_url=None, rest={}))
    return jar


_jar_to_read = lru_cache(maxsize=256)(_new_jar)


def _changes(stored: bytes, jar: CookieJar) -> dict[bytes, bytes]:
    """An empty value removes its cookie."""
    before = _cookies_in(stored)
    changes = dict.fromkeys(before, b"")
    for order, cookie in enumerate(jar):
        name = f"{cookie.domain} {cookie.path} {cookie.name}".encode(errors="replace")
        created = msgpack.unpackb(before[name])[0] if name in before else time.time_ns() + order
        cookie.expires = cookie.expires and min(cookie.expires, _LATEST_EXPIRY)
        packed = msgpack.packb((created, [getattr(cookie, field) for field in _FIELDS]))
        if not cookie.is_expired() and len(packed) <= _MAX_COOKIE_BYTES:
            changes[name] = packed
    return {name: cookie for name, cookie in changes.items() if cookie != before.get(name)}


class SharedCookiesMiddleware(CookiesMiddleware):
    """Shares cookies between workers. A jar holds one registered domain's, on that domain's shard.

    A lease comes with its default jar. Any other jar costs one round trip.
    """

    def process_request(self, request: Request, spider: Any = None) -> Any:
        state = current_lease.get()
        if state is None or request.meta.get("dont_merge_cookies"):
            return super().process_request(request)
        origin, name = self._place(state, request)
        if state.lease.permit.charged and name == f"{domain_of(state.lease.origin)} ":
            state.jars.setdefault(name, state.lease.permit.cookies or b"")
        if name in state.jars:
            return self._add_header(state, request, origin, name)
        return self._read_and_add_header(state, request, origin, name)

    async def _read_and_add_header(
        self, state: LeaseState, request: Request, origin: str, name: str
    ) -> None:
        with state.progress:
            stored = await state.context.shard_client_for(origin).read_cookies(
                state.lease.run, name
            )
        state.jars.setdefault(name, stored)
        self._add_header(state, request, origin, name)

    def _add_header(self, state: LeaseState, request: Request, origin: str, name: str) -> None:
        stored = state.jars[name]
        if request.cookies:
            self._change(state, request, origin, name, super().process_request, request)
        elif stored:
            with_jar(self, request, _jar_to_read(stored), super().process_request, request)
        elif request.headers:
            request.headers.pop(b"Cookie", None)

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        if b"Set-Cookie" not in response.headers or request.meta.get("dont_merge_cookies"):
            return response
        if (state := current_lease.get()) is None:
            return super().process_response(request, response)
        origin, name = self._place(state, request)
        self._change(state, request, origin, name, super().process_response, request, response)
        return response

    def _place(self, state: LeaseState, request: Request) -> tuple[str, str]:
        origin = state.lease.origin if request is state.request else resolve(request.url).origin
        key = request.meta.get("cookiejar")
        return origin, f"{domain_of(origin)} {'' if key is None else ascii(key)}"

    def _change(
        self,
        state: LeaseState,
        request: Request,
        origin: str,
        name: str,
        step: Any,
        *arguments: Any,
    ) -> None:
        stored = state.jars.get(name, b"")
        jar = _new_jar(stored)
        with_jar(self, request, jar, step, *arguments)
        if changes := _changes(stored, jar):
            merged = _cookies_in(stored) | changes
            state.jars[name] = pack({key: cookie for key, cookie in merged.items() if cookie})
            state.context.shard_client_for(origin).store_cookies(state.lease.run, name, changes)
