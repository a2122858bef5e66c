"""The files that users bring: their lines, and lists of seeds as people save and type them."""

import csv
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json

from shared.errors import LonglineError
from shared.logs import mask_credentials
from shared.urls import parse_seed

_URLS_PER_COMMAND = 5_000
_URL_BYTES_PER_COMMAND = 300_000

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""

_HEADING = re.compile(
    r"((seed|start|page)[ _-]?)?(url|uri|link|seed|address|(web ?)?site|domain|host)s?:?", re.I
)
# The shape of nearly every seed. Whatever has it is valid, and needs no tidying and no parser.
_PLAIN = re.compile(
    r"https?://(?:(?!xn--)[a-z0-9-]{1,63}\.){1,3}[a-z]{2,20}(?:/[!#-~]{0,2000})?(?<![,;])"
)
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_PADDING = " \t\n\xa0\u200b\u200e\u200f\u2060\ufeff"
_WRAPPED = re.compile(r""""((?:[^"]|"")*)"|'([^']*)'|<(.*)>|\u201c(.*)\u201d""")
_EXCEL_HINT = re.compile(r"sep=.$")
_COMMENT = re.compile(r"(^|\s+)#.*")
_BARE_HOST = re.compile(r"(?!localhost(/|$))[^.:/]+(/.*)?|[^:/]*@.*|[\d.]{1,6}")


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def read_lines(file: str) -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file, or of standard input for `-`."""
    source = sys.stdin.fileno() if file == "-" else file
    try:
        with open(source, encoding="utf-8-sig", errors="surrogateescape") as stream:  # noqa: PTH123
            yield from checked_lines(stream, name_of(file))
    except OSError as error:
        raise LonglineError(f"Cannot read {name_of(file)}: {error.strerror}.") from None


def checked_lines(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        if ("\0" in line or not line.isascii()) and _NOT_TEXT.search(line):
            raise LonglineError(
                f"{name}, line {number}: not UTF-8 text. Save it as plain text in UTF-8."
            )
        yield number, line


def content_of(line: str) -> str:
    """Nothing for a blank line or a comment."""
    text = line.strip(_PADDING).strip()
    return "" if text.startswith(("#", "// ")) else text


def check_url(text: str) -> None:
    """Raises ValueError for what the cluster would refuse as a seed."""
    if not _PLAIN.fullmatch(text):
        parse_seed(text)


def seeds_in(lines: Lines, name: str) -> Iterator[str]:
    """One URL a line, or a table whose heading names its URL column. Each is checked."""
    for number, line in _without_heading(iter(lines), name):
        if _PLAIN.fullmatch(text := line.rstrip("\n")):
            yield text
        elif not _is_empty(text):
            try:
                yield _tidied(content_of(text))
            except ValueError as error:
                raise LonglineError(f"{name}, line {number}: {_shown(text)}: {error}") from None


def _is_empty(line: str) -> bool:
    """A spreadsheet saves an empty row as its delimiters."""
    return not content_of(line).strip(',;"\t ')


def _without_heading(lines: Iterator[tuple[int, str]], name: str) -> Lines:
    filled = (line for line in lines if not (_is_empty(line[1]) or _EXCEL_HINT.match(line[1])))
    if (first := next(filled, None)) is None:
        return ()
    delimiter = max("\t;,", key=first[1].count)
    cells = [content_of(cell) for _, row in _rows([first], delimiter, name) for cell in row]
    columns = [index for index, cell in enumerate(cells) if _HEADING.fullmatch(cell)]
    if not columns or "://" in first[1]:
        return itertools.chain([first], lines)
    if len(cells) == 1:
        return lines
    columns = [index for index in columns if "url" in cells[index].lower()] or columns
    if len(columns) > 1:
        found = " and ".join(cells[index] for index in columns)
        raise LonglineError(f"{name}, line {first[0]}: {found} could each hold the seeds.")
    return _column(_rows(lines, delimiter, name), columns[0], len(cells), name)


def _rows(lines: Lines, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of its last line. An unclosed quote must not swallow later rows."""
    number = 0

    def texts() -> Iterator[str]:
        nonlocal number
        for number, line in lines:  # noqa: B007
            yield line.rstrip(" \n") + "\n"

    try:
        for row in csv.reader(texts(), delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, row
    except csv.Error as error:
        raise LonglineError(f"{name}, line {number}: a quote is misplaced ({error}).") from None


def _column(rows: Iterable[tuple[int, list[str]]], column: int, width: int, name: str) -> Lines:
    for number, cells in rows:
        if len(cells) <= column or any(cells[width:]):
            if not _is_empty("".join(cells)):
                raise LonglineError(
                    f"{name}, line {number}: {len(cells)} cells under a heading of {width}."
                )
        elif cell := content_of(cells[column]):
            yield number, '"' + cell.replace('"', '""') + '"'


def _tidied(text: str) -> str:
    """Quotes say that all between them is the URL, spaces and a last comma too."""
    if wrapped := _WRAPPED.fullmatch(_COMMENT.sub("", text).rstrip(",;")):
        text = wrapped[wrapped.lastindex or 0].replace('""', '"').strip(_PADDING)
        if "\t" in text or "\n" in text:  # The URL parser would drop it and join the two parts.
            raise ValueError("give one URL a line or cell")
    elif re.search(r'\s|[,;]"', text := _COMMENT.sub("", text).rstrip(_PADDING)):
        raise ValueError(
            "give one URL a line, with %20 for a space, or head a table's column with `url`"
        )
    elif text.endswith((",", ";")):
        raise ValueError(f"remove the last `{text[-1]}`, or quote the URL if that is part of it")
    if _BARE_HOST.fullmatch(text):
        raise ValueError("not a URL. Start a remark with #, or such a host's name with http://")
    check_url(text)
    return text


def _shown(text: str) -> str:
    return repr(mask_credentials(text.strip())[:80])


def read_seeds(urls: list[str], file: str | None) -> list[str]:
    """The URLs given directly, then those of the file, each once. All are checked first."""
    for url in urls:
        try:
            check_url(url)
        except ValueError as error:
            raise LonglineError(f"{_shown(url)}: {error}") from None
    listed = () if file is None else seeds_in(read_lines(file), name_of(file))
    return list(dict.fromkeys(itertools.chain(map(str.strip, urls), listed)))


def seed_commands(fields: dict[str, Any], urls: Iterable[str]) -> Iterator[bytes]:
    """Crawl commands with these fields, each within the size limit, that hold all of the URLs."""
    chunk: list[str] = []
    size = 0
    for url in urls:
        chunk.append(url)
        size += len(url.encode())
        if len(chunk) == _URLS_PER_COMMAND or size > _URL_BYTES_PER_COMMAND:
            yield to_json(fields | {"urls": chunk})
            chunk, size = [], 0
    if chunk:
        yield to_json(fields | {"urls": chunk})
