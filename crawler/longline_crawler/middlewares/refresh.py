"""Meta refresh for the built-in spiders, read in the same pass as the page's links."""

import contextlib
import re
from typing import Any

from scrapy import Request
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.http import HtmlResponse, Response
from scrapy.settings import BaseSettings

from longline_crawler.links.scan import Scan, scan
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.urls import resolve

_REFRESH_HINT = re.compile(rb"""-[eE][qQ][uU][iI][vV]\s*=[\s"']*[rR&]""")

_latest: list[tuple[HtmlResponse, Scan]] = []
"""A callback usually follows its download at once, so one is enough."""


def scan_of(response: HtmlResponse, state: LeaseState) -> Scan:
    """For the callback, which is the last to need it."""
    scanned, result = _latest.pop() if _latest else (None, None)
    return result if result and scanned is response else scan(response, state.context.agent)


def _may_refresh(response: HtmlResponse) -> bool:
    """A search of the bytes is several times as quick as a pass over the markup."""
    return response.encoding.startswith("utf-16") or bool(_REFRESH_HINT.search(response.body))


class ScanningRefreshMiddleware(MetaRefreshMiddleware):
    """Scans a page whose links will be wanted, which saves Scrapy a pass of its own."""

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        has_own_tags = settings.getlist("METAREFRESH_IGNORE_TAGS") != ["noscript"]
        self._reads_as_with_scripts = settings.getbool("METAREFRESH_SCRIPTING") and not has_own_tags

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        if not isinstance(response, HtmlResponse):
            return response
        state = current_lease.get()
        if state and request is state.request and state.has_links:
            _latest[:] = [(response, found := scan(response, state.context.agent))]
            response.base_url, response.meta_refresh = found.base_url, found.refresh
        elif not _may_refresh(response):
            return response
        if self._reads_as_with_scripts and not response.meta_refresh:
            return response
        result = super().process_response(request, response)
        if isinstance(result, Request) and state and not _may_go(state, result.url):
            return response  # As when a page starts a download: the page is all that there is.
        return result


def _may_go(state: LeaseState, url: str) -> bool:
    with contextlib.suppress(ValueError, TimeoutError):  # The redirect will say what is wrong.
        return not state.options.anchor or state.options.allows(resolve(url), skip_media=True)
    return True
