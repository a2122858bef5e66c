"""Commands as JSON Lines, as a JSON array, or as indented objects."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from longline.inputs.lines import BadLines, InputRow, Lines, check_text, content_of
from longline_shared.errors import Rejected

_JSON_START = re.compile(r"\{|\[(?![\da-fA-F:]+:[\da-fA-F]*\])")  # Not an IPv6 address.
_MOST_BEHIND = 65_536
_BETWEEN = re.compile(r"(?:[\s,\ufeff]|(?:#|// ).*)*")


def is_json(text: str) -> bool:
    return _JSON_START.match(text.lstrip()) is not None


def commands_in(lines: Lines, bad: BadLines) -> Iterator[InputRow]:
    for number, value in _values(lines, bad):
        if isinstance(value, dict):
            yield InputRow(number, value)
        else:
            bad.add(number, "a command is a JSON object, and this is another kind of value")


def _values(lines: Lines, bad: BadLines) -> Iterator[tuple[int, Any]]:
    """A line that is no whole object is read with those up to the next that starts one.

    An array is read with all that follows it.
    """
    block: list[str] = []
    first, is_array = 0, False
    for number, line in lines:
        if block and (is_array or not line.startswith("{")):
            block.append(line)
            continue
        if block:
            yield from _spread("".join(block), first, bad)
            block = []
        if not (text := content_of(line)):
            continue
        try:
            check_text(text)
            value = from_json(text, allow_inf_nan=False) if text[0] != "[" else None
        except ValueError:
            value = None
        if value is None:
            block, first, is_array = [line], number, text[0] == "["
        else:
            yield number, value
    yield from _spread("".join(block), first, bad)


def _refuse(constant: str) -> None:
    raise Rejected(f"{constant} is not valid JSON: write a number, or null")


def _spread(text: str, first: int, bad: BadLines) -> Iterator[tuple[int, Any]]:
    """The values of a text, and the members of its outermost arrays, with their line numbers."""
    decode, number, counted = json.JSONDecoder(parse_constant=_refuse).raw_decode, first, 0
    position, in_array, is_intact = 0, False, True
    while (gap := _BETWEEN.match(text, position)) and (position := gap.end()) < len(text):
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        number, counted = number + text.count("\n", counted, position), position
        try:
            value, end = decode(text, position)
            check_text(text[position:end])
        except (ValueError, Rejected, RecursionError) as error:
            bad.add(number, _cause(error, first))
            position, is_intact = _end_of_broken(text, position), False
            if position > _MOST_BEHIND:  # The decoder counts all the lines above each error.
                first = number = number + text.count("\n", counted, position)
                text, position, counted = text[position:], 0, 0
        else:
            position = end
            yield number, value
    if in_array and is_intact:
        bad.add(number, "the file ends before its array does. Is it cut short?")


def _cause(error: Exception, first: int) -> str:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {first + error.lineno - 1}, column {error.colno}"
        return f"not valid JSON ({error.msg.removesuffix(' at')} at {place})"
    return "a value is too deep or too long" if isinstance(error, RecursionError) else str(error)


def _end_of_broken(text: str, position: int) -> int:
    """The end of its line, or of the last line of an indented object."""
    indent = position - text.rfind("\n", 0, position) - 1
    deeper = rf"|[ \t]{{{indent + 1}}}" if text.startswith("{\n", position) else ""
    inner = r'[ \t]*["}\]]' + deeper
    broken = re.compile(rf".*(?:\n(?:{inner}).*)*").match(text, position)
    assert broken
    return broken.end()
