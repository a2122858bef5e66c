"""The files that users bring: their lines, and the bad ones."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from longline.terminal import counted, note, printable
from longline_shared.errors import LonglineError

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_ERROR_CELL = re.compile(r"#(N/A|NAME\?|[A-Z/0]{3,5}!)[\t,;|]")
"""A row that starts with a spreadsheet's failed formula is no comment."""
_NOT_UTF8 = "not UTF-8 text. Save it as plain text in UTF-8."
PADDING = " \t\n\xa0\u200b\u200e\u200f\u2060\ufeff"


class InputRow(NamedTuple):
    """A command, or a table's row with its `url` and `attrs`."""

    number: int
    fields: dict[str, Any]
    is_row: bool = False


class BadLines:
    """The lines of one file that are left out, and why."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.causes: list[tuple[int, str]] = []
        self.remarks: list[str] = []

    def add(self, number: int, cause: object) -> None:
        self.causes.append((number, printable(str(cause))))

    def remark(self, number: int, text: str) -> None:
        """Tell how a line was read, where another reading was possible. It is not left out."""
        self.remarks.append(printable(f"Note: {self.error(number, text)}"))

    def error(self, number: int, cause: object) -> LonglineError:
        return LonglineError(f"{self.name}, line {number}: {cause}")

    def nothing_usable(self) -> LonglineError:
        if not self.causes:
            return LonglineError(f"There is no command or URL in {self.name}.")
        number, cause = self.causes[0]
        others = f" (none of its {len(self.causes):,} entries is usable)" * (len(self.causes) > 1)
        return self.error(number, cause + others)

    def report(self) -> None:
        for remark in self.remarks:
            note(remark)
        for number, cause in sorted(self.causes):
            note(self.error(number, cause))

    @property
    def summary(self) -> str:
        return f"Left out {counted(len(self.causes), 'bad line')} of {self.name}."


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def numbered(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    """A first line that shows UTF-16 or a binary format condemns the whole file."""
    rest = enumerate(lines, 1)
    if not (first := next(rest, None)):
        return rest
    if "\0" in first[1] or first[1].startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise LonglineError(f"{name}, line 1: {_NOT_UTF8}")
    return itertools.chain([first], rest)


def check_text(text: str) -> None:
    """Raises ValueError if the file had bytes here that are not UTF-8."""
    if ("\0" in text or not text.isascii()) and _NOT_TEXT.search(text):
        raise ValueError(_NOT_UTF8)


def content_of(line: str) -> str:
    """Nothing for a blank line, a comment, or the fence of a Markdown block."""
    text = line.strip(PADDING).strip()
    return "" if text.startswith(("#", "// ", "```")) and not _ERROR_CELL.match(text) else text


def is_empty(line: str) -> bool:
    """A spreadsheet saves an empty row as its delimiters."""
    return not content_of(line).strip(',;"\t ')
