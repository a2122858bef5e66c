"""The files that users bring: their lines, the bad ones, and a seed as people type it."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic_core import to_json

from longline_shared.errors import LonglineError
from longline_shared.service.logs import mask_credentials
from longline_shared.urls import parse_seed

_URLS_PER_COMMAND = 5_000
_URL_BYTES_PER_COMMAND = 300_000

Lines = Iterable[tuple[int, str]]
"""Lines with their numbers."""

# The shape of nearly every seed. Whatever has it is valid, and needs no tidying and no parser.
_PLAIN = re.compile(
    r"https?://(?:(?!xn--)[a-z0-9-]{1,63}\.){1,3}[a-z]{2,20}(?:/[!#-~]{0,2000})?(?<![,;])"
)
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_NOT_UTF8 = "not UTF-8 text. Save it as plain text in UTF-8."
_PADDING = " \t\n\xa0\u200b\u200e\u200f\u2060\ufeff"
_WRAPPED = re.compile(r""""((?:[^"]|"")*)"|'([^']*)'|<(.*)>|\u201c(.*)\u201d""")
_COMMENT = re.compile(r"(^|\s+)#.*")
_BARE_HOST = re.compile(r"(?!localhost(/|$))[^.:/]+(/.*)?|[^:/]*@.*|[\d.]{1,6}")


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

    def add(self, number: int, cause: object) -> None:
        self.causes.append((number, "".join(filter(str.isprintable, str(cause)))))

    def error(self, number: int, cause: object) -> LonglineError:
        return LonglineError(f"{self.name}, line {number}: {cause}")

    def nothing_usable(self) -> LonglineError:
        if not self.causes:
            return LonglineError(f"There is no command or URL in {self.name}.")
        number, cause = self.causes[0]
        others = f" (none of its {len(self.causes):,} entries is usable)" * (len(self.causes) > 1)
        return self.error(number, cause + others)

    def report(self) -> None:
        for number, cause in sorted(self.causes):
            print(self.error(number, cause), file=sys.stderr)

    @property
    def summary(self) -> str:
        count = len(self.causes)
        return f"Left out {count:,} bad line{'s' * (count != 1)} of {self.name}."


def name_of(file: str) -> str:
    return "standard input" if file == "-" else file


def read_lines(file: str) -> Iterator[tuple[int, str]]:
    """The lines of a UTF-8 file, or of standard input for `-`."""
    source = sys.stdin.fileno() if file == "-" else file
    try:
        # Standard input stays open: libuv aborts if a socket of its own gets descriptor 0.
        with open(
            source, encoding="utf-8-sig", errors="surrogateescape", closefd=file != "-"
        ) as stream:
            yield from numbered(stream, name_of(file))
    except OSError as error:
        raise LonglineError(f"Cannot read {name_of(file)}: {error.strerror}.") from None


def numbered(lines: Iterable[str], name: str) -> Iterator[tuple[int, str]]:
    """A first line that shows UTF-16 or a binary format condemns the whole file."""
    rest = enumerate(lines, 1)
    if first := next(rest, None):
        if "\0" in first[1] or first[1].startswith(("\udcff\udcfe", "\udcfe\udcff")):
            raise LonglineError(f"{name}, line 1: {_NOT_UTF8}")
        yield first
        yield from rest


def check_text(text: str) -> None:
    """Raises ValueError if the file had bytes here that are not UTF-8."""
    if ("\0" in text or not text.isascii()) and _NOT_TEXT.search(text):
        raise ValueError(_NOT_UTF8)


def content_of(line: str) -> str:
    """Nothing for a blank line or a comment."""
    text = line.strip(_PADDING).strip()
    return "" if text.startswith(("#", "// ")) else text


def check_url(text: str) -> None:
    """Raises ValueError for what the cluster would refuse as a seed."""
    if not _PLAIN.fullmatch(text):
        parse_seed(text)


def is_bare_word(text: str) -> bool:
    """Something that would pass for a host's name, and hardly is one."""
    return _BARE_HOST.fullmatch(text) is not None


def is_empty(line: str) -> bool:
    """A spreadsheet saves an empty row as its delimiters."""
    return not content_of(line).strip(',;"\t ')


def seed_in(line: str, *, is_cell: bool = False) -> str:
    """The checked URL of a line, or nothing for an empty one. Raises ValueError."""
    if _PLAIN.fullmatch(text := line.rstrip("\n")):
        return text
    if is_empty(text):
        return ""
    check_text(text)
    try:
        content = content_of(text)
        return _tidied('"' + content.replace('"', '""') + '"' if is_cell else content)
    except ValueError as error:
        raise ValueError(f"{shown(text)}: {error}") from None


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
    if is_bare_word(text):
        raise ValueError("not a URL. Start a remark with #, or such a host's name with http://")
    check_url(text)
    return text


def shown(text: str) -> str:
    return repr(mask_credentials(text.strip())[:80])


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
