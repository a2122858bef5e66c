"""Where a result is in its Kafka topic, as one small number, and whose result a record is.

A place holds an offset, a partition and a few bits of the record's key. It is never 0.
"""

import zlib
from collections.abc import Sequence

from pydantic_core import from_json, to_json

from longline_shared.protocol.commands import CrawlKey
from longline_shared.urls import digest

OWNER_HEADER = "longline-crawl"
"""On an item whose own fields hide its crawl's ids."""

_CHECK_BITS, _PARTITION_BITS = 6, 14
_LONGEST_IDS = 2_000


def place_of(partition: int, offset: int, key: bytes) -> int:
    check = (zlib.crc32(key) >> 16) % ((1 << _CHECK_BITS) - 1) + 1
    return (offset << _PARTITION_BITS | partition) << _CHECK_BITS | check


def locate(place: int) -> tuple[int, int]:
    """Its partition and its offset."""
    offset, partition = divmod(place >> _CHECK_BITS, 1 << _PARTITION_BITS)
    return partition, offset


def as_bytes(place: int) -> bytes:
    """Seven at most, while the offset is below 68 billion."""
    return place.to_bytes((place.bit_length() + 7) // 8)


def owner_mark(key: CrawlKey) -> bytes:
    return digest(to_json(key), 16)


def belongs_to(key: CrawlKey, value: bytes, headers: Sequence[tuple[str, bytes]]) -> bool:
    """A topic that was recreated, or lost its end, has other records at a crawl's places."""
    if headers and (mark := dict(headers).get(OWNER_HEADER)):
        return mark == owner_mark(key)
    try:
        ids = from_json(value[:_LONGEST_IDS], allow_partial=True, cache_strings="keys")
        return (ids["appid"], ids["crawlid"], ids["spiderid"]) == key
    except (ValueError, KeyError, TypeError):
        return False
