"""A browser's cookie handling, with each crawl's jars kept in the frontier for all workers."""

import time
from collections.abc import Iterator
from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.http import Response

from longline_crawler.internals import log_cookies, own_cookie_lines
from longline_crawler.middlewares.cookie_jar import cookies_in, with_cookies
from longline_crawler.middlewares.cookie_rules import Cookie, cookie_in, header_for
from longline_crawler.recent import Recent
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.urls import domain_of, resolve

_MOST_NEW_VALUES = 3


def _key(cookie: Cookie) -> str:
    return ascii((cookie.domain, cookie.path, cookie.name))


def _place(state: LeaseState | None, request: Request) -> tuple[str, str] | None:
    """The request's origin and the name of its jar. Only an HTTP(S) URL has them."""
    try:
        is_leased = state and request is state.request
        origin = state.lease.origin if state and is_leased else resolve(request.url).origin
    except ValueError:
        return None
    key = request.meta.get("cookiejar")
    return origin, f"{domain_of(origin)} {'' if key is None else ascii(key)}"


class SharedCookiesMiddleware(CookiesMiddleware):
    """Shares cookies between workers. A jar holds one registered domain's, on that domain's shard.

    A lease comes with its default jar. Any other jar costs one round trip.
    """

    def __init__(self, debug: bool = False) -> None:
        super().__init__(debug)
        self._unleased: dict[str, bytes] = {}
        """The jars of the requests that belong to no crawl."""
        self._new_values = Recent[int]()
        """How often this worker has seen each cookie of each tracked run change."""

    def process_request(self, request: Request, spider: Any = None) -> Any:
        state = current_lease.get()
        if request.meta.get("dont_merge_cookies") or not (place := _place(state, request)):
            return None
        origin, name = place
        if state is None:
            return self._add_header(state, request, name)
        if state.lease.permit.charged and name == f"{domain_of(state.lease.origin)} ":
            state.jars.setdefault(name, state.lease.permit.cookies or b"")
        if name in state.jars:
            return self._add_header(state, request, name)
        return self._read_and_add_header(state, request, origin, name)

    async def _read_and_add_header(
        self, state: LeaseState, request: Request, origin: str, name: str
    ) -> None:
        with state.progress:
            stored = await state.context.ask_about(origin).read_cookies(state.lease.run, name)
        state.jars.setdefault(name, stored)
        self._add_header(state, request, name)

    def _add_header(self, state: LeaseState | None, request: Request, name: str) -> None:
        if request.cookies:
            self._set(state, request, name, own_cookie_lines(self, request), is_own=True)
        jar = (state.jars if state else self._unleased).get(name)
        if jar and state and state.check:
            state.check.door.note_jar(map(_key, cookies_in(jar)))
        if jar and (header := header_for(cookies_in(jar), resolve(request.url), time.time())):
            request.headers[b"Cookie"] = header
            log_cookies(self, request)
        elif request.headers:
            request.headers.pop(b"Cookie", None)

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        headers = response.headers
        if b"Set-Cookie" not in headers or request.meta.get("dont_merge_cookies"):
            return response
        if place := _place(state := current_lease.get(), request):
            lines, date = headers.getlist(b"Set-Cookie"), headers.get(b"Date") or b""
            self._set(state, request, place[1], lines, date)
            log_cookies(self, response)
        return response

    def _set(
        self,
        state: LeaseState | None,
        request: Request,
        name: str,
        lines: list[bytes],
        server_date: bytes = b"",
        *,
        is_own: bool = False,
    ) -> None:
        jars, url, now = state.jars if state else self._unleased, resolve(request.url), time.time()
        read = (cookie_in(line, url, now, server_date, is_own=is_own) for line in lines)
        cookies = list(filter(None, read))
        before = jars.get(name, b"")
        jars[name], changes = with_cookies(before, cookies, now)
        if state and state.check:
            news = self._news(state, before, jars[name]) if changes else ()
            state.check.door.note_set(map(_key, cookies), news)
        if state and changes:
            state.context.shard_client_for(url.origin).store_cookies(state.lease.run, name, changes)

    def _news(self, state: LeaseState, before: bytes, after: bytes) -> Iterator[str]:
        """What has been set that other pages may need. A cookie whose value keeps changing is
        a clock or a counter, and would make every page one that the others must wait for."""
        old = {_key(cookie): cookie.value for cookie in cookies_in(before)}
        for cookie in cookies_in(after):
            if (value := old.get(key := _key(cookie))) is None:
                yield key
            elif value != cookie.value:
                place = f"{state.lease.run} {key}"
                self._new_values[place] = count = self._new_values.get(place, 0) + 1
                if count <= _MOST_NEW_VALUES:
                    yield key
