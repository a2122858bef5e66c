"""The lists that a corpus has beside its Markdown files."""

import json
import re
from collections.abc import Iterable, Iterator

from longline.writers.markdown.front_matter import MARK, as_yaml
from longline.writers.markdown.names import page_name
from longline.writers.spools import DiskMap

_ENTRY = re.compile(rb'- (\{url: ("(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-f]{4})*"), .*\})\s*')


def entries_in(lines: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """The name of each page in a list's file, and what is said of it."""
    for match in filter(None, map(_ENTRY.fullmatch, lines)):
        url = json.loads(match[2].decode(errors="replace"), strict=False)
        yield page_name(url), match[1].decode(errors="replace")


class PageList:
    """A YAML file with a line for each of some pages. Iterating gives its content, in pieces."""

    def __init__(self, heading: str) -> None:
        self._heading, self._lines = heading, DiskMap()

    def put(self, name: str, url: str, **facts: str) -> None:
        self._lines.put(name, as_yaml({"url": url, **facts}))

    def remove(self, name: str) -> None:
        self._lines.remove(name)

    def inherit(self, earlier: Iterable[bytes], settled: DiskMap) -> None:
        """Take over the lines of an earlier file, but for the pages whose names are `settled`."""
        for name, entry in entries_in(earlier):
            if settled.get(name) is None:
                self._lines.put(name, entry)

    def __bool__(self) -> bool:
        return next(self._lines.items(), None) is not None

    def __iter__(self) -> Iterator[bytes]:
        yield MARK + f"{self._heading}:\n".encode()
        for _, line in self._lines.items():
            yield f"- {line}\n".encode()

    def close(self) -> None:
        self._lines.close()
