"""An element as plain text."""

import re

from longline_crawler.content.tree import BLOCKS, Element

# The parser lets no null through, so one can start each mark.
_PARAGRAPH, _LINE, _CELL, _CODE, _TAB = "\0p", "\0l", "\0c", "\0v", "\0t"
_WIDEST = 50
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


def span_of(cell: Element | str, name: str = "colspan") -> int:
    if isinstance(cell, str):
        return 0
    span = cell.attributes.get(name, "")
    return min(int(span) or 1, _WIDEST) if span.isdecimal() and len(span) < 9 else 1


def _cells_of_data(row: Element) -> list[Element]:
    """Empty unless each is one line."""
    cells = [child for child in row.children if isinstance(child, Element)]
    are_data = all(c.tag in ("td", "th") and c.size < _LONGEST_CELL and not c.marks for c in cells)
    return cells if are_data and row.size == sum(cell.size for cell in cells) else []


def _gather_row(
    cells: list[Element], spanned: dict[int, int], pieces: list[str], code: list[str]
) -> None:
    """Each cell stays in its column. `spanned` has the rows that earlier cells still cover."""
    taken, column, last = {c for c, rows in spanned.items() if rows}, 0, 0
    spanned.update({c: spanned[c] - 1 for c in taken})
    pieces.append(_LINE)
    for cell in cells:
        while column in taken:
            column += 1
        pieces.append(_TAB * (column - last))
        _gather(cell, _SPACES, pieces, code)
        last, column = column, column + span_of(cell)
        if (rows := span_of(cell, "rowspan")) > 1:
            spanned |= dict.fromkeys(range(last, min(column, _WIDEST)), rows - 1)
    pieces.append(_LINE)


def _gather(element: Element, breaks: dict[str, str], pieces: list[str], code: list[str]) -> None:
    spanned: dict[int, int] = {}
    for child in element.children:
        if isinstance(child, str):
            pieces.append(child)
        elif child.tag == "pre":
            code.append(verbatim(child).strip("\n"))
            pieces.append(_PARAGRAPH + _CODE + _PARAGRAPH)
        elif child.tag == "tr" and breaks is _BREAKS and (cells := _cells_of_data(child)):
            _gather_row(cells, spanned, *(pieces, code) if child.size else ([], []))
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
    text = single_spaced("".join(pieces)).replace(" \0", "\0").replace(f"{_TAB} ", _TAB)
    between = _RUN_OF_BREAKS.sub(_strongest, text).strip().replace(_TAB, "\t").split(_CODE)
    return "".join([part for pair in zip(between, [*code, ""], strict=True) for part in pair])


def single_spaced(text: str) -> str:
    """Without `split`, whose list of a huge page's words would take twenty times its size."""
    for blank in "\n\t\r\f\xa0":
        text = text.replace(blank, " ")
    while "  " in text:
        text = text.replace("        ", " ").replace("  ", " ")
    return text
