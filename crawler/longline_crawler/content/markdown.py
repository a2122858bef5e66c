"""An element as Markdown. html-to-markdown writes it, from HTML that is made plain and shallow."""

import re
from collections.abc import Callable
from html import escape

from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

from longline_crawler.content.text import is_permalink, single_spaced, span_of, text_of, verbatim
from longline_crawler.content.tree import (
    BLOCKS,
    HAS_CODE,
    HAS_HEADING,
    HAS_TABLE,
    HEADINGS,
    Element,
)

_OPTIONS = ConversionOptions(
    extract_metadata=False,
    preprocessing=PreprocessingOptions(enabled=False),
    compact_tables=True,
    autolinks=False,
    bullets="-",
)
_MARKUP = re.compile(
    r"[\\`*\[\]<~]|_(?:(?![^\W_])|(?<![^\W_]_))|&(?=#?\w+;)|!\Z|^ ?(?:[#>+=-]|\d{1,9}[.)](?!\S))"
)
"""What could be read as markup. The library's own escaping also marks every hyphen in a word."""
_STAND_INS = {"\\": "\ufdd0", "[": "\ufdd1", "]": "\ufdd2", "<": "\ufdd3"}
"""Noncharacters, for the signs that the library would escape once more."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0e-\x1f]+")
"""A browser shows none of them, and the library takes many for binary data."""
_CODE = frozenset({"code", "kbd", "samp", "tt"})
_TABLE_PARTS = frozenset({"caption", "thead", "tbody", "tfoot", "tr", "td", "th"})
_INLINE = frozenset({"a", "b", "strong", "i", "em", "del"})
_INDENTING = frozenset({"blockquote", "li", "ol", "ul"})
_KEPT = HEADINGS | _INLINE | _TABLE_PARTS | _INDENTING | {"p", "table"}
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight(?:-source)?)-(?!default|none)([\w+#-]{1,30})")
_HOLDS_BLOCKS = HAS_CODE | HAS_HEADING | HAS_TABLE
_SLICE = 65_536
_DEEPEST, _MOST_INDENTS = 24, 300_000
"""Each level indents every line, and a table's widest row pads all the others."""


def _escaped(markup: re.Match[str]) -> str:
    before, sign = markup[0][:-1], markup[0][-1]
    return before + _STAND_INS["\\"] + _STAND_INS.get(sign, sign)


def _without_stand_ins(text: str) -> str:
    """If a page has these noncharacters itself, they would come out as markup."""
    for stand_in in _STAND_INS.values():
        text = text.replace(stand_in, "")
    return text


def _code_text(text: str) -> str:
    return escape(_without_stand_ins(text), quote=False)


def _plain_text(text: str) -> str:
    """A long one goes in slices, since `sub` keeps a list of all that it replaces."""
    if len(text) > _SLICE:
        return "".join([_plain_text(text[n : n + _SLICE]) for n in range(0, len(text), _SLICE)])
    return escape(_MARKUP.sub(_escaped, _without_stand_ins(text)), quote=False)


def _is_grid(table: Element) -> bool:
    """Whether a Markdown table can hold it. A cell there is one line, with no code or heading."""
    parts = [part for part in table.children if isinstance(part, Element)]
    rows = [row for p in parts for row in ([p] if p.tag == "tr" else p.children)]
    widths = [sum(map(span_of, row.children)) for row in rows if isinstance(row, Element)]
    is_flat = not any(part.marks & _HOLDS_BLOCKS for part in parts)
    is_sound = all(part.tag in _TABLE_PARTS - {"td", "th"} or not part.size for part in parts)
    cells = sum(len(row.children) for row in rows if isinstance(row, Element))
    widest = max(widths, default=0)
    return is_flat and is_sound and widest > 1 and widest * len(widths) <= 10 * cells


