"""Filling a batch from the file that `feed` is given."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from longline.inputs.command_spool import CommandSpool
from longline.inputs.lines import BadLines, InputRow, Lines
from longline.inputs.reader import read_entries
from longline_shared.errors import LonglineError, Rejected


def fill(batch: CommandSpool, lines: Lines, defaults: dict[str, Any], bad: BadLines) -> None:
    """Add every good line. Of the `defaults`, an action takes only `appid`."""
    entries = read_entries(lines, bad)
    if (first := next(entries, None)) is None:
        raise bad.nothing_usable()
    entries = itertools.chain([first], entries)
    if isinstance(first, InputRow) and not first.is_row:
        own = {key: defaults[key] for key in defaults.keys() & {"appid"}}
        for entry in entries:
            assert isinstance(entry, InputRow)
            is_action = entry.fields.keys() & {"action", "stats"}
            _add(batch, entry.number, (own if is_action else defaults) | entry.fields, bad)
    elif defaults.keys() >= {"appid", "crawlid"}:
        batch.add_seeds(defaults, _adding_rows(batch, entries, defaults, bad))
    else:
        raise LonglineError(
            f"No JSON command starts {bad.name}. If it is a list of seeds, give --appid and "
            "--crawlid."
        )
    if not (batch.commands or batch.seeds):
        raise bad.nothing_usable()


def _adding_rows(
    batch: CommandSpool, entries: Iterable[str | InputRow], defaults: dict[str, Any], bad: BadLines
) -> Iterator[str]:
    """The plain URLs. A row has `attrs` of its own, and so needs a command of its own."""
    fields = {key: value for key, value in defaults.items() if key != "uuid"} | {"more": True}
    for entry in entries:
        if isinstance(entry, str):
            yield entry
        else:
            attrs = (defaults.get("attrs") or {}) | entry.fields["attrs"]
            _add(batch, entry.number, fields | entry.fields | {"attrs": attrs}, bad)


def _add(batch: CommandSpool, number: int, message: dict[str, Any], bad: BadLines) -> None:
    try:
        batch.add(message)
    except Rejected as error:
        bad.add(number, error)
