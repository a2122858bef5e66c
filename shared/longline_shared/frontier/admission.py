"""Writing requests to the frontier in calls of a bounded size."""

import time
from collections import Counter
from typing import ClassVar, NamedTuple

import msgpack

from longline_shared.frontier.entries import Group, Kind, Profile, admit_arguments
from longline_shared.frontier.store import Store

MAX_CALL_COST = 1_000
FORKED_CALL_COST = 150
"""While Redis has a child that saves its data, it must copy each page of memory that it writes to.
Fingerprints are spread over all pages, so an entry then takes up to ten times as long."""
_FORKED_FOR = 0.5
GROUP_COST = 6
"""Opening a lane costs Redis about as much as this many entries."""
REMEMBERED_COST = 4
"""So does an entry that goes into a tracked crawl's memory too."""
MAX_CALL_BYTES = 150_000
"""What one call admits must fit in one Kafka record if it overflows."""


class AdmitBatch:
    """Requests for one shard, gathered by lane. Send it once it `is_full`."""

    __slots__ = ("_groups", "_limit", "_options", "_size", "cost")

    small_until: ClassVar = 0.0
    """Until this time, Redis is taken to have a child."""

    def __init__(self) -> None:
        self._groups: dict[tuple[Profile, str], Group] = {}
        self._options: set[bytes] = set()
        self._size = 0
        self._limit = FORKED_CALL_COST if time.monotonic() < self.small_until else MAX_CALL_COST
        self.cost = 0

    def add(
        self, profile: Profile, origin: str, payload: bytes, once: bytes | None = None
    ) -> Group:
        """Either every payload of a profile has a `once` key, or none has."""
        group = self._groups.get((profile, origin))
        if group is None:
            group = self._groups[profile, origin] = Group(profile, origin)
            self.cost += GROUP_COST
            self._size += len(profile.lineage) + len(origin)
            if profile.options not in self._options:
                # The first set comes on top: a large one must not leave room for one request only.
                self._size += len(profile.options) if self._options else 0
                self._options.add(profile.options)
        group.payloads.append(payload)
        if once:
            group.once.append(once)
        self.cost += REMEMBERED_COST if profile.remembered else 1
        self._size += len(payload)
        return group

    @property
    def is_full(self) -> bool:
        return self.cost >= self._limit or self._size >= MAX_CALL_BYTES

    @property
    def groups(self) -> list[Group]:
        return list(self._groups.values())


class Span(NamedTuple):
    """Where in a source some requests came from. A shard admits each position once."""

    source: str
    first: int
    last: int


class Admission(NamedTuple):
    """Why a span was not admitted, if it was not."""

    done: int | None
    """The shard already has every position up to this one. Batch those after it afresh."""
    is_full: bool


async def admit_once(
    store: Store, shard: int, span: Span, groups: list[Group], *, from_overflow: bool = False
) -> Admission:
    """Follow a batch without room by `record_overflow`, unless it is `from_overflow`."""
    cost = sum(GROUP_COST + len(group.payloads) for group in groups)
    can_split = span.first < span.last and not from_overflow
    result = await store.run(
        shard,
        "worker/admit",
        **admit_arguments(groups),
        **span._asdict(),
        from_overflow=from_overflow,
        room=store.room,
        unless_forked=can_split and cost > FORKED_CALL_COST + GROUP_COST,
    )
    if "is_forked" in result:
        AdmitBatch.small_until = time.monotonic() + _FORKED_FOR
        return Admission(span.first - 1, False)
    return Admission(result.get("done"), "is_full" in result)


class Overflowed(NamedTuple):
    """By run: how many requests wait in the overflow topic, and how many have failed instead."""

    overflowed: Counter[str]
    offset: int
    """The topic must be read up to this offset before they are all back."""
    failed: Counter[str]


async def record_overflow(store: Store, shard: int, span: Span, result: Overflowed) -> None:
    """Record what became of a span's requests instead of being admitted."""
    await store.run(shard, "intake/record_overflow", **span._asdict(), **result._asdict())


async def pending(store: Store) -> int:
    """Entries queued or leased, over all runs."""
    counts = [await store.redis.hget(prefix + "state", "pending") for prefix in store.prefixes]
    return sum(int(count or 0) for count in counts)


def encode_overflow(groups: list[Group]) -> bytes:
    """One shard's batch as a record of the overflow topic. Each set of options is there once."""
    profiles = {profile: i for i, profile in enumerate({group.profile for group in groups})}
    options = {text: i for i, text in enumerate({profile.options for profile in profiles})}
    rows = [(profiles[g.profile], g.origin, g.payloads, g.once) for g in groups]
    slim = [[*(p._asdict() | {"options": options[p.options]}).values()] for p in profiles]
    packed: bytes = msgpack.packb((list(options), slim, rows))
    return packed


def decode_overflow(record: bytes) -> list[Group]:
    options, slim, rows = msgpack.unpackb(record)
    stored = (Profile(*fields) for fields in slim)
    profiles = [p._replace(options=options[p.options], kind=Kind(p.kind)) for p in stored]
    return [
        Group(profiles[profile], origin, payloads, once) for profile, origin, payloads, once in rows
    ]
