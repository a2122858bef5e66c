"""The page record."""

import base64
import codecs
import re
from http import HTTPStatus
from typing import Any

import orjson
from pydantic_core import PydanticSerializationError, to_json
from scrapy.http import Headers, Response, TextResponse

from longline_crawler.short_keys import cached_if_short
from longline_crawler.spiders.text_bodies import is_text
from longline_shared.protocol.commands import Options
from longline_shared.protocol.records import timestamp

MASK = "***"

_SECRET_HEADER = re.compile(r"auth|cookie|token|key|secret|session|password|signature", re.I)
_is_secret = cached_if_short(_SECRET_HEADER.search)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class PageItem(dict[str, Any]):
    """The item that the built-in spiders yield. Its record has its request's own id."""


class Utf8Text:
    """A body that nobody but the encoder will see, and which therefore need not be decoded."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __str__(self) -> str:
        return self.data.decode("utf-8-sig", "replace")

    def as_json(self) -> orjson.Fragment | str:
        if self.data.isascii():
            return self.data.decode("ascii")  # A plain copy, and orjson is the quicker at escaping.
        try:
            return orjson.Fragment(to_json(self.data.removeprefix(codecs.BOM_UTF8)))
        except PydanticSerializationError:
            return str(self)


def _text_of(response: TextResponse, *, is_private: bool) -> str | Utf8Text:
    is_utf8 = is_private and response.encoding == "utf-8"
    return Utf8Text(response.body) if is_utf8 else response.text


@cached_if_short
def _title(name: bytes) -> str:
    return name.decode(errors="replace").title()


def _plain(headers: Headers) -> dict[str, list[str]]:
    return {
        _title(name): [found[0].decode("utf-8", "replace")]
        if len(found) == 1  # As nearly all are, which saves a loop for each.
        else [value.decode("utf-8", "replace") for value in found]
        for name, found in dict.items(headers)
    }


def _masked(headers: Headers, own: dict[str, str] | None) -> dict[str, list[str]]:
    """Besides the usual secrets, any header of the command's may be one unless it is a standard."""
    plain = _plain(headers)
    given = {name.title() for name in own if not _is_standard(name.title())} if own else ()
    for name, found in plain.items():
        if name in given or _is_secret(name):
            plain[name] = [MASK] * len(found)
    return plain


def _has_secret(own: dict[str, str] | None) -> bool:
    return own is not None and not all(_is_standard(name.title()) for name in own)


def _is_standard(name: str) -> bool:
    return name.startswith(("Accept", "Content-", "If-")) or name in (
        "User-Agent",
        "Referer",
        "Host",
    )


def page_of(
    response: Response,
    options: Options,
    links: list[dict[str, str]],
    *,
    as_base64: bool,
    is_private: bool,
) -> PageItem:
    """The keys that describe the fetch. The pipeline adds the crawl's.

    `is_private` says that no pipeline or signal handler of a user's will see the item.
    """
    assert response.request
    meta, url = response.meta, response.url.partition("#")[0]
    text = response if isinstance(response, TextResponse) and is_text(response) else None
    is_plain = text is not None and not as_base64
    has_login = bool(options.cookie or options.body) or _has_secret(options.headers)
    redirects = meta.get("redirect_urls", [])
    phrase = meta.get("status_msg") or _PHRASES.get(response.status, "")
    return PageItem(
        url=url,
        response_url=url,
        requested_url=redirects[0] if redirects else url,
        redirects=redirects,
        status_code=response.status,
        status_msg=phrase,
        response_headers=_masked(response.headers, options.headers)
        if has_login
        else _plain(response.headers),
        request_headers=_masked(response.request.headers, options.headers),
        encoding=text.encoding if text else "utf-8",
        body_encoding="text" if is_plain else "base64",
        body_size=len(response.body),
        truncated=False,
        timestamp=timestamp(),
        links=links,
        body=_text_of(text, is_private=is_private)
        if text and is_plain
        else base64.b64encode(response.body).decode(),
    )
