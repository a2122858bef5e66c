"""A light tree of what a page shows, built from the events of lxml's HTML parser.

A parser's own tree is not safe for every page: lxml's ends at a depth of 2,048 and takes the square
of a tag's attributes, and lexbor's can grow with the square of the page.
"""

# ruff: noqa: SIM905

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from lxml import etree

from longline_crawler.content import notation

MOST_ELEMENTS = 300_000
HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
BLOCKS = HEADINGS | frozenset(
    "address article aside blockquote body caption center dd details dialog div dl dt fieldset "
    "figcaption figure footer form header hgroup hr html legend li main menu nav ol p pre section "
    "summary table tbody td tfoot th thead tr ul".split()
)
HAS_CODE, HAS_TITLE, HAS_HEADING, HAS_MAIN, HAS_TABLE = 1, 2, 4, 8, 16
MARKS = dict.fromkeys(HEADINGS, HAS_HEADING) | {
    "h1": HAS_HEADING | HAS_TITLE,
    "pre": HAS_CODE,
    "main": HAS_MAIN,
    "table": HAS_TABLE,
}

_DECLARING = frozenset({"base", "html", "link", "meta", "title"})
_UNSEEN = frozenset(
    "script style template title iframe noembed noframes meta link base annotation".split()
)
_LONGEST_FORMULA = 200
_DEEPEST, _PIECE, _LONGEST_TOKEN = 200, 8_192, 1_000_000
_MOST_NAMES = 50_000
"""lxml keeps each name of a tag or an attribute for as long as the thread that read it lives."""
_SHORT = 40
"""So many characters of each block count for nothing, which tells prose from labels."""
_NO_ATTRIBUTES: dict[str, str] = {}


class TooManyElements(Exception):
    """The page's tree would take too much memory."""


