"""Reading a record, and telling a built-in spider's page from a custom spider's item."""

import json
from collections.abc import Container
from typing import Any

from pydantic_core import from_json, to_json

from longline.terminal import printable
from longline_shared.errors import LonglineError
from longline_shared.protocol.commands import BUILT_IN_SPIDERS

Fields = dict[str, Any]


def fields_of(record: bytes) -> Fields:
    try:
        fields = from_json(record, cache_strings="keys")
    except ValueError:
        try:  # An item may be nested more deeply than the quick parser allows.
            fields = json.loads(record)
            to_json(fields)
        except (ValueError, RecursionError):
            fields = None
    if not isinstance(fields, dict):
        raise LonglineError(f"A record is not a JSON object: {record[:80]!r}")
    return fields


def is_page(fields: Fields) -> bool:
    """An item may have a field of any name, so one alone does not tell."""
    return (
        isinstance(spider := fields.get("spiderid"), str)
        and spider in BUILT_IN_SPIDERS
        and isinstance(fields.get("url"), str)
        and isinstance(fields.get("status_code"), int)
    )


def change_of(page: Fields) -> str | None:
    """What a tracked crawl says has happened to the page. None for any other crawl's."""
    change = page.get("change")
    return change if change in ("new", "changed", "removed") else None


def require(page: Fields, needed: str, product: str) -> None:
    if needed not in page:
        raise LonglineError(
            f"{product} needs each page's `{needed}`, and {printable(page['url'][:200])} has none. "
            f'Crawl with "formats": ["{needed}"], or --format {needed}.'
        )


def unused(name: str, taken: Container[str]) -> str:
    """The name, with underscores after it until it is not in `taken`."""
    while name in taken:
        name += "_"
    return name
