"""The page record."""

import base64
import codecs
from http import HTTPStatus
from typing import Any

import orjson
from pydantic_core import PydanticSerializationError, to_json
from scrapy.http import Headers, Response, TextResponse

from longline_crawler.short_keys import cached_if_short
from longline_crawler.spiders.text_bodies import is_text
from longline_shared.protocol.commands import Options
from longline_shared.protocol.masking import MASK, SECRET_NAME, is_standard_header
from longline_shared.protocol.records import timestamp

_is_secret = cached_if_short(SECRET_NAME.search)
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
    given = _given_secrets(own) if own else ()
    for name, found in plain.items():
        if name in given or _is_secret(name):
            plain[name] = [MASK] * len(found)
    return plain


def masked_head(head: bytes, options: Options) -> bytes:
    """A response's head as it came, but for the values that `response_headers` masks."""
    if not _has_login(options):
        return head
    given, is_secret = _given_secrets(options.headers or {}), False
    status_line, *lines = head.splitlines(keepends=True)
    kept = [status_line]
    for line in lines:
        if line[0] in b" \t":  # It continues the last header.
            kept += [] if is_secret else [line]
            continue
        name, colon, value = line.partition(b":")
        if colon:
            title = _title(name.rstrip())
            if is_secret := bool(title in given or _is_secret(title)):
                line = b"%b: %b%b" % (name, MASK.encode(), value[len(value.rstrip(b"\r\n")) :])
        kept.append(line)
    return b"".join(kept)


def _given_secrets(own: dict[str, str]) -> set[str]:
    return {name.title() for name in own if not is_standard_header(name.title())}


def _has_login(options: Options) -> bool:
    own = options.headers
    return bool(options.cookie or options.body or (own and _given_secrets(own)))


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
    text = _as_text(response)
    redirects = meta.get("redirect_urls", [])
    phrase = meta.get("status_msg") or _PHRASES.get(response.status, "")
    page = PageItem(
        url=url,
        response_url=url,
        requested_url=redirects[0] if redirects else url,
        redirects=redirects,
        status_code=response.status,
        status_msg=phrase,
        response_headers=_masked(response.headers, options.headers)
        if _has_login(options)
        else _plain(response.headers),
        request_headers=_masked(response.request.headers, options.headers),
        encoding=text.encoding if text else "utf-8",
        body_size=len(response.body),
        truncated=False,
        timestamp=timestamp(),
        links=links,
    )
    if "body" in options.formats:
        _set_body(page, response, None if as_base64 else text, is_private)
    return page


def add_body(page: PageItem, response: Response, *, as_base64: bool, is_private: bool) -> None:
    _set_body(page, response, None if as_base64 else _as_text(response), is_private)


def _as_text(response: Response) -> TextResponse | None:
    return response if isinstance(response, TextResponse) and is_text(response) else None


def _set_body(
    page: PageItem, response: Response, text: TextResponse | None, is_private: bool
) -> None:
    if text:
        page["body_encoding"], page["body"] = "text", _text_of(text, is_private=is_private)
    else:
        page["body_encoding"], page["body"] = "base64", base64.b64encode(response.body).decode()
