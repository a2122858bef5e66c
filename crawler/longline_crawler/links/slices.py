"""Scanning a page of millions of tags in slices, since a pass keeps something of each tag."""

import re
from collections.abc import Iterator

from scrapy.http import HtmlResponse

from longline_crawler.links.scan import Scan, scan

_MOST_TAGS, _STEP = 300_000, 250_000
_OUTSIDE_LINK = re.compile(r"<a\s|</a>()|</script>()", re.IGNORECASE)


def _slices(html: str) -> Iterator[str]:
    """Each ends beside a link's tag, or after a script, if one is near."""
    start = end = tags = 0
    while end < len(html):
        tags += html.count("<", end, end + _STEP)
        end += _STEP
        if tags > _MOST_TAGS:
            if cut := _OUTSIDE_LINK.search(html, end, end + _STEP):
                end = cut.end() if cut.lastindex else cut.start()
            yield html[start:end]
            start, tags = end, 0
    yield html[start:]


def scan_large(response: HtmlResponse, agent: str, most_links: int) -> Scan:
    """It may stop once it has more than `most_links`."""
    if response.body.count(b"<") <= _MOST_TAGS:
        return scan(response, agent)
    whole: Scan | None = None
    for piece in _slices(response.text):
        found = scan(HtmlResponse(response.url, body=piece, encoding="utf-8"), agent)
        if whole is None:
            whole = found
        else:
            for gathered, more in zip(whole[2:], found[2:], strict=True):
                gathered += more
        if max(map(len, whole[2:])) > most_links:
            break
    assert whole
    return whole
