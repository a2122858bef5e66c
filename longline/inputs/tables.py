"""A CSV or TSV file of seeds: one column has the URLs, and the others become `attrs`."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from longline.inputs.lines import PADDING, BadLines, InputRow, check_text, content_of, is_empty
from longline.inputs.url_lists import seed_in, shown

DELIMITERS = "\t;,|"
_MOST_REREAD = 100_000
"""Lines that are read again as the rest of a row. Past that, a file has too many open quotes."""
_QUOTED = re.compile(r'"[^"]*"')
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
    return max(DELIMITERS, key=_QUOTED.sub("", line).count)


def cells_in(line: str, delimiter: str) -> list[str]:
    """Those of one line alone, which may be the start of a longer row."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip(PADDING) for cell in cells]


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
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"two columns are headed {name!r}. Rename one.")
    return Heading(delimiter, names, columns[0])


@cache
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


def urls_in_column(
    lines: Iterator[tuple[int, str]], shape: Heading, bad: BadLines
) -> Iterator[str]:
    """The seeds of a table with no heading. Its other cells have no names, and are left out."""
    width, column, has_told = len(shape.names), shape.column, False
    for number, text, cells in _records(lines, shape.delimiter, bad):
        if is_empty(text):
            continue
        try:
            if shape.delimiter != "\t" and any(cells[width:]):
                raise ValueError(
                    f"{len(cells)} cells where other rows have {width}. Quote a cell that holds "
                    f"`{shape.delimiter}`."
                )
            if column >= len(cells) or not (url := seed_in(cells[column], is_cell=True)):
                raise ValueError(f"there is no URL in column {column + 1}.")
        except ValueError as error:
            bad.add(number, error)
            continue
        if not has_told and sum(map(bool, cells)) > 1:
            has_told = True
            bad.remark(
                number,
                f"the seeds are taken from column {column + 1}, such as {shown(url)}. To keep the "
                "other columns as `attrs`, add a first row of headings, with `url` for this one.",
            )
        yield url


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
    reread = itertools.count()

    def texts() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1].rstrip(" \n") + "\n"
            if taken and again and next(reread) > _MOST_REREAD:
                return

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
