"""An element as plain text."""

import re

from longline_crawler.content.tree import BLOCKS, Element

# The parser lets no null through, so one can start each mark.
_PARAGRAPH, _LINE, _CELL, _CODE = "\0p", "\0l", "\0c", "\0v"
_BREAKS = dict.fromkeys(BLOCKS, _PARAGRAPH) | dict.fromkeys(("br", "li", "tr", "dt"), _LINE)
_BREAKS |= dict.fromkeys(("td", "th"), _CELL)
_SPACES, _LONGEST_CELL = dict.fromkeys(_BREAKS, " "), 300
"""A longer cell may be a column of the page's layout, and keeps its paragraphs."""
_RUN_OF_BREAKS = re.compile(r"\0[plc](?: ?\0[plc])*+ ?")
_PERMALINKS = (["¶"], ["#"], ["§"], ["\u200b"])


def is_permalink(element: Element) -> bool:
    """Whether it is the sign with which a heading links to itself."""
    return element.children in _PERMALINKS and element.attributes.get("href", "")[:1] == "#"


def verbatim(element: Element) -> str:
    """Its text with all white space kept."""
    if element.tag == "br":
        return "\n"
    text = "".join([c if isinstance(c, str) else verbatim(c) for c in element.children])
    return f"{text}\n" if element.tag in ("div", "p") and text[-1:] != "\n" else text


def _gather(element: Element, breaks: dict[str, str], pieces: list[str], code: list[str]) -> None:
    for child in element.children:
        if isinstance(child, str):
            pieces.append(child)
        elif child.tag == "pre":
            code.append(verbatim(child).strip("\n"))
            pieces.append(_PARAGRAPH + _CODE + _PARAGRAPH)
        elif mark := breaks.get(child.tag):
            is_one_line = mark == _CELL and child.size < _LONGEST_CELL and not child.marks
            pieces.append(mark)
            _gather(child, _SPACES if is_one_line else breaks, pieces, code)
            pieces.append(mark)
        elif not is_permalink(child):
            _gather(child, breaks, pieces, code)


def _strongest(breaks: re.Match[str]) -> str:
    return "\n\n" if "p" in breaks[0] else "\n" if "l" in breaks[0] else "\t"


def text_of(element: Element) -> str:
    """Blocks have an empty line between them, items and rows a line break, and cells a tab."""
    pieces, code = list[str](), list[str]()
    _gather(element, _BREAKS, pieces, code)
    text = single_spaced("".join(pieces)).replace(" \0", "\0")
    between = _RUN_OF_BREAKS.sub(_strongest, text).strip().split(_CODE)
    return "".join([part for pair in zip(between, [*code, ""], strict=True) for part in pair])


def single_spaced(text: str) -> str:
    """Without `split`, whose list of a huge page's words would take twenty times its size."""
    for blank in "\n\t\r\f\xa0":
        text = text.replace(blank, " ")
    while "  " in text:
        text = text.replace("        ", " ").replace("  ", " ")
    return text
