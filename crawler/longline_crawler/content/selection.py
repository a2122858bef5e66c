"""Finding a page's main content: its furniture is taken out, and the search narrows to its prose.

A page that calls itself an article, and shows no code, is cut harder: what stands around a story is
other stories, while what stands around a manual's longest section is its shorter ones.
"""

# ruff: noqa: SIM905

import re

from longline_crawler.content.tree import (
    BLOCKS,
    HAS_CODE,
    HAS_HEADING,
    HAS_MAIN,
    HAS_TITLE,
    HEADINGS,
    MARKS,
    Document,
    Element,
)
from longline_crawler.short_keys import cached_if_short

NEVER_CONTENT = frozenset(
    "audio canvas dialog footer input nav noscript select svg textarea video".split()
)
"""A document for `main_content` is parsed without these."""

_TAGS = frozenset({"aside", "button", "label"})
_ROLES = frozenset(
    "alertdialog banner complementary contentinfo dialog menu menubar navigation search".split()
)
_FURNITURE = frozenset(
    "ad ads advert advertisement breadcrumb breadcrumbs comments consent cookie cookies disqus "
    "dropdown footer headerlink masthead menu modal nav navbar navfooter navheader navigation "
    "newsletter pager pagination popup promo quickview related share sharing sidebar signup "
    "skip social sponsored subscribe tagline toolbar".split()
)
_AROUND_STORIES = _FURNITURE | frozenset(
    "author banner bio byline caption comment credit date gallery hidden meta popular recommended "
    "subscription tags teaser timestamp trending".split()
)
_WORD = re.compile(r"[A-Z]?[a-z]+")
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_NOTE = re.compile(r"note|admonition|callout|topic|warning|tip")
_VERBATIM = HEADINGS | {"pre", "code"}
_LISTS = frozenset({"div", "section", "ul", "header"})
_WRAPPERS = frozenset("html head body div main article section form center".split())
_DOMINANT, _MOSTLY_LINKS, _FEW_LINKS, _SHORTEST_STORY = 0.75, 0.7, 0.1, 400
_CELLS, _TABLE_PARTS, _LONGEST_DATUM = ("td", "th"), frozenset({"td", "th", "tr"}), 300


@cached_if_short
def _words_in(names: str) -> frozenset[str]:
    """A blog names a post's subjects in classes too, which say nothing of its place."""
    own = (name for name in names.split() if not name.startswith(("tag-", "category-")))
    return frozenset(map(str.lower, _WORD.findall(" ".join(own))))


def _elements_in(parent: Element) -> list[Element]:
    return [child for child in parent.children if isinstance(child, Element)]


def _holds_data(part: Element) -> bool:
    """Of a row or a cell, whose class then names its values, and no part of the page's layout."""
    return part.size < _LONGEST_DATUM and part.linked <= _MOSTLY_LINKS * part.size


def main_content(document: Document, *, is_article: bool) -> Element:
    """It spoils the document's tree."""
    root = document.root
    start = next((main for main in document.mains if main.prose >= root.prose / 3), root)
    search = _ContentSearch(start, is_story=is_article and not start.marks & HAS_CODE)
    search.clean(start)
    return search.narrowed(start)