class Element:
    """An element, with totals over all that it holds."""

    __slots__ = ("attributes", "children", "linked", "loose", "marks", "prose", "size", "tag")

    def __init__(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.tag, self.attributes = tag, attributes
        self.children: list[Element | str] = []
        self.size = self.linked = self.loose = self.prose = 0
        """Characters: all, those in links, those not yet in any block, and those of prose."""
        self.marks = 0
        """The `HAS_` bits."""


class Document(NamedTuple):
    """A parsed page."""

    root: Element
    declarations: list[Element]
    """The `html`, `title`, `meta`, `link` and `base` elements."""
    mains: list[Element]
    """Those that say that they hold the main content."""


def parse(html: bytes, without: frozenset[str] = frozenset()) -> Document:
    """`html` is UTF-8, and `without` names elements to pass over. Raises TooManyElements."""
    if etree.memory_debugger.dict_size() < _MOST_NAMES:
        return _parse_here(html, without)
    with ThreadPoolExecutor(1, "parser") as thread:
        return thread.submit(_parse_here, html, without).result()


def _parse_here(html: bytes, without: frozenset[str]) -> Document:
    builder, position = _TreeBuilder(_UNSEEN | without), 0
    try:
        while 0 <= position < len(html):
            position = _feed(builder, html, position)
        return builder.document
    finally:
        vars(builder).clear()  # A parser is in a cycle, and would keep the tree until collected.


def _feed(builder: "_TreeBuilder", html: bytes, position: int) -> int:
    """Returns where a new parser must go on. Each end tag costs a parser as much as the page is
    deep, and it gathers all the attributes of a tag, however many."""
    parser, heard_at = etree.HTMLParser(target=builder, encoding="utf-8", huge_tree=True), position
    while 0 <= position < len(html):
        builder.has_heard, pieces, end = False, len(builder.pieces), position + _PIECE
        if is_deep := builder.unseen + builder.too_deep > _DEEPEST:
            end = next_tag if (next_tag := html.find(b"<", position, end)) >= 0 else end
        parser.feed(html[position:end])
        position = end
        if builder.has_heard or len(builder.pieces) != pieces:
            heard_at = position
        if is_deep or position - heard_at > _LONGEST_TOKEN:
            position = html.find(b"<", position)
            break
    with suppress(etree.XMLSyntaxError):  # It has found no element.
        parser.close()
    return position


def _start_of(child: Element | str, depth: int = 3) -> str:
    """Enough of its text to tell what it is, at a bounded cost."""
    if isinstance(child, str):
        return child[:_LONGEST_FORMULA].strip()
    return "".join([_start_of(c, depth - 1) for c in child.children[:8]]) if depth else "…"


def _spell_out(element: Element, parent: Element) -> None:
    earlier = parent.children[-2] if len(parent.children) > 1 else ""
    before = earlier[-1:] if isinstance(earlier, str) else _start_of(earlier)
    groups: list[list[Element | str]] = [
        [child] for child in element.children if isinstance(child, Element)
    ]
    if element.tag in ("sup", "sub", "msqrt") or not groups:
        groups = [element.children]
    texts = ["".join(map(_start_of, group[:8])) for group in groups]
    signs = notation.signs_around(element.tag, before, texts)
    pairs = zip(groups, signs, strict=True)
    element.children = [c for group, (left, right) in pairs for c in (left, *group, right) if c]


class _TreeBuilder:
    """The parser's target."""

    def __init__(self, skipped: frozenset[str]) -> None:
        self.document = Document(Element("div", _NO_ATTRIBUTES), [], [])
        self._current = self._skipping = self.document.root
        self._skipped, self._special = skipped, skipped | _DECLARING
        self._open: list[Element] = []
        self._elements = self.unseen = self.too_deep = 0
        self.has_heard = False
        self.pieces: list[str] = []
        self.data = self.pieces.append

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.has_heard = True
        if self.pieces:
            self._take_text()
        if self.unseen:
            self.unseen += 1
            return
        self._elements += 1
        if self._elements > MOST_ELEMENTS:
            raise TooManyElements(f"it has more than {MOST_ELEMENTS:,} elements")
        # lxml's own empty mapping is slow to ask.
        element = Element(tag, attributes if type(attributes) is dict else _NO_ATTRIBUTES)
        if tag in self._special:
            if tag in _DECLARING:
                self.document.declarations.append(element)
            if tag in self._skipped and "shadowrootmode" not in element.attributes:
                self.unseen, self._skipping = 1, element
                return
        self._current.children.append(element)
        if len(self._open) < _DEEPEST:
            self._open.append(self._current)
            self._current = element
        else:
            self.too_deep += 1  # It stays empty, and what it holds follows it.

    def _take_text(self) -> None:
        """As one string, so that nothing depends on where the parser's pieces end."""
        text = "".join(self.pieces)
        self.pieces.clear()
        if not self.unseen:
            current = self._current
            current.children.append(text)
            if size := len(text.strip()):
                current.size += size
                current.loose += size
        elif self._skipping.tag == "title":
            self._skipping.children.append(text)

    def end(self, tag: str) -> None:
        if self.pieces:
            self._take_text()
        if self.unseen:
            self.unseen -= 1
        elif self.too_deep:
            self.too_deep -= 1
        elif self._open:
            element = self._current
            self._current = parent = self._open.pop()
            if not element.size:
                return
            if tag in BLOCKS:
                if element.loose > _SHORT:
                    element.prose += element.loose - _SHORT
                if tag in MARKS:
                    element.marks |= MARKS[tag]
                if tag == "main" or element.attributes.get("role") == "main":
                    element.marks |= HAS_MAIN
                    self.document.mains.append(element)
            elif tag == "a" and element.attributes.get("href", "#")[:1] != "#":
                element.linked = element.size
            else:
                parent.loose += element.loose
                if tag in notation.TAGS and element.size < _LONGEST_FORMULA:
                    _spell_out(element, parent)
            parent.size += element.size
            parent.linked += element.linked
            parent.prose += element.prose
            parent.marks |= element.marks

    def close(self) -> None:
        self._take_text()
        self.unseen = self.too_deep = 0
        while self._open:
            self.end(self._current.tag)
