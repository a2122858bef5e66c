"""Staging seeds and commands: all are checked before any is sent, however many there are."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from pydantic_core import PydanticSerializationError, to_json

from longline.inputs.lines import BadLines, InputRow, Lines
from longline.inputs.reader import read_entries
from longline.inputs.url_lists import check_url
from longline_shared.actions.base import Action
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.commands import MAX_COMMAND_BYTES
from longline_shared.protocol.parsing import Seeds

_IN_MEMORY = 4_000_000
_URLS_PER_COMMAND, _URL_BYTES_PER_COMMAND = 5_000, 300_000
"""A saved `--state` counts commands, and so depends on these."""


def encode(message: dict[str, Any]) -> bytes:
    try:
        return to_json(message)
    except PydanticSerializationError as error:
        raise Rejected(f"the command has no JSON form: {error}") from None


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


def plain_urls(
    entries: Iterable[str | InputRow], add_row: Callable[[InputRow], None], bad: BadLines
) -> Iterator[str]:
    """The URLs among a file's entries. The others go to `add_row`, which may raise Rejected."""
    for entry in entries:
        if isinstance(entry, str):
            yield entry
        else:
            try:
                add_row(entry)
            except Rejected as error:
                bad.add(entry.number, error)


class CommandSpool:
    """Holds checked commands, past a few megabytes in a temporary file. `add` raises Rejected.

    Neighbours that differ only in their `url` travel as one command with `urls`, which has the
    same effect for a small part of the cost.
    """

    def __init__(self, parse: Callable[[bytes], Seeds | Action]) -> None:
        self._parse = parse
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._shape, self._fields = b"", dict[str, Any]()
        self._urls: list[str] = []
        self.commands = self.seeds = self.size = 0

    def add(self, message: dict[str, Any]) -> None:
        url = message.get("url")
        shape = encode(message | {"url": None}) if isinstance(url, str) else b""
        if shape and shape == self._shape and len(self._urls) < _URLS_PER_COMMAND:
            self._urls.append(self._checked(url, "url"))
        else:
            parsed = self._parse(data := encode(message))
            self._write_gathered()
            if isinstance(parsed, Seeds) and url and not message.keys() & {"uuid", "urls"}:
                self._shape, self._urls = shape, [url]
                self._fields = {key: value for key, value in message.items() if key != "url"}
            else:
                self._write(data)
            self.seeds += len(parsed.seeds) if isinstance(parsed, Seeds) else 0
        self.commands += 1

    def add_seeds(self, fields: dict[str, Any], urls: Iterable[str]) -> None:
        """`more` holds back the crawl's end until the last of them has been applied."""
        self._parse(encode(fields | {"urls": []}))
        self._write_gathered()
        checked = map(self._checked, urls, map("urls[{}]".format, itertools.count()))
        for data in seed_commands(fields | {"more": True, "uuid": None}, checked):
            self._write(data)
        self._write_gathered()
        self._write(encode(fields | {"urls": []}))

    def fill(self, lines: Lines, defaults: dict[str, Any], bad: BadLines) -> None:
        """Add every good line of a file. Of the `defaults`, an action takes only `appid`."""
        for_action = {key: defaults[key] for key in defaults.keys() & {"appid"}}
        for_row = {key: value for key, value in defaults.items() if key != "uuid"} | {"more": True}

        def add_row(row: InputRow) -> None:
            if row.is_row:  # It has `attrs` of its own, and so needs a command of its own.
                attrs = (defaults.get("attrs") or {}) | row.fields["attrs"]
                self.add(for_row | row.fields | {"attrs": attrs})
            else:
                is_action = row.fields.keys() & {"action", "stats"}
                self.add((for_action if is_action else defaults) | row.fields)

        entries = read_entries(lines, bad)
        if (first := next(entries, None)) is None:
            raise bad.nothing_usable()
        urls = plain_urls(itertools.chain([first], entries), add_row, bad)
        if isinstance(first, InputRow) and not first.is_row:
            list(urls)  # A file of commands has none.
        elif defaults.keys() >= {"appid", "crawlid"}:
            self.add_seeds(defaults, urls)
        else:
            raise LonglineError(
                f"No JSON command starts {bad.name}. If it is a list of seeds, give --appid and "
                "--crawlid."
            )
        if not (self.commands or self.seeds):
            raise bad.nothing_usable()

    def _checked(self, url: Any, field: str) -> str:
        if not isinstance(url, str):
            raise Rejected(f"{field}: input should be a valid string")
        try:
            check_url(url)
        except ValueError as error:
            raise Rejected(f"{field}: {error}") from None
        self.seeds += 1
        return url

    def _write_gathered(self) -> None:
        if len(self._urls) == 1:
            self._write(encode(self._fields | {"url": self._urls[0]}))
        else:
            for data in seed_commands(self._fields, self._urls):
                self._write(data)
        self._shape, self._urls = b"", []

    def _write(self, data: bytes) -> None:
        if len(data) > MAX_COMMAND_BYTES:
            raise Rejected("the command's fields leave too little room for its URLs")
        self.size += self._file.write(data + b"\n")

    def __iter__(self) -> Iterator[bytes]:
        self._write_gathered()
        self._file.seek(0)
        return (line[:-1] for line in self._file)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
