"""The one pass over a page that gives its links, frames, base, refresh and robots tags.

frostwork streams, so its cost is linear unless tags nest very deep. It follows lxml's rules, and
the few pages on which a browser would find other links are mended and read again.
"""

import re
from functools import lru_cache
from itertools import accumulate, compress, count, pairwise
from typing import NamedTuple

import frostwork
from scrapy.http import HtmlResponse

_TEMPLATE_TAG = re.compile(
    r"<(/?)template(?=[\s/>])([^<>]*)>?"
    # These two are matched only to pass over what they hold.
    r"|<!--(?:-?>|.*?(?:--!?>|\Z))|<(script|textarea)(?=[\s/>]).*?(?:</\3|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_RAW_TEXT_TAG = re.compile(r"<(/?)(title|style)(?=[\s/>])", re.IGNORECASE)


class Scan(NamedTuple):
    """What a page says of where to go from it. URLs are as it wrote them, but for the first two."""

    base_url: str
    refresh: frostwork.MetaRefresh | None
    hrefs: list[str]
    texts: list[str]
    """One for each href."""
    frames: list[str]
    robots_tags: list[str]
    """The `content` of each that is for all crawlers or for this one."""


@lru_cache(maxsize=8)
def _selectors(agent: str) -> frostwork.Page:
    """Each one adds about a twentieth to the pass."""
    own = re.sub(r"[^\w.-]", "", agent) or "robots"
    return (
        frostwork.Page()
        .field_all("hrefs", "a::attr(href)")
        .field_all("stream", "a::attr(href), a[href] ::text")
        .field_all("frames", ":is(frame, iframe)::attr(src)")
        .field_all("tags", f'meta:is([name~="robots" i], [name~="{own}" i])::attr(content)')
        .field_all("in_svg", "svg ::text")
        .field("in_template", "template :is(a, area)::attr(href), template iframe::attr(src)")
        .many("areas", "area[href]", {"href": "./@href", "text": "./@alt"})
    )


def scan(response: HtmlResponse, agent: str) -> Scan:
    html: bytes | str = response.body
    selectors, url = _selectors(agent), response.url
    encoding: str | None = response.encoding
    found, navigation = selectors.extract_with_navigation(html, url, encoding)
    is_swallowed = "</svg" in "".join(found.get_all("in_svg")).lower()
    if is_swallowed or found.get("in_template") is not None:
        html, encoding = _without_templates(response.text), None
        # In SVG these two hold markup, and end with their parent if they are never closed.
        html = _RAW_TEXT_TAG.sub(r"<\1svg-\2", html) if is_swallowed else html
        found = selectors.extract(html)
    hrefs = found.get_all("hrefs")
    texts, is_sure = texts_in(found.get_all("stream"), hrefs)
    if not is_sure and not is_deeply_nested(html, encoding):
        anchors = [("a[href]", [("text", ".//text()")])]
        texts = [
            "".join(text)
            for (text,) in frostwork.extract_grouped(html, [], anchors, encoding)[1][0]
        ]
    for area in found.value("areas"):
        hrefs.append(area["href"])
        texts.append(area["text"] or "")
    frames, tags = found.get_all("frames"), found.get_all("tags")
    return Scan(navigation.base_url or url, navigation.meta_refresh, hrefs, texts, frames, tags)


def is_deeply_nested(html: bytes | str, encoding: str | None) -> bool:
    """Anchors that are never closed each hold the text of all that follow, without bound."""
    return bool(frostwork.extract(html, ["a[href] a[href] a[href]::attr(href)"], encoding)[0])


def texts_in(stream: list[str], hrefs: list[str]) -> tuple[list[str], bool]:
    """Each link's text, out of a stream in which its pieces follow its href. As in a browser, a
    link's text ends where the next link begins.

    The texts are not sure if some piece could be taken for an href.
    """
    starts = list(compress(count(1), map(set(hrefs).__contains__, stream)))
    if not (is_sure := len(starts) == len(hrefs)):
        starts, from_the_end = _earliest(stream, hrefs), _earliest(stream[::-1], hrefs[::-1])
        is_sure = starts == [len(stream) + 1 - start for start in reversed(from_the_end)]
    starts.append(len(stream) + 1)
    texts = [
        stream[start] if end - start == 2 else "".join(stream[start : end - 1])
        for start, end in pairwise(starts)
    ]
    return texts, is_sure


def _earliest(stream: list[str], hrefs: list[str]) -> list[int]:
    """Where each href's text starts, if each is at the first place where it could be."""
    return list(accumulate(hrefs, lambda at, href: stream.index(href, at) + 1, initial=0))[1:]


def _without_templates(html: str) -> str:
    """What a template holds is not on the page, unless it is a shadow root."""
    opened: list[tuple[int, bool]] = []
    cuts: list[tuple[int, int]] = []
    for tag in _TEMPLATE_TAG.finditer(html):
        if tag[1] == "":
            opened.append((tag.start(), "shadowrootmode" in tag[2].lower()))
        elif tag[1] and opened:
            start, is_shown = opened.pop()
            while cuts and cuts[-1][0] > start and not is_shown:
                cuts.pop()
            cuts += [] if is_shown else [(start, tag.end())]
    stop = next((start for start, is_shown in opened if not is_shown), len(html))
    cuts = [cut for cut in cuts if cut[0] < stop]
    edges = [0, *(edge for cut in cuts for edge in cut), stop]
    return "".join(html[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
