"""Parts of Scrapy's own downloader, and of its middlewares, that Longline uses too."""

import re
import time
from typing import Any

from scrapy import Request
from scrapy.core.downloader import _DELAY_DEADLINE_META_KEY, _start_delay_countdown
from scrapy.core.downloader.handlers import DownloadHandlers
from scrapy.downloadermiddlewares import cookies
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Headers, HtmlResponse, Response, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.utils._download_handlers import make_response
from scrapy.utils.request import _to_verbose_cookies
from tldextract import TLDExtract
from w3lib.encoding import http_content_type_encoding

from longline_crawler.short_keys import cached_if_short

_LIST_ITEM = re.compile(r'(?:"[^"]*"?|[^,"])+')
_MEDIA_TYPE = re.compile(r"\s*(?!\*/\*)([\w.+*-]+/[\w.+*-]+)")
_NO_TYPE = ("", "unknown/unknown", "application/unknown")
_HTML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:!--|(?:!doctype html|html|head|script|iframe|h1|div|font|table|a"
    rb"|style|title|b|body|br|p)[\s/>])",
    re.IGNORECASE,
)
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


@cached_if_short
def _titled(name: str | bytes) -> bytes:
    return (name.encode() if isinstance(name, str) else name).title()


def media_type_in(content_type: bytes) -> tuple[str, str | None]:
    """The type, or nothing if it is of no use, and the encoding. Of a list of types the last
    counts, with the last charset that was given for it."""
    kind, encoding = "", None
    for item in _LIST_ITEM.findall(content_type.decode("latin-1").lower()):
        if named := _MEDIA_TYPE.match(item):
            kind, encoding = named[1], encoding if kind in ("", named[1]) else None
        encoding = http_content_type_encoding(item) or encoding
    return "" if kind in _NO_TYPE else kind, encoding


@cached_if_short
def _declared(content_type: bytes) -> tuple[type[Response] | None, str | None]:
    """The class and encoding that a Content-Type names, if it does."""
    kind, encoding = media_type_in(content_type)
    return responsetypes.from_content_type(kind) if kind else None, encoding


def _sniffed(url: str, headers: Headers, body: bytes) -> type[Response]:
    """A body of no type is HTML if it starts as HTML does, or has the name of an HTML file."""
    if _HTML_START.match(body):
        return HtmlResponse
    if (named := responsetypes.from_args(headers=headers, url=url)) is not Response:
        return named
    guessed = responsetypes.from_body(body)
    return TextResponse if guessed is HtmlResponse else guessed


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
    elif cls is None:
        cls = _sniffed(url, headers, body)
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
    if "delay" not in (meta := request.meta) and _DELAY_DEADLINE_META_KEY not in meta:
        return 0.0
    _start_delay_countdown(request)
    _, deadline = meta.pop(_DELAY_DEADLINE_META_KEY, (0, 0))
    return max(0.0, float(deadline) - time.time())


def own_cookie_lines(middleware: cookies.CookiesMiddleware, request: Request) -> list[bytes]:
    """`request.cookies` as the Set-Cookie lines that Scrapy makes of them."""
    given, is_secure = _to_verbose_cookies(request.cookies), request.url.startswith("https:")
    lines = (
        middleware._format_cookie({**one, "secure": one.get("secure", is_secure)}, request)
        for one in given
    )
    return [line.encode() for line in lines if line]


def log_cookies(middleware: cookies.CookiesMiddleware, message: Request | Response) -> None:
    """For COOKIES_DEBUG."""
    if isinstance(message, Request):
        middleware._debug_cookie(message)
    else:
        middleware._debug_set_cookie(message)


def use_bundled_suffix_list() -> None:
    """Scrapy's cookie middleware would download the public suffix list, blocking as it does."""
    cookies._split_domain = TLDExtract(
        suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True
    )
