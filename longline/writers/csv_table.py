"""CSV that is safe to open in a spreadsheet, with a column for each key of any record."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, BinaryIO

from pydantic_core import to_json

from longline.writers.columns import fitted
from longline.writers.records import Fields, fields_of, unused
from longline.writers.spools import DiskList

MAX_CELL = 32_000
"""In UTF-16 units. Excel holds 32,767, and lets the rest spill into cells that nothing guards."""
_FORMULA = re.compile(r"'*+(?:[\t\r\n]|[\s\0-\x1f\ufeff]*+[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""With any apostrophes before it, so that a reader can tell which one was added."""


def write_csv(records: Iterable[bytes], out: BinaryIO) -> int:
    places: dict[str, int] = {}
    sequels: dict[tuple[str, int], int] = {}
    with closing(DiskList()) as rows:
        for record in records:
            cells = _cells(fitted(fields_of(record), places), places, sequels)
            rows.add(len(cells).to_bytes(4) + b",".join(cells))
        headings = _headings(places, sequels)
        # Without the mark, Excel reads a legacy encoding.
        out.write(codecs.BOM_UTF8 + b",".join(map(_quoted, headings)) + b"\r\n")
        for row in rows:
            out.write(row[4:] + b"," * (len(headings) - int.from_bytes(row[:4])) + b"\r\n")
        return rows.count


def _cells(
    fields: Fields, places: dict[str, int], sequels: dict[tuple[str, int], int]
) -> list[bytes]:
    """The row, as wide as the table is so far. New columns are added to `places` and `sequels`."""
    for name in fields:
        if name not in places:
            places[name] = len(places) + len(sequels)
    cells = [b""] * (len(places) + len(sequels) or 1)
    for name, value in fields.items():
        if value is None:
            continue
        if isinstance(value, int | float) and len(number := to_json(value)) <= MAX_CELL:
            cells[places[name]] = number
        elif len(text := _text(value)) <= MAX_CELL // 2:
            cells[places[name]] = _quoted(text)
        else:
            for part, piece in enumerate(_pieces(text), 1):
                place = places[name] if part == 1 else sequels.setdefault((name, part), len(cells))
                cells[place : place + 1] = [_quoted(piece)]
    return cells


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while piece := text[start : start + MAX_CELL]:
        if not piece.isascii() and (excess := len(piece.encode("utf-16-le")) // 2 - MAX_CELL) > 0:
            piece = piece[: max(len(piece) - excess, MAX_CELL // 2)]
        start += len(piece)
        yield piece


def _quoted(text: str) -> bytes:
    opening = b"\"'" if _FORMULA.match(text) else b'"'
    return opening + text.encode().replace(b'"', b'""') + b'"'


def _headings(places: dict[str, int], sequels: dict[tuple[str, int], int]) -> list[str]:
    names = [*places.items(), *((f"{name}#{part}", at) for (name, part), at in sequels.items())]
    headings: dict[str, int] = {}
    for name, place in names:
        headings[unused(name[: MAX_CELL // 4], headings)] = place
    return sorted(headings, key=headings.__getitem__) or ["record_id"]
