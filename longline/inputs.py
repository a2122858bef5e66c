"""The files that users bring: lists of seeds."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from shared.errors import LonglineError
from shared.urls import parse_seed

_URLS_PER_COMMAND = 5_000
_URL_BYTES_PER_COMMAND = 300_000


def read_seeds(urls: list[str], file: str | None) -> list[str]:
    """The URLs given directly, then those of the file, each once. All are checked first."""
    named = [(f"`{url}`", url) for url in urls]
    if file is not None:
        try:
            data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
            lines = enumerate(data.decode("utf-8-sig").splitlines(), 1)
        except (OSError, UnicodeDecodeError) as error:
            raise LonglineError(f"Cannot read {file}: {error}") from None
        named += [(f"{file}, line {n}", line) for n, line in lines if line.strip()[:1] not in ("", "#")]
    for place, text in named:
        try:
            parse_seed(text)
        except ValueError as error:
            raise LonglineError(f"{place}: {error}") from None
    return list(dict.fromkeys(text.strip() for _, text in named))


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
