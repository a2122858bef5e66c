"""Scrapy's redirect handling for the built-in spiders, with Location read as a browser reads it."""

from typing import Any
from urllib.parse import quote_from_bytes

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from scrapy.http import Response

from longline_crawler.requests.detours import is_move
from longline_crawler.worker.lease_state import current_lease
from longline_shared.urls import Url, resolve

_ASCII = bytes(range(128))


def target_of(response: Response, base: str) -> Url | None:
    """Where a redirect leads, if that is an HTTP(S) URL."""
    location = response.headers.get(b"Location")
    try:
        return resolve(quote_from_bytes(location, _ASCII), base) if location else None
    except ValueError:
        return None


class BrowserRedirectMiddleware(RedirectMiddleware):
    """Follows redirects. One that leads nowhere is left as it is, and so becomes a page."""

    def process_response(
        self, request: Request, response: Response, spider: Any = None
    ) -> Request | Response:
        if not 300 <= response.status < 400 or not (target := target_of(response, request.url)):
            return response
        # Scrapy decides by the target which headers to drop, so it must see the true one.
        absolute = response.replace(headers={"Location": str(target)})
        result = super().process_response(request, absolute)
        if not isinstance(result, Request):
            return response
        result, state = result.replace(url=str(target)), current_lease.get()
        check = state.check if state and request is state.request else None
        if check and is_move(result):
            check.note_move(response.replace(body=b"", request=request))  # It is still packed.
        return result
