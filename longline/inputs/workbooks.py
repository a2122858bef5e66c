"""An .xlsx workbook's rows, as the lines of the TSV file that it would be saved as."""

import datetime
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import IO, Any

import openpyxl

from longline.terminal import note, printable
from longline_shared.errors import LonglineError

_ROWS_A_BATCH = 200
_NEEDS_QUOTES = re.compile(r'[\s,;|"]')


def sheet_lines(stream: IO[bytes], name: str) -> Iterator[tuple[int, str]]:
    """The first visible sheet that holds anything, by row number. A formula gives its result."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and features that it drops.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            filled = [sheet for sheet in visible if next(_lines_of(sheet), None)]
            if len(filled) > 1:
                first, *others = (repr(sheet.title) for sheet in filled)
                note(f"Note: of {name}, only sheet {first} is read, not {', '.join(others)}.")
            if filled:
                yield from _lines_of(filled[0])
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        cause = printable(str(error).partition("\n")[0][:200])
        raise LonglineError(
            f"Cannot read {name}: the workbook is damaged ({cause}). Save it again, or as CSV."
        ) from None


def _lines_of(sheet: Any) -> Iterator[tuple[int, str]]:
    """A sheet stores no empty cells at a row's end, so rows are padded to the widest so far."""
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    rows = enumerate(map(_cells, sheet.iter_rows(values_only=True)), 1)
    filled, width = (row for row in rows if row[1]), 0
    while True:
        with warnings.catch_warnings(action="ignore"):
            batch = list(itertools.islice(filled, _ROWS_A_BATCH))
        if not batch:
            return
        width = max(width, *(len(cells) for _, cells in batch))
        for number, cells in batch:
            yield number, "\t".join(cells) + "\t" * (width - len(cells)) + "\n"


def _cells(values: tuple[object, ...]) -> list[str]:
    cells = list(map(_cell, values))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _cell(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    elif isinstance(value, bool):
        value = str(value).upper()
    elif isinstance(value, float):
        value = f"{value:.15g}"  # The digits that a spreadsheet shows.
    text = "" if value is None else str(value).strip()
    is_comment = text.startswith("#") and not re.search(r"[\t\n]", text)
    if is_comment or not _NEEDS_QUOTES.search(text):
        return text
    return '"' + text.replace('"', '""') + '"'
