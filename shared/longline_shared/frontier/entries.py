"""How a request is written in a queue.

An entry is a header that its whole group shares, then its own item:

    header  flags (1 byte), strikes (1), options id (8), the seed's time (8), depth (4)
    item    fingerprint (10), then by kind:
              LINK     the URL's path and query; the origin is in the lane's name
              SEED     a tag (8) that its command gives it, then the path and query
              REQUEST  its id (16), then its URL and the rest of the Scrapy request, each packed
              START    a tag (8); it stands for a call of the spider's `start()`

An options id names a command's options as JSON or, for a seed's descendants, `>` followed by the id
of those options and the seed's lineage. So any number of seeds share one copy of the options.
"""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import msgpack

from longline_shared.urls import FINGERPRINT_SIZE, digest, domain_of

TAG_SIZE = 8
ID_SIZE = 16
NO_ORIGIN = "-"
MAX_RANK = 2**40

_HEADER = struct.Struct(">BB8sdI")
_TRACKED = 1
_OPTIONS_ID_SIZE = 8
_DERIVED = b">"


class Kind(IntEnum):
    LINK = 0
    SEED = 1
    REQUEST = 2
    START = 3


@lru_cache(maxsize=1024)
def spider_key(name: str) -> str:
    """A spider's name as it stands in a key: without spaces, colons or braces."""
    return quote(name, safe="")


class Entry(NamedTuple):
    kind: Kind
    tracked: bool
    """Whether the duplicate filter knows of it."""
    strikes: int
    """How many workers died while they held it."""
    options_id: bytes
    seed_time: float
    depth: int
    item: bytes

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError if the data is not an entry."""
        if len(data) <= _HEADER.size + FINGERPRINT_SIZE:
            raise ValueError("the entry is too short")
        flags, strikes, options_id, seed_time, depth = _HEADER.unpack_from(data)
        kind, tracked = Kind(flags >> 1), bool(flags & _TRACKED)
        return cls(kind, tracked, strikes, options_id, seed_time, depth, data[_HEADER.size :])


@lru_cache(maxsize=64)
def _options_id(options: bytes) -> bytes:
    return digest(options, _OPTIONS_ID_SIZE)


def options_of(data: bytes, stored: dict[bytes, Any]) -> tuple[bytes, bytes]:
    """An encoded entry's options and lineage, out of those that take.lua gave with it."""
    text = stored.get(data[2 : 2 + _OPTIONS_ID_SIZE]) or b""
    if not text.startswith(_DERIVED):
        return text, b""
    return stored.get(text[1 : 1 + _OPTIONS_ID_SIZE]) or b"", text[1 + _OPTIONS_ID_SIZE :]


def id_of(run: str, kind: Kind, seed_time: float, item: bytes) -> bytes:
    """The same on every replay of a request, and new for a deliberate refetch."""
    if kind is Kind.REQUEST:
        return item[FINGERPRINT_SIZE : FINGERPRINT_SIZE + ID_SIZE]
    if kind is Kind.LINK:
        return digest(b"%b%b%d" % (run.encode(), item[:FINGERPRINT_SIZE], seed_time), ID_SIZE)
    return digest(run.encode() + item[: FINGERPRINT_SIZE + TAG_SIZE], ID_SIZE)


def request_item(fingerprint: bytes, id: bytes, url: str, rest: bytes) -> bytes:
    return b"".join((fingerprint, id, msgpack.packb(url), rest))


def split_item(origin: str, kind: Kind, item: bytes) -> tuple[str, bytes]:
    """The request's URL, and the packed rest of a REQUEST. Raises ValueError."""
    if kind is Kind.LINK:
        return origin + item[FINGERPRINT_SIZE:].decode(), b""
    if kind is Kind.SEED:
        return origin + item[FINGERPRINT_SIZE + TAG_SIZE :].decode(), b""
    if kind is Kind.START:
        return "", b""
    try:
        msgpack.unpackb(item[FINGERPRINT_SIZE + ID_SIZE :])
    except msgpack.ExtraData as both:
        return str(both.unpacked), both.extra
    raise ValueError("the entry has no request")


class Profile(NamedTuple):
    """What the entries of a group have in common, apart from their origin."""

    run: str
    spider: str
    priority: int
    options: bytes
    """The crawl's options, as JSON."""
    seed_time: float
    kind: Kind
    timeout: float
    """The dedupe timeout in seconds; 0 is for ever."""
    depth: int = 0
    rank: int = 0
    """Within a crawl, lower goes first."""
    tracked: bool = True
    filtered: bool = True
    """Whether to leave out duplicates. Needs `tracked`."""
    front: bool = False
    delay: float = 0
    continues: bool = False
    """A redirect or a retry: it takes its parent's place, so a full Redis admits it."""
    lineage: bytes = b""
    """For a seed's descendants, what they know of that seed, as JSON."""


@dataclass(slots=True)
class Group:
    """Entries for one lane."""

    profile: Profile
    origin: str
    items: list[bytes] = field(default_factory=list)
    once: list[bytes] = field(default_factory=list)
    """Empty, or for each item a key under which it is admitted only once, filtered or not."""
    parent: bytes = b""
    """For a redirect or a retry, the token of the lease that it continues, if on the same shard."""

    @property
    def domain(self) -> str:
        return NO_ORIGIN if self.origin == NO_ORIGIN else domain_of(self.origin)

    def select(self, indexes: list[int]) -> "Group":
        once = [self.once[i] for i in indexes] if self.once else []
        return Group(self.profile, self.origin, [self.items[i] for i in indexes], once)


def admit_arguments(groups: list[Group]) -> dict[str, Any]:
    """The `groups` and `options` of admit.lua."""
    options: dict[bytes, bytes] = {}
    encoded: dict[Profile, tuple[Any, ...]] = {}
    rows = []
    for group in groups:
        p = group.profile
        if (shared := encoded.get(p)) is None:
            options_id = _options_id(p.options)
            options[options_id] = p.options
            if p.lineage:
                derived = _DERIVED + options_id + p.lineage
                options[options_id := digest(derived, _OPTIONS_ID_SIZE)] = derived
            flags, rank = p.kind << 1 | p.tracked, max(-MAX_RANK, min(p.rank, MAX_RANK))
            shared = encoded[p] = (
                f"{p.run} {spider_key(p.spider)} {p.priority} {rank}",
                _HEADER.pack(flags, 0, options_id, p.seed_time, p.depth),
                (p.filtered, p.timeout * 1000, p.front, p.delay * 1000, p.continues),
            )
        lane = f"{shared[0]} {group.domain} {group.origin}"
        rows.append((lane, shared[1], group.items, group.once, *shared[2], group.parent))
    return {"groups": rows, "options": options}
