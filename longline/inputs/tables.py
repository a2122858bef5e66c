"""A CSV or TSV file of seeds: one column has the URLs, and the others become `attrs`."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from longline.inputs.lines import BadLines, InputRow, check_text, content_of, is_empty
from longline.inputs.url_lists import seed_in

_HEADING = re.compile(
    r"((seed|start|page)[ _-]?)?(url|uri|link|seed|address|(web ?)?site|domain|host)s?:?", re.I
)


class Heading(NamedTuple):
    """A table's first row."""

    delimiter: str
    names: list[str]
    column: int
    """That of the URLs."""


def delimiter_of(line: str) -> str:
    return max("\t;,", key=line.count)


def heading_in(line: str) -> Heading | None:
    """None unless the line names a column of URLs. Raises ValueError for an unusable heading."""
    if "://" in line:
        return None
    delimiter = delimiter_of(line)
    try:
        cells = next(csv.reader([content_of(line) and line], _dialect(delimiter)), [])
    except csv.Error:
        return None
    names = [content_of(cell) or cell.strip() for cell in cells]
    columns = [index for index, name in enumerate(names) if _HEADING.fullmatch(name)]
    if not columns:
        return None
    check_text(line)
    columns = [index for index in columns if "url" in names[index].lower()] or columns
    if len(columns) > 1:
        raise ValueError(f"{' and '.join(names[i] for i in columns)} could each hold the seeds.")
    for name in filter(None, names):
        if names.count(name) > 1:
            raise ValueError(f"two columns are headed {name!r}. Rename one.")
    return Heading(delimiter, names, columns[0])


def _dialect(separator: str) -> type[csv.Dialect]:
    class Strict(csv.excel):
        """Excel's dialect, refusing a misplaced quote."""

        delimiter, skipinitialspace, strict = separator, True, True

    return Strict


def rows_in(
    lines: Iterator[tuple[int, str]], heading: Heading, bad: BadLines
) -> Iterator[str | InputRow]:
    """A row with nothing but its URL is a plain seed."""
    for number, text, cells in _records(lines, heading.delimiter, bad):
        if not any(cell.strip() for cell in cells):
            continue
        try:
            check_text(text)
            url, attrs = _row(cells, heading)
        except ValueError as error:
            if not is_empty(text):  # A comment, unless it is a good row that starts with #.
                bad.add(number, error)
        else:
            yield InputRow(number, {"url": url, "attrs": attrs}, is_row=True) if attrs else url


def _row(cells: list[str], heading: Heading) -> tuple[str, dict[str, str]]:
    width = len(heading.names)
    if any(heading.names[len(cells) :]) or any(cells[width:]):
        count = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
        raise ValueError(f"{count} under a heading of {width}.")
    if not (url := seed_in(cells[heading.column], is_cell=True)):
        raise ValueError(f"there is no URL under {heading.names[heading.column]!r}.")
    return url, {
        name or f"column {index + 1}": cell.strip()
        for index, (name, cell) in enumerate(zip(heading.names, cells, strict=False))
        if index != heading.column and (name or cell.strip())
    }


def _records(
    lines: Iterator[tuple[int, str]], delimiter: str, bad: BadLines
) -> Iterator[tuple[int, str, list[str]]]:
    """Each with its first line's number and its text. An unclosed quote costs one line only."""
    taken: list[tuple[int, str]] = []
    again: deque[tuple[int, str]] = deque()

    def texts() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1].rstrip(" \n") + "\n"

    while True:
        try:
            for cells in csv.reader(texts(), _dialect(delimiter)):
                yield taken[0][0], "".join(text for _, text in taken), cells
                taken.clear()
            return
        except csv.Error as error:
            if content_of(taken[0][1]):
                bad.add(taken[0][0], f"a quote is misplaced ({error}).")
            again.extendleft(reversed(taken[1:]))
            taken.clear()