class _PlainHtml:
    """Writes only the elements and attributes that Markdown has."""

    def __init__(self, absolute: Callable[[str], str | None], kept: frozenset[str]) -> None:
        self._absolute, self._kept = absolute, kept
        self.pieces: list[str] = []
        self.indents = 0
        """How many there may be, over all the lines of code."""

    def write(self, parent: Element, depth: int, language: str, is_in_grid: bool) -> None:
        add = self.pieces.append
        for child in parent.children:
            if isinstance(child, str):
                add(_plain_text(single_spaced(child)))
                continue
            tag, get = child.tag, child.attributes.get
            named = child.marks & HAS_CODE and _LANGUAGE.search(get("class", ""))
            own_language = named[1] if named else language
            if tag == "pre":
                add(block := _code_block(child, own_language))
                self.indents += depth * block.count("\n")
            elif tag in _CODE and not child.marks:
                is_block = not is_in_grid and any(map(_is_line_break, child.children))
                add(_lines_of_code(child) if is_block else self._inline_code(child))
            elif tag == "img":
                if source := get("src") and self._absolute(get("src", "")):
                    alt = _without_stand_ins(get("alt", ""))
                    add(f'<img src="{escape(source)}" alt="{escape(alt)}">')
            elif tag in ("br", "hr"):
                add(f"<{tag}>")
            elif is_permalink(child):
                continue
            elif tag in HEADINGS and (parts := _ended_early(child)):
                self.write(parts, depth, own_language, is_in_grid)
            elif start := depth < _DEEPEST and self._start_of(child, is_in_grid):
                add(start)
                self.write(child, depth + 1, own_language, is_in_grid or tag == "table")
                add(f"</{tag}>")
            else:
                add(edge := "" if tag not in BLOCKS else " " if is_in_grid else "<div></div>")
                self.write(child, depth, own_language, is_in_grid)
                add(edge)

    def _inline_code(self, code: Element) -> str:
        """Markdown has no link inside code, so one that is all of it goes around it."""
        html = f"<code>{_code_text(single_spaced(verbatim(code)))}</code>"
        link = code.children[0] if len(code.children) == 1 else ""
        start = isinstance(link, Element) and link.tag == "a" and self._start_of(link, False)
        return f"{start}{html}</a>" if start else html

    def _start_of(self, element: Element, is_in_grid: bool) -> str | None:
        """None for an element of which only the content is kept."""
        tag, get = element.tag, element.attributes.get
        if tag not in self._kept or (tag in _INLINE and element.marks):
            return None
        if tag == "a":
            target = get("href") is not None and self._absolute(get("href", ""))
            return f'<a href="{escape(target)}">' if target and element.children else None
        if tag == "table":
            return "<table>" if _is_grid(element) else None
        if tag in _TABLE_PARTS:
            spans = ((name, span_of(element, name)) for name in ("colspan", "rowspan"))
            given = "".join(f' {name}="{span}"' for name, span in spans if span > 1)
            return f"<{tag}{given}>" if is_in_grid else None
        if tag == "ol" and (start := get("start", "")).isdecimal() and len(start) < 9:
            return f'<ol start="{start}">'
        return f"<{tag}>"


def _ended_early(heading: Element) -> Element | None:
    """One with a wrong end tag runs on over what follows. This has it, and then the rest."""
    has_text = False
    for place, child in enumerate(heading.children):
        if has_text and _has_block(child):
            own, parts = Element(heading.tag, heading.attributes), Element("div", {})
            own.children = heading.children[:place]
            parts.children = [own, *heading.children[place:]]
            return parts
        has_text |= bool(child.size if isinstance(child, Element) else child.strip())
    return None


def _has_block(child: Element | str) -> bool:
    return isinstance(child, Element) and (
        child.tag in BLOCKS or any(map(_has_block, child.children))
    )


def _is_line_break(child: Element | str) -> bool:
    return isinstance(child, Element) and child.tag == "br"


def _lines_of_code(code: Element) -> str:
    """Code that is broken into lines by `br` is a block in all but name."""
    return f"<pre><code>{_code_text(text_of(code))}</code></pre>"


def _code_block(pre: Element, language: str) -> str:
    inner = (child for child in pre.children if isinstance(child, Element) and child.tag == "code")
    if named := _LANGUAGE.search(next(inner, pre).attributes.get("class", "")):
        language = named[1]
    text = _code_text(verbatim(pre).strip("\n"))
    return f'<pre><code class="{language and "language-"}{language}">{text}</code></pre>'


def markdown_of(element: Element, absolute: Callable[[str], str | None]) -> str:
    """`absolute` gives a link's whole URL, or None if only its text is to be kept."""
    for kept in (_KEPT, _KEPT - _INDENTING):
        html = _PlainHtml(absolute, kept)
        html.write(element, 0, "", False)
        if html.indents <= _MOST_INDENTS:
            break
    markdown = (convert(_CONTROLS.sub("", "".join(html.pieces)), _OPTIONS).content or "").strip()
    for sign, stand_in in _STAND_INS.items():
        markdown = markdown.replace(stand_in, sign)
    return markdown