class _ContentSearch:
    """The rules, as they apply to one page."""

    def __init__(self, start: Element, *, is_story: bool) -> None:
        self._is_story, self._most_prose = is_story, start.prose / 2
        self._words = _AROUND_STORIES if is_story else _FURNITURE
        self._tags = _TAGS | {"figcaption", "form"} if is_story else _TAGS

    def _is_furniture(self, element: Element, is_in_sentence: bool) -> bool:
        tag, get = element.tag, element.attributes.get
        if not element.attributes and tag not in self._tags:
            return False
        names = get("class", "")
        words = _words_in(names)
        # A section's id is made of its heading, which may be about anything.
        if tag == "div" and "section" not in words and (name := get("id")):
            words |= _words_in(name)
        if "menu" in words and element.linked < _FEW_LINKS * element.size:
            words -= {"menu"}  # It is a café's.
        if not (
            (tag in self._tags and not (tag == "aside" and _NOTE.search(names)))
            or not (is_in_sentence or self._words.isdisjoint(words))
            or get("role") in _ROLES
            or get("hidden", "until-found") != "until-found"
            or ((style := get("style")) and _HIDING_STYLE.search(style))
        ):
            return False
        if not words.isdisjoint(("comments", "disqus")):
            return not element.marks & (HAS_MAIN | HAS_TITLE)
        # Such a name is also given to what wraps a whole page, as in `has-sidebar`.
        is_wrapper = element.prose > self._most_prose or tag in ("html", "body")
        return not (is_wrapper or element.marks & (HAS_MAIN | HAS_CODE))

    def clean(self, element: Element, is_datum: bool = False) -> None:
        """Take the furniture out of it, and out of its totals. A cell of data has no furniture."""
        kept: list[Element | str] = []
        marks, half = MARKS.get(element.tag, 0), element.size / 2
        for child in element.children:
            if isinstance(child, str):
                kept.append(child)
                continue
            size, linked, prose = child.size, child.linked, child.prose
            holds_data = is_datum or (child.tag in _TABLE_PARTS and _holds_data(child))
            is_in_sentence = holds_data or (element.tag == "p" and 0 < size < half)
            if (not holds_data and self._is_teaser(child)) or self._is_furniture(
                child, is_in_sentence
            ):
                if child.tag in _CELLS:  # The others stay under their headings.
                    kept.append(Element(child.tag, child.attributes))
            else:
                if child.children and child.tag not in _VERBATIM:
                    self.clean(child, holds_data and child.tag != "tr")
                kept.append(child)
                marks |= child.marks
                if child.size == size:
                    continue
                size, linked, prose = size - child.size, linked - child.linked, prose - child.prose
            element.size -= size
            element.linked -= linked
            element.prose -= prose
        element.children, element.marks = kept, marks

    def _is_teaser(self, element: Element) -> bool:
        is_linked = self._is_story and element.linked > _MOSTLY_LINKS * element.size
        return is_linked and element.tag in _LISTS and element.prose < self._most_prose / 2

    def narrowed(self, element: Element) -> Element:
        """The smallest part that has most of the prose, below the last title that precedes it."""
        titles: list[Element] = []
        while children := _elements_in(element):
            if story := next(filter(self._is_whole_story, children), None):
                element = story
                continue
            best = max(children, key=lambda child: child.prose)
            others = [child for child in children if child is not best and child.size]
            is_dominant = best.prose > _DOMINANT * element.prose and best.tag in _WRAPPERS
            if not is_dominant or any(self._belongs(other, best) for other in others):
                break
            if not self._is_story and element.size - best.size > sum(o.size for o in others):
                break  # It has text of its own.
            if not best.marks & HAS_TITLE:
                titles += filter(None, map(_title_in, children[: children.index(best)]))
            element = best
        found = Element("div", {})
        found.children, found.size = [*titles[-1:], element], element.size
        return found

    def _is_whole_story(self, element: Element) -> bool:
        is_titled = element.tag == "article" and bool(element.marks & HAS_TITLE)
        return self._is_story and is_titled and element.prose > _SHORTEST_STORY

    def _belongs(self, other: Element, best: Element) -> bool:
        """Whether what stands beside the most prose is a part of the same text."""
        if self._is_story:
            is_peer = other.attributes.get("class") == best.attributes.get("class")
            is_like = other.tag == "p" or (is_peer and other.tag == best.tag)
            return (is_like and other.prose > 0) or other.tag in ("blockquote", "ol", "table")
        is_text = other.tag in BLOCKS - _LISTS and other.linked <= _MOSTLY_LINKS * other.size
        return is_text or bool(other.prose or other.marks & (HAS_CODE | HAS_HEADING))


def _title_in(element: Element) -> Element | None:
    if element.tag == "h1":
        return element
    holders = (child for child in _elements_in(element) if child.marks & HAS_TITLE)
    return next(filter(None, map(_title_in, holders)), None)
