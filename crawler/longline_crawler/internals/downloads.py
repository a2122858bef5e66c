"""Parts of Scrapy's own downloader, and of its middlewares, that Longline uses too."""

import re
import time
from functools import lru_cache
from typing import Any

from scrapy import Request
from scrapy.core.downloader import _DELAY_DEADLINE_META_KEY, _start_delay_countdown
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares import cookies
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, Response, TextResponse
from scrapy.http.cookies import CookieJar
from scrapy.responsetypes import responsetypes
from scrapy.utils._download_handlers import make_response
from tldextract import TLDExtract
from w3lib.encoding import http_content_type_encoding

_MEDIA_TYPE = re.compile(r"(?:^|,)\s*([\w.+*-]+/[\w.+*-]+)")
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")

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
        headers = cls.__new__(cls)
        headers.encoding = "utf-8"
        dict.update(headers, fields)
        return headers

    def __contains__(self, key: str | bytes) -> bool:  # type: ignore[override]
        return dict.__contains__(self, _titled(key))

    def getlist(self, key: str | bytes, def_val: Any = None) -> list[bytes]:
        found: list[bytes] | None = dict.get(self, _titled(key))
        if found is None:
            return [] if def_val is None else self._normvalue(def_val)
        return found

    def _normkey(self, key: str | bytes) -> bytes:
        return _titled(key)


@lru_cache(maxsize=1024)
def _titled(name: str | bytes) -> bytes:
    return (name.encode() if isinstance(name, str) else name).title()


@lru_cache(maxsize=256)
def _declared(content_type: bytes) -> tuple[type[Response], str | None]:
    """The class and encoding that a Content-Type names. Of a list of types, the last counts."""
    text = content_type.decode("latin-1")
    kinds = [kind for kind in _MEDIA_TYPE.findall(text) if kind != "*/*"] or [""]
    return responsetypes.from_content_type(kinds[-1]), http_content_type_encoding(text)


def build_response(
    url: str, status: int, headers: Headers, body: bytes, stop_download: Any = None, **fields: Any
) -> Response:
    """Scrapy's `make_response`, but an ordinary response takes `headers` without a copy."""
    if stop_download or fields.get("body_file"):
        return make_response(url, status, headers, body, stop_download=stop_download, **fields)
    fields.pop("body_file", None)
    cls, encoding = _declared(b", ".join(headers.getlist(b"Content-Type")))
    if b"Content-Encoding" in headers and body.startswith(b"\x1f\x8b"):
        cls = Response
    elif cls is Response:
        cls = responsetypes.from_args(headers=headers, url=url, body=body)
    response = cls(url, status, None, body, **fields)
    response.headers = headers
    if encoding and isinstance(response, TextResponse) and not body.startswith(_BYTE_ORDER_MARKS):
        response._encoding = encoding  # What Scrapy would work out, each time that it is asked.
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
