"""Keeping a reply within one record, by leaving out the least of what it lists."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

MAX_REPLY_BYTES = 1_047_000
"""A Kafka broker's default limit on a record, less room for the framing and the envelope."""

Listing = list[Any] | dict[str, Any]


def size_of(value: Any) -> int:
    return len(to_json(value))


def fitted(reply: dict[str, Any], *listings: Listing) -> dict[str, Any]:
    """Shorten the listings, which are parts of the reply, until it fits, and mark it if need be.

    The first listing is emptied first, and each from its end. Totals in a dictionary stay.
    """
    removals = (size for listing in listings for size in _remove_from(listing))
    while (excess := size_of(reply) - MAX_REPLY_BYTES) > 0:
        reply["truncated"], freed = True, 0
        while freed < excess / 2:  # A listing may be in the reply twice.
            if (size := next(removals, None)) is None:
                return reply
            freed += size
    return reply


def _remove_from(listing: Listing) -> Iterator[int]:
    if isinstance(listing, list):
        while listing:
            yield size_of(listing.pop()) + len(",")
    else:
        for key in reversed([key for key, value in listing.items() if isinstance(value, dict)]):
            yield size_of({key: listing.pop(key)})
