"""Scanning a page in slices. A pass keeps something of each tag and attribute, of which there may
be millions, and each tag takes longer if they nest thousands deep."""

import re
from collections.abc import Iterator

from scrapy.http import HtmlResponse

from longline_crawler.links.nesting import has_many_tags, may_be_too_deep
from longline_crawler.links.scan import Scan, scan

_MOST_BYTES, _MOST_TAGS, _STEP = 8_000_000, 300_000, 250_000
_MOST_DEEP_TAGS, _DEEP_STEP = 1_000, 2_000
_OUTSIDE_LINK = re.compile(rb"<a\s|</a>()|</script>()", re.IGNORECASE)


def _slices(html: bytes, most_tags: int, step: int) -> Iterator[bytes]:
    """Each ends beside a link's tag, after a script, or else before any tag, if one is near."""
    start = end = tags = 0
    while end < len(html):
        tags += html.count(b"<", end, end + step)
        end += step
        if tags > most_tags or end - start > _MOST_BYTES:
            if cut := _OUTSIDE_LINK.search(html, end, end + step):
                end = cut.end() if cut.lastindex else cut.start()
            else:
                end = max(end, html.find(b"<", end, end + _STEP))
            yield html[start:end]
            start, tags = end, 0
    yield html[start:]


def _pieces(html: bytes) -> Iterator[bytes]:
    for piece in _slices(html, _MOST_TAGS, _STEP):
        is_deep = may_be_too_deep(piece)
        yield from _slices(piece, _MOST_DEEP_TAGS, _DEEP_STEP) if is_deep else [piece]


def scan_large(response: HtmlResponse, agent: str, most_links: int) -> Scan:
    """A scan that is safe for any page. It may stop once it has more than `most_links`."""
    html = response.body
    if len(html) <= _MOST_BYTES and not has_many_tags(html):
        return scan(response, agent)
    if (encoding := response.encoding).startswith(("utf-16", "iso2022")):  # No byte stands alone.
        html, encoding = response.text.encode(), "utf-8"
    whole: Scan | None = None
    for piece in _pieces(html):
        found = scan(HtmlResponse(response.url, body=piece, encoding=encoding), agent)
        if whole is None:
            whole = found
        else:
            for gathered, more in zip(whole[2:], found[2:], strict=True):
                gathered += more
        if max(map(len, whole[2:])) > most_links:
            break
    assert whole
    return whole
