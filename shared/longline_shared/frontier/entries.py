"""How a request is written in a queue.

An entry is a header that its whole group shares, then its own payload:

    header  flags (1 byte), strikes (1), options id (8), the seed's time (8), depth (4)
    payload fingerprint (10), then by kind:
              LINK     the URL's path and query; the origin is in the lane's name
              SEED     a tag (8) that its command gives it, then the path and query
              REQUEST  its id (16), then its URL and the rest of the Scrapy request, each packed
              START    a tag (8); it stands for a call of the spider's `start()` or, in a tracked
                       crawl, for a recall of the URLs that it knows

From the lowest bit up, the flags are: tracked (1), kind (2), revisit (1) and doubts (4).

An options id names a command's options as JSON or, for a seed's descendants, `>` followed by the id
of those options and the seed's lineage. So any number of seeds share one copy of the options.
"""

import re
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import msgpack
from pydantic_core import from_json

from longline_shared.urls import FINGERPRINT_SIZE, digest, domain_of

TAG_SIZE = 8
ID_SIZE = 16
NO_ORIGIN = "-"
MAX_RANK = 2**40

SUSPECT_STRIKES = 2
"""A request that this many workers held as they died is tried in ever smaller groups."""

_HEADER_FIELDS = {"FLAGS": "B", "STRIKES": "B", "OPTIONS_ID": "8s", "SEED_TIME": "d", "DEPTH": "I"}
_HEADER = struct.Struct(">" + "".join(_HEADER_FIELDS.values()))
_TRACKED, _KIND, _REVISIT, _DOUBT = 1, 2, 8, 16
_OPTIONS_ID_SIZE = struct.calcsize(_HEADER_FIELDS["OPTIONS_ID"])
_DERIVED = b">"
_JOB_SUFFIX = re.compile(r"@[0-9a-f]{10}$")


class Kind(IntEnum):
    """What an entry's payload holds."""

    LINK = 0
    SEED = 1
    REQUEST = 2
    START = 3


class RecallStage(IntEnum):
    """A tracked run's recalls, in their order. Each is the tag of a START entry."""

    FIRST = 1
    """All that descends from the run's seeds."""
    LAST = 2
    """What is left once the run has nothing else to do."""


class AdmitResult(IntEnum):
    """The letter with which admit.lua answers for one request."""

    ADMITTED = ord("A")
    """Or purged at once."""
    DUPLICATE = ord("D")
    NO_ROOM = ord("F")
    TURNED_AWAY = ord("T")
    """It was to be remembered, and its run takes no more requests."""


_SIZES = (struct.calcsize(">" + code) for code in _HEADER_FIELDS.values())
_OFFSETS = dict(zip(_HEADER_FIELDS, accumulate(_SIZES, initial=0), strict=False))

OPTIONS_ID = slice(_OFFSETS["OPTIONS_ID"], _OFFSETS["OPTIONS_ID"] + _OPTIONS_ID_SIZE)
"""Where an encoded entry has it."""

