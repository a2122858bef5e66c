"""Meta refresh. For the built-in spiders it is read in the same pass as the page's links."""

import contextlib
import re
from typing import Any

import structlog
from scrapy import Request
from scrapy.downloadermiddlewares.redirect import MetaRefreshMiddleware
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.settings import BaseSettings

from longline_crawler.byte_budget import MODEST
from longline_crawler.failures import as_exception, describe
from longline_crawler.links.scan import Scan
from longline_crawler.links.slices import scan_large
from longline_crawler.worker.lease_state import LeaseState, current_lease
from longline_shared.urls import resolve

log = structlog.get_logger(__name__)

_REFRESH_HINT = re.compile(rb"""-[eE][qQ][uU][iI][vV]\s*=[\s"']*[rR&]""")

_latest: list[tuple[HtmlResponse, Scan]] = []
"""A callback usually follows its download at once, so one is enough."""


def _scan(response: HtmlResponse, state: LeaseState) -> Scan:
    return scan_large(response, state.context.agent, state.context.settings.max_links_per_page)


def scan_of(response: HtmlResponse, state: LeaseState) -> Scan:
    """For the callback, which is the last to need it."""
    scanned, result = _latest.pop() if _latest else (None, None)
    return result if result and scanned is response else _scan(response, state)


class TolerantRefreshMiddleware(MetaRefreshMiddleware):
    """Scrapy's, but a page whose refresh cannot be read goes to its spider as it is."""

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        if not isinstance(response, HtmlResponse):
            return response
        try:
            if self.may_refresh(request, response):
                return super().process_response(request, response)
        except IgnoreRequest:
            raise
        except BaseException as error:
            log.warning("refresh_unreadable", url=response.url, why=describe(as_exception(error)))
        return response

    def may_refresh(self, request: Request, response: HtmlResponse) -> bool:
        """A search of the bytes is several times as quick as a pass over the markup."""
        return response.encoding.startswith("utf-16") or bool(_REFRESH_HINT.search(response.body))


class ScanningRefreshMiddleware(TolerantRefreshMiddleware):
    """For the built-in spiders. It scans a page whose links will be wanted, to save a pass."""

    def __init__(self, settings: BaseSettings) -> None:
        super().__init__(settings)
        has_own_tags = settings.getlist("METAREFRESH_IGNORE_TAGS") != ["noscript"]
        self._reads_as_with_scripts = settings.getbool("METAREFRESH_SCRIPTING") and not has_own_tags

    def may_refresh(self, request: Request, response: HtmlResponse) -> bool:
        state = current_lease.get()
        is_wanted = state and request is state.request and state.has_links
        if not (state and is_wanted and len(response.body) <= MODEST):
            return super().may_refresh(request, response)
        _latest[:] = [(response, found := _scan(response, state))]
        response.base_url, response.meta_refresh = found.base_url, found.refresh
        return bool(found.refresh) or not self._reads_as_with_scripts

    def process_response(self, request: Request, response: Response, spider: Any = None) -> Any:
        result = super().process_response(request, response)
        if result is not response and (state := current_lease.get()):
            # As when a page starts a download: the page is then all that there is.
            return result if _may_go(state, result.url) else response
        return result


def _may_go(state: LeaseState, url: str) -> bool:
    with contextlib.suppress(ValueError, TimeoutError):  # The redirect will say what is wrong.
        return not state.options.anchor or state.options.allows(resolve(url), skip_media=True)
    return True
