"""Parts of Scrapy's own downloader, and of its middlewares, that Longline uses too."""

import time
from functools import lru_cache
from typing import Any

from scrapy import Request
from scrapy.core.downloader import _DELAY_DEADLINE_META_KEY, _start_delay_countdown
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares import cookies
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response
from scrapy.http.cookies import CookieJar
from scrapy.responsetypes import responsetypes
from scrapy.utils._download_handlers import make_response
from tldextract import TLDExtract

# Scrapy's middlewares raise a bare IgnoreRequest, so only its text tells these apart.
_IGNORED = {
    "max redirections reached": "too_many_redirects",
    "DOWNLOAD_MAXSIZE": "too_large",
    "COMPRESSION_MAX_ENCODINGS": "bad_response",
    "Filtered offsite request": "out_of_scope",
}


def why_ignored(error: IgnoreRequest) -> str:
    return next((reason for text, reason in _IGNORED.items() if text in str(error)), "ignored")


class TitledHeaders(Headers):
    """Headers whose names are all in title case, so that a missing one takes no search."""

    @classmethod
    def of(cls, fields: dict[bytes, list[bytes]]) -> "TitledHeaders":
        """The names must be in that case already."""
        headers = cls()
        dict.update(headers, fields)
        return headers

    def _normkey(self, key: str | bytes) -> bytes:
        return _titled(key)


@lru_cache(maxsize=1024)
def _titled(name: str | bytes) -> bytes:
    return (name.encode() if isinstance(name, str) else name).title()


def build_response(*, headers: Headers, stop_download: Any = None, **fields: Any) -> Response:
    """Scrapy's `make_response`, but an ordinary response takes `headers` without a copy."""
    if stop_download or fields.get("body_file"):
        return make_response(headers=headers, stop_download=stop_download, **fields)
    fields.pop("body_file", None)
    cls = responsetypes.from_args(headers=headers, url=fields["url"], body=fields["body"])
    response = cls(**fields)
    response.headers = headers
    return response


def handler_for(handlers: DownloadHandlers, request: Request, scheme: str) -> Any:
    return handlers._get_handler(request.meta.get("download_handler") or scheme)


def pop_delay(request: Request) -> float:
    """The seconds that are left of the wait that the request's meta `delay` asked for."""
    _start_delay_countdown(request)
    _, deadline = request.meta.pop(_DELAY_DEADLINE_META_KEY, (0, 0))
    return max(0.0, float(deadline) - time.time())


def with_jar(middleware: Any, request: Request, jar: CookieJar, step: Any, *arguments: Any) -> None:
    """Run a step of Scrapy's cookie middleware on `jar`, in place of the request's own."""
    own, middleware.jars = middleware.jars, {request.meta.get("cookiejar"): jar}
    try:
        step(*arguments)
    finally:
        middleware.jars = own


def use_bundled_suffix_list() -> None:
    """Scrapy's cookie middleware would download the public suffix list, blocking as it does."""
    cookies._split_domain = TLDExtract(
        suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
    )