_PAYLOAD_AT = _HEADER.size
_MEANINGS = [
    (
        Kind(flags % _REVISIT // _KIND),
        bool(flags & _TRACKED),
        bool(flags & _REVISIT),
        flags // _DOUBT,
    )
    for flags in range(256)
]

LUA_CONSTANTS: dict[str, int | str] = {
    **{f"{name}_AT": offset + 1 for name, offset in _OFFSETS.items()},
    **{result.name: chr(result) for result in AdmitResult},
    "HEADER_SIZE": _HEADER.size,
    "OPTIONS_ID_SIZE": _OPTIONS_ID_SIZE,
    "FINGERPRINT_SIZE": FINGERPRINT_SIZE,
    "ID_SIZE": ID_SIZE,
    "TRACKED": _TRACKED,
    "REVISIT": _REVISIT,
    "DOUBT": _DOUBT,
    "TAG_SIZE": TAG_SIZE,
    "LAST_RECALL": RecallStage.LAST.value,
    "KIND_BITS": _REVISIT - _KIND,
    "SEED_KIND": Kind.SEED * _KIND,
    "REQUEST_KIND": Kind.REQUEST * _KIND,
    "DERIVED": _DERIVED.decode(),
    "NO_ORIGIN": NO_ORIGIN,
    "SUSPECT_STRIKES": SUSPECT_STRIKES,
}
"""What the scripts know of all this."""


@lru_cache(maxsize=1024)
def spider_key(name: str) -> str:
    """A spider's name as it stands in a key: without spaces, colons or braces."""
    return quote(name, safe="")


def job_queue(spider: str, run: str) -> str:
    """What a job's requests have in the place of a spider, so that only its instances take them."""
    return f"{spider}@{run}"


def spider_of(queue: str) -> str:
    return _JOB_SUFFIX.sub("", queue)


class Entry(NamedTuple):
    """One queued request, decoded."""

    kind: Kind
    tracked: bool
    """Whether the duplicate filter knows of it."""
    strikes: int
    """How many workers died while they held it."""
    options_id: bytes
    seed_time: float
    depth: int
    payload: bytes
    is_revisit: bool = False
    """Its page has been published, and is fetched again only for its links."""
    doubts: int = 0
    """How often it has failed while its site was too shaky for it to be blamed."""

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Raises ValueError if the data is not an entry."""
        if len(data) <= _PAYLOAD_AT + FINGERPRINT_SIZE:
            raise ValueError("the entry is too short")
        flags, strikes, options_id, seed_time, depth = _HEADER.unpack_from(data)
        kind, tracked, is_revisit, doubts = _MEANINGS[flags]
        payload = data[_PAYLOAD_AT:]
        # A NamedTuple's own constructor takes three times as long.
        return tuple.__new__(
            cls, (kind, tracked, strikes, options_id, seed_time, depth, payload, is_revisit, doubts)
        )


@lru_cache(maxsize=64)
def _options_id(options: bytes) -> bytes:
    return digest(options, _OPTIONS_ID_SIZE)


def options_of(options_id: bytes, stored: dict[bytes, Any]) -> tuple[bytes, bytes]:
    """The options and lineage that an id names, out of those that take.lua gave."""
    text = stored.get(options_id) or b""
    if not text.startswith(_DERIVED):
        return text, b""
    return stored.get(text[1 : 1 + _OPTIONS_ID_SIZE]) or b"", text[1 + _OPTIONS_ID_SIZE :]


def id_of(run: str, kind: Kind, seed_time: float, payload: bytes) -> bytes:
    """The same on every replay of a request, and new for a deliberate refetch."""
    if kind is Kind.REQUEST:
        return payload[FINGERPRINT_SIZE : FINGERPRINT_SIZE + ID_SIZE]
    if kind is Kind.LINK:
        return digest(b"%b%b%d" % (run.encode(), payload[:FINGERPRINT_SIZE], seed_time), ID_SIZE)
    return digest(run.encode() + payload[: FINGERPRINT_SIZE + TAG_SIZE], ID_SIZE)


def id_on_retry(id: bytes) -> bytes:
    """The id that a request has once a `retry` action has queued it again."""
    return digest(id + b"again", ID_SIZE)


def request_payload(fingerprint: bytes, id: bytes, url: str, rest: bytes) -> bytes:
    return b"".join((fingerprint, id, msgpack.packb(url), rest))


def split_payload(origin: str, kind: Kind, payload: bytes) -> tuple[str, bytes]:
    """The request's URL, and the packed rest of a REQUEST. Raises ValueError."""
    if kind is Kind.LINK:
        return origin + payload[FINGERPRINT_SIZE:].decode(), b""
    if kind is Kind.SEED:
        return origin + payload[FINGERPRINT_SIZE + TAG_SIZE :].decode(), b""
    if kind is Kind.START:
        return "", b""
    try:
        msgpack.unpackb(payload[FINGERPRINT_SIZE + ID_SIZE :])
    except msgpack.ExtraData as both:
        return str(both.unpacked), both.extra
    raise ValueError("the entry has no request")


class Profile(NamedTuple):
    """What the entries of a group have in common, apart from their origin."""

    run: str
    spider: str
    """Or a job's queue."""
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
    limited: bool = False
    """The crawl has a depth limit, so a duplicate that comes by a shorter path matters."""
    at_limit: bool = False
    """Links are not followed from this depth."""
    is_revisit: bool = False
    remembered: bool = False
    """Its URL goes into its tracked crawl's memory."""
    is_found: bool = False
    """A tracked crawl's link, which may be left to a recall if the memory has its URL."""


@dataclass(slots=True)
class Group:
    """Entries for one lane."""

    profile: Profile
    origin: str
    payloads: list[bytes] = field(default_factory=list)
    once: list[bytes] = field(default_factory=list)
    """Empty, or for each payload a key under which it is admitted only once, filtered or not."""
    parent: bytes = b""
    """For a redirect or a retry, the token of the lease that it continues, if on the same shard."""

    @property
    def domain(self) -> str:
        return NO_ORIGIN if self.origin == NO_ORIGIN else domain_of(self.origin)

    def select(self, indexes: list[int]) -> "Group":
        once = [self.once[i] for i in indexes] if self.once else []
        return Group(self.profile, self.origin, [self.payloads[i] for i in indexes], once)


def admit_arguments(groups: list[Group]) -> dict[str, Any]:
    """The `groups` of admit.lua, with the `profiles` and `options` that they refer to."""
    options: dict[bytes, bytes] = {}
    profiles: list[dict[str, Any]] = []
    numbered: dict[Profile, tuple[int, str]] = {}
    rows = []
    for group in groups:
        if (known := numbered.get(p := group.profile)) is None:
            profiles.append(_profile_arguments(p, options))
            rank = max(-MAX_RANK, min(p.rank, MAX_RANK))
            known = numbered[p] = (
                len(profiles),
                f"{p.run} {spider_key(p.spider)} {p.priority} {rank}",
            )
        number, lane_start = known
        lane = f"{lane_start} {group.domain} {group.origin}"
        row = {"lane": lane, "profile": number, "payloads": group.payloads}
        if group.once:
            row["once"] = group.once
        if group.parent:
            row["parent"] = group.parent
        rows.append(row)
    return {"groups": rows, "profiles": profiles, "options": options}


def _profile_arguments(profile: Profile, options: dict[bytes, bytes]) -> dict[str, Any]:
    """Adds the profile's options to `options`, by their id."""
    options[options_id := _options_id(profile.options)] = profile.options
    if profile.lineage:
        derived = _DERIVED + options_id + profile.lineage
        options[options_id := digest(derived, _OPTIONS_ID_SIZE)] = derived
    flags = profile.kind * _KIND | profile.tracked | profile.is_revisit * _REVISIT
    return {
        "header": _HEADER.pack(flags, 0, options_id, profile.seed_time, profile.depth),
        "filtered": profile.filtered,
        "timeout": profile.timeout * 1000,
        "front": profile.front,
        "delay": profile.delay * 1000,
        "continues": profile.continues,
        "limited": profile.limited,
        "at_limit": profile.at_limit,
        "is_found": profile.is_found,
        "owner": owner_arguments(profile.lineage) if profile.remembered else None,
    }


def owner_arguments(lineage: bytes) -> dict[str, bytes]:
    """Under which a URL is remembered. A seed and its redirects have no anchor, and no owner."""
    if not (lineage and from_json(lineage)[1]):
        return {"id": b""}
    return {"id": digest(lineage, _OPTIONS_ID_SIZE), "lineage": lineage}
