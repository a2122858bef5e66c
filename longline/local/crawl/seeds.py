"""What a local crawl starts from: URLs, and commands with fields of their own."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic_core import to_json

from longline.inputs.command_spool import encode, plain_urls, seed_commands
from longline.inputs.files import read_lines
from longline.inputs.lines import BadLines, InputRow, name_of
from longline.inputs.reader import read_entries
from longline.inputs.url_lists import check_url, shown
from longline.local.crawl.plan import Plan
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.commands import CrawlKey


class LocalSeeds:
    """Puts a file's entries in the order that a saved state counts: each URL once, then commands.

    They cannot be spooled: their ids are known only once a worker has loaded the spider.
    """

    def __init__(self, plan: Plan, parse: Callable[[bytes], object]) -> None:
        self.bad = BadLines(name_of(plan.seed_file or ""))
        self._commands: list[InputRow] = []
        self._has_file = plan.seed_file is not None
        for url in plan.urls:
            try:
                check_url(url)
            except ValueError as error:
                raise LonglineError(f"{shown(url)}: {error}") from None
        defaults, self._options = plan.defaults, plan.options

        def add_row(row: InputRow) -> None:
            fields = _own_fields(row.fields)
            plan.check_repeating(fields, f"{name_of(plan.seed_file or '')}, line {row.number}: ")
            if plan.is_tracked and fields.get("track", True) is None:
                del fields["track"]
            if row.is_row and defaults.get("attrs"):
                fields["attrs"] = defaults["attrs"] | fields["attrs"]
            if "formats" in fields:
                fields["formats"] = plan.formats_for(fields["formats"])
            parse(encode(defaults | fields))
            self._commands.append(InputRow(row.number, fields))

        lines: Iterable[tuple[int, str]] = plan.seed_lines or ()
        if plan.seed_lines is None and plan.seed_file is not None:
            lines = read_lines(plan.seed_file)
        listed = plain_urls(read_entries(lines, self.bad), add_row, self.bad)
        self._urls = list(dict.fromkeys([*map(str.strip, plan.urls), *listed]))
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

    def crawls(self, ids: dict[str, Any]) -> set[CrawlKey]:
        """That of `ids` or the options, and each that a command names."""
        ids = ids | self._options
        named = [{}, *(entry.fields for entry in self._commands)]
        return {CrawlKey(*(own.get(name, ids[name]) for name in CrawlKey._fields)) for own in named}

    def commands(self, defaults: dict[str, Any]) -> Iterator[bytes]:
        """The same ones in the same order each time: a saved state counts them."""
        defaults = defaults | self._options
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
        if name not in ("more", "uuid") and not (name in CrawlKey._fields and value is None)
    }
