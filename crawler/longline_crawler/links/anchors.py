"""A page's `a` and `area` elements as lxml's tree has them, read without building that tree."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import frostwork
from scrapy.http import TextResponse
from scrapy.utils.misc import rel_has_nofollow

from longline_crawler.links.nesting import has_many_tags, may_be_too_deep
from longline_crawler.links.scan import is_deeply_nested, texts_in

_ANCHOR = ":is(a, area)[href]"
_HREFS = ":is(a, area)::attr(href)"
_ATTRIBUTES = [("href", "./@href"), ("rel", "./@rel")]
_SELECTORS = (
    frostwork.Page()
    .field_all("hrefs", _HREFS)
    .field_all("stream", f"{_HREFS}, a[href] ::text")
    .field("nested", f"a[href] {_ANCHOR}::attr(href)")
    .many("marked", f'{_ANCHOR}[rel*="nofollow" i]', dict(_ATTRIBUTES))
)
_MOST_TEXT = 16_000_000
_END = re.compile(rb"</[hH][tT][mM][lL]")
_START_TAG = re.compile(rb"<(?:a|area)[\s/]", re.IGNORECASE)


class Anchors(NamedTuple):
    """Three columns, with a row for each link in the order of the page."""

    hrefs: list[str]
    texts: list[str]
    nofollows: list[bool]


def anchors_in_page(response: TextResponse) -> Anchors | None:
    """One pass serves most pages. A second tells apart what the first cannot.

    None if links may follow `</html>`: only the tree can say which of those lxml keeps. None too
    if the page may nest so deep that the tree is the quicker.
    """
    encoding = "utf-8"
    html = response.body if response.encoding == encoding else response.text.encode()
    if has_many_tags(html) and may_be_too_deep(html):
        return None
    found = _SELECTORS.extract(html, encoding)
    hrefs = found.get_all("hrefs")
    is_cut = (end := _END.search(html)) and _START_TAG.search(html, end.end())
    if is_cut and not _may_have_too_much_text(html, encoding, len(hrefs)):
        return None
    texts, is_sure = texts_in(found.get_all("stream"), hrefs)
    marked = [row["href"] for row in found.value("marked") if rel_has_nofollow(row["rel"])]
    nofollows = list(map(set(marked).__contains__, hrefs))
    is_text_wrong = not is_sure or found.get("nested") is not None
    reads_text = is_text_wrong and not _may_have_too_much_text(html, encoding, len(hrefs))
    if reads_text or sum(nofollows) != len(marked):
        fields = [*_ATTRIBUTES, ("text", ".//text()")] if reads_text else _ATTRIBUTES
        rows = frostwork.extract_grouped(html, [], [(_ANCHOR, fields)], encoding)[1][0]
        nofollows = [rel_has_nofollow("".join(row[1])) for row in rows]
        texts = ["".join(row[2]) for row in rows] if reads_text else texts
    return Anchors(hrefs, texts, nofollows)


def _may_have_too_much_text(html: bytes, encoding: str, anchors: int) -> bool:
    """Where even the worst case is small, nested anchors keep the texts that Scrapy gives them."""
    return len(html) * anchors > _MOST_TEXT and is_deeply_nested(html, encoding)


def anchors_in_tree(elements: Iterable[tuple[Any, str]]) -> Anchors:
    """The same of lxml's elements, each of which comes with its href."""
    anchors = Anchors([], [], [])
    for element, href in elements:
        anchors.hrefs.append(href)
        anchors.texts.append("".join(element.itertext()) if len(element) else element.text or "")
        anchors.nofollows.append(rel_has_nofollow(element.get("rel")))
    return anchors
