"""The fields that the formats `text` and `markdown` add to a page record."""

import codecs
import re
from collections.abc import Collection

from scrapy.http import HtmlResponse, Response, TextResponse

from longline_crawler.content.selection import NEVER_CONTENT, main_content
from longline_crawler.content.text import single_spaced, text_of, verbatim
from longline_crawler.content.tree import Element, parse
from longline_crawler.failures import as_exception, describe
from longline_crawler.internals import media_type_in
from longline_crawler.links.resolver import with_encoded_query
from longline_crawler.spiders.text_bodies import is_text
from longline_shared.urls import MAX_URL_LENGTH, resolve

_METADATA = ("title", "description", "language", "canonical")
_LONGEST_VALUE = 2_000
_LITTLE, _SMALL_PART = 200, 0.1
"""Main content of fewer characters, and of a smaller part of the page, is taken for a miss."""
_PROSE_TYPES = ("", "text/plain", "text/markdown", "text/x-markdown")

Fields = dict[str, str | None]


def content_fields(response: Response, formats: Collection[str]) -> tuple[Fields, str | None]:
    """The texts that `formats` names, which are None if there are none, and the metadata.

    The second value says why the content could not be read, if it could not.
    """
    wanted, problem = [name for name in ("text", "markdown") if name in formats], None
    fields: Fields = dict.fromkeys((*wanted, *_METADATA))
    try:
        if not response.body:
            fields |= dict.fromkeys(wanted, "")
        elif isinstance(response, TextResponse) and is_text(response):
            read = _of_html if isinstance(response, HtmlResponse) else _of_other_text
            fields |= read(response, wanted)
    except BaseException as error:  # A Rust panic is no Exception.
        problem = describe(as_exception(error))
    stated = (response.headers.get(b"Content-Language") or b"").decode(errors="replace")
    fields["language"] = fields["language"] or _tidy(stated.partition(",")[0])
    return fields, problem


def _of_other_text(response: TextResponse, wanted: list[str]) -> Fields:
    """In Markdown, data such as JSON or XML is one code block."""
    fields: Fields = dict.fromkeys(wanted, text := response.text)
    kind, _ = media_type_in(b", ".join(response.headers.getlist(b"Content-Type")))
    if "markdown" in wanted and kind not in _PROSE_TYPES:
        fence = "```"
        while fence in text:
            fence *= 2
        fields["markdown"] = f"{fence}{re.split('[/+]', kind)[-1]}\n{text.rstrip()}\n{fence}"
    return fields


def _of_html(response: TextResponse, wanted: list[str]) -> Fields:
    is_utf8 = response.encoding == "utf-8"
    html = response.body.removeprefix(codecs.BOM_UTF8) if is_utf8 else response.text.encode()
    document = parse(html, NEVER_CONTENT)
    declared = _declared_in(document.declarations)
    urls = _AbsoluteUrls(response, declared.get("base", ""))
    canonical = declared.get("canonical")
    fields = {
        "title": _tidy(declared.get("title") or declared.get("meta og:title")),
        "description": _tidy(
            declared.get("meta description") or declared.get("meta og:description")
        ),
        "language": _tidy(declared.get("lang") or declared.get("meta content-language")),
        "canonical": urls.of_page(canonical) if canonical else None,
    }
    main = main_content(document, is_article=declared.get("meta og:type", "").lower() == "article")
    del document
    if main.size < _LITTLE:
        whole = parse(html).root
        if not whole.size:
            return fields
        main = whole if main.size < _SMALL_PART * whole.size else main
    if "text" in wanted:
        fields["text"] = text_of(main)
    if "markdown" in wanted:
        from longline_crawler.content.markdown import markdown_of

        fields["markdown"] = markdown_of(main, urls.of_link)
    return fields


def _declared_in(elements: list[Element]) -> dict[str, str]:
    """The first value of each kind."""
    found: dict[str, str] = {}
    for element in elements:
        tag, get = element.tag, element.attributes.get
        if tag == "meta":
            name = get("name") or get("property") or get("http-equiv", "")
            key, value = f"meta {name.lower()}", get("content")
        elif tag == "html":
            key, value = "lang", get("lang") or get("xml:lang")
        elif tag == "title":
            key, value = tag, verbatim(element)
        elif tag == "link" and "canonical" in get("rel", "").lower().split():
            key, value = "canonical", get("href")
        else:
            key, value = tag, get("href")
        if value and not value.isspace():
            found.setdefault(key, value)
    return found


def _tidy(value: str | None) -> str | None:
    return single_spaced(value or "").strip()[:_LONGEST_VALUE] or None


class _AbsoluteUrls:
    """Resolves a page's references as a browser does."""

    def __init__(self, response: TextResponse, base: str) -> None:
        self._base, self._encoding = response.url, response.encoding
        self._base = (base and self.of_page(base)) or response.url
        self._room = 1_000_000 + 2 * len(response.body)
        """A long base before each of many short links could make gigabytes."""

    def of_page(self, reference: str) -> str | None:
        """An HTTP(S) URL, without its fragment."""
        reference = with_encoded_query(reference.partition("#")[0], self._encoding)
        try:
            url = str(resolve(reference, self._base))
        except ValueError:
            return None
        return url if len(url) <= MAX_URL_LENGTH else None

    def of_link(self, reference: str) -> str | None:
        reference = reference.strip()
        if self._room < 0:
            return None
        if reference.startswith(("mailto:", "tel:", "ftp://")):
            return re.sub(r"\s", "%20", reference)
        if not (url := self.of_page(reference)):
            return None
        self._room -= len(url)
        fragment = reference.partition("#")[2]
        return url + "#" + re.sub(r"\s", "%20", fragment) if fragment else url
