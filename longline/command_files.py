"""What `feed` is given: JSON Lines, a JSON array, indented objects, or a list of seeds."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from longline.client.batch import Batch
from longline.inputs import Lines, content_of, seeds_in
from shared.errors import LonglineError
from shared.parsing import Rejected

_JSON_START = re.compile(r"\{|\[(?![\da-fA-F:]+:[\da-fA-F]*\])")  # Not an IPv6 address.
_BETWEEN = re.compile(r"(?:[\s,\ufeff]|(?:#|// ).*)*")


def is_json(text: str) -> bool:
    return _JSON_START.match(text.lstrip()) is not None


def read_commands(lines: Lines, name: str, defaults: dict[str, Any], batch: Batch) -> None:
    """Check and add every command. Of the `defaults`, an action takes only `appid`."""
    rest = itertools.dropwhile(lambda line: not content_of(line[1]), lines)
    if (first := next(rest, None)) is None:
        raise LonglineError(f"There is no command or URL in {name}.")
    all_lines = itertools.chain([first], rest)
    if not is_json(content_of(first[1])):
        return _read_seeds(all_lines, name, defaults, batch)
    own = {key: defaults[key] for key in defaults.keys() & {"appid"}}
    for number, message in _values(all_lines, name):
        try:
            if not isinstance(message, dict):
                raise Rejected("a command is a JSON object, and this is another kind of value")
            batch.add((own if message.keys() & {"action", "stats"} else defaults) | message)
        except Rejected as error:
            raise Rejected(f"{name}, line {number}: {error}") from None
    if not batch.commands:
        raise LonglineError(f"There is no command in {name}.")
    return None


def _read_seeds(lines: Lines, name: str, fields: dict[str, Any], batch: Batch) -> None:
    if not fields.keys() >= {"appid", "crawlid"}:
        raise LonglineError(
            f"No JSON command starts {name}. If it is a list of seeds, give --appid and --crawlid."
        )
    batch.add_seeds(fields, seeds_in(lines, name))
    if not batch.seeds:
        raise LonglineError(f"There is no URL in {name}.")


def _values(lines: Iterator[tuple[int, str]], name: str) -> Iterator[tuple[int, Any]]:
    """A line at a time, until one is not a whole object. The rest is then read at once."""
    for number, line in lines:
        if not (text := content_of(line)):
            continue
        try:
            value = from_json(text, allow_inf_nan=False) if text[0] != "[" else None
        except ValueError:
            value = None
        if value is None:
            yield from _spread(line + "".join(more for _, more in lines), number, name)
            return
        yield number, value


def _refuse(constant: str) -> None:
    raise Rejected(f"{constant} is not valid JSON: write a number, or null")


def _spread(text: str, first: int, name: str) -> Iterator[tuple[int, Any]]:
    """The values of a text, and the members of its outermost arrays, with their line numbers."""
    decode, number, counted = json.JSONDecoder(parse_constant=_refuse).raw_decode, first, 0
    position, in_array = 0, False
    while (gap := _BETWEEN.match(text, position)) and (position := gap.end()) < len(text):
        if text[position] == ("]" if in_array else "["):
            position, in_array = position + 1, not in_array
            continue
        number, counted = number + text.count("\n", counted, position), position
        try:
            value, position = decode(text, position)
        except json.JSONDecodeError as error:
            place = f"line {first + error.lineno - 1}, column {error.colno}"
            problem = f"{error.msg.removesuffix(' at')} at {place}"
            raise Rejected(f"{name}, line {number}: not valid JSON ({problem})") from None
        except Rejected as error:
            raise Rejected(f"{name}, line {number}: {error}") from None
        except (ValueError, RecursionError):
            raise Rejected(f"{name}, line {number}: a value is too deep or too long") from None
        yield number, value
    if in_array:
        raise Rejected(f"{name} ends before its array does. Is it cut short?")
