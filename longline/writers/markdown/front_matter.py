"""YAML in which every string is quoted and on one line, so that no reader takes it for more."""

import codecs
import re
from functools import lru_cache
from typing import Any, BinaryIO

from pydantic_core import to_json

from longline.writers.records import Fields, unused

MARK = b"---\ngenerator: longline\n"
"""Each file of a corpus starts with this, and no file without it is ever replaced."""

_BARE_KEY = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)\Z)[a-z][a-z0-9_]*")
_is_bare = lru_cache(maxsize=1_024)(_BARE_KEY.fullmatch)
_NOT_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
"""JSON leaves these as they are. YAML refuses them, or reads them as line breaks."""
_MAX_KEY = 1_000
"""A longer one must be announced by a question mark."""


def read_mark(file: BinaryIO) -> bool:
    """Whether a file starts with MARK, even after git or an editor has saved it for Windows."""
    start = file.readline(len(MARK)) + file.readline(len(MARK))
    return start.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") == MARK


def front_matter(fields: Fields) -> bytes:
    lines = (
        _pair(unused(name, fields) if name == "generator" else name, value, "\n")
        for name, value in fields.items()
    )
    return MARK + "\n".join([*lines, "---\n"]).encode()


def as_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join([_pair(name, each, " ") for name, each in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_yaml, value)) + "]"
    if isinstance(value, float):  # To YAML 1.1, an exponent without a point is a string.
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))
    text = to_json(value).decode()
    if text.isprintable():
        return text
    return _NOT_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _pair(name: str, value: Any, gap: str) -> str:
    key = name if len(name) < 100 and _is_bare(name) else as_yaml(name)
    return f"{key if len(key) < _MAX_KEY else f'? {key}{gap}'}: {as_yaml(value)}"
