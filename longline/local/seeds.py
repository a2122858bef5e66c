"""What a local crawl starts from: URLs, and commands with fields of their own."""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic_core import to_json

from longline.inputs.command_spool import encode
from longline.inputs.lines import (
    BadLines,
    InputRow,
    check_url,
    name_of,
    read_lines,
    seed_commands,
    shown,
)
from longline.inputs.reader import read_entries
from longline.local.crawl.plan import Plan
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.commands import default_crawl

Key = tuple[str, ...]
"""A crawl's `appid`, `crawlid` and `spiderid`."""

IDS = ("appid", "crawlid", "spiderid")


class LocalSeeds:
    """`parse` raises Rejected for a command that the intake would refuse."""

    def __init__(self, plan: Plan, parse: Callable[[bytes], object]) -> None:
        self.bad = BadLines(name_of(plan.seed_file or ""))
        self._commands: list[InputRow] = []
        self._has_file = plan.seed_file is not None
        for url in plan.urls:
            try:
                check_url(url)
            except ValueError as error:
                raise LonglineError(f"{shown(url)}: {error}") from None
        urls = [url.strip() for url in plan.urls]
        defaults = default_crawl(plan.spider if plan.is_built_in else "own") | plan.options
        lines = () if plan.seed_file is None else read_lines(plan.seed_file)
        for entry in read_entries(lines, self.bad):
            if isinstance(entry, str):
                urls.append(entry)
                continue
            try:
                fields = _own_fields(entry.fields)
                parse(encode(defaults | fields))
                self._commands.append(InputRow(entry.number, fields))
            except Rejected as error:
                self.bad.add(entry.number, error)
        self._urls = list(dict.fromkeys(urls))
        self._refuse_empty_file()

    def _refuse_empty_file(self) -> None:
        if self._has_file and not (self._urls or self._commands):
            raise self.bad.nothing_usable()

    @property
    def identity(self) -> list[Any]:
        """What must be the same for a crawl to resume."""
        return [*self._urls, *(entry.fields for entry in self._commands)]

    def keep_those_of(self, spider: str) -> None:
        """Nothing would ever fetch a command for another spider."""
        given, self._commands = self._commands, []
        for entry in given:
            if entry.fields.get("spiderid", spider) == spider:
                self._commands.append(entry)
            else:
                self.bad.add(entry.number, f"spiderid: this crawl runs {spider}. See --spider.")
        self._refuse_empty_file()

    def crawls(self, ids: dict[str, Any]) -> set[Key]:
        """That of `ids`, and each that a command names."""
        named = [{}, *(entry.fields for entry in self._commands)]
        return {tuple(fields.get(name, ids[name]) for name in IDS) for fields in named}

    def commands(self, defaults: dict[str, Any]) -> Iterator[bytes]:
        """The same ones in the same order each time: a saved state counts them."""
        yield from seed_commands(defaults, self._urls)
        for entry in self._commands:
            yield to_json(defaults | entry.fields)
        if not self._urls:  # With no seeds at all, the spider's own `start()` runs.
            yield to_json(defaults | {"urls": []} if self._commands else defaults)


def _own_fields(message: dict[str, Any]) -> dict[str, Any]:
    """Without `more` and `uuid`: no later command can come, and nobody reads replies."""
    if message.get("action") is not None or message.get("stats") is not None:
        raise Rejected("an action needs a cluster: send it with `longline feed`")
    return {
        name: value
        for name, value in message.items()
        if name not in ("more", "uuid") and not (name in IDS and value is None)
    }
