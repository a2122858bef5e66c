"""A tracked crawl's memory, as Python reads it. memory.lua describes and keeps it."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import msgpack

from longline_shared.frontier.cursors import Cursor, run_at
from longline_shared.frontier.entries import (
    NO_ORIGIN,
    TAG_SIZE,
    Group,
    Kind,
    Profile,
    RecallStage,
    admit_arguments,
)
from longline_shared.frontier.runs import in_chunks
from longline_shared.frontier.store import Store
from longline_shared.urls import FINGERPRINT_SIZE, digest

_AT_ONCE = 1_000

Selection = Literal["all", "doors", "unseen"]


class KnownUrl(NamedTuple):
    """One URL of a memory."""

    fingerprint: bytes
    depth: int
    is_page: bool
    owner: bytes
    shared: int
    """How many bytes of its owner's anchor come before `rest`."""
    rest: bytes
    queued: int
    asked: int
    read: int
    """These three are the last runs that queued it, asked for it and read its links."""


class Landing(NamedTuple):
    """A place that a seed has led to."""

    lineage: bytes
    run: int
    """The last in which it did, or 0."""
    is_temporary: bool
    """A temporary redirect was on the way."""


async def plan_recalls(
    store: Store, cursor: Cursor, like: Profile, seeds: Mapping[str, bytes]
) -> None:
    """Note each seed's options for the URLs that descend from it, and have those URLs recalled."""
    profile = like._replace(kind=Kind.START, tracked=False, filtered=False, remembered=False)
    payloads = [bytes(FINGERPRINT_SIZE) + stage.to_bytes(TAG_SIZE) for stage in RecallStage]
    recalls = admit_arguments([Group(profile, NO_ORIGIN, payloads)])
    ids = {options: digest(options) for options in {*seeds.values()}}
    fields = [(own, options) for options, own in ids.items()]
    fields += [(url.encode(), ids[options]) for url, options in seeds.items()]
    for chunk in in_chunks(fields, _AT_ONCE):
        last = recalls if chunk[-1] is fields[-1] else {}
        flat = [part for field in chunk for part in field]
        await run_at(store, cursor, "intake/plan_recalls", run=like.run, seeds=flat, **last)


async def read_owners(store: Store, memory: str) -> dict[bytes, Landing]:
    """Several shards may know an owner, but only that of its anchor sees it land."""
    landings = [
        (owner, Landing(*msgpack.unpackb(stored, raw=True)))
        for prefix in store.prefixes
        async for owner, stored in store.redis.hscan_iter(
            f"{prefix}owners:{memory}", count=_AT_ONCE
        )
    ]
    return dict(sorted(landings, key=lambda pair: pair[1].run))


async def read_seed_options(store: Store, run: str, urls: Sequence[str]) -> dict[str, bytes]:
    """For those of the URLs that are seeds of the run."""

    async def read(fields: Sequence[str | bytes]) -> list[bytes | None]:
        key = f"{store.home}seeds:{run}"
        return [
            v for part in in_chunks(fields, _AT_ONCE) for v in await store.redis.hmget(key, part)
        ]

    ids = {url: own for url, own in zip(urls, await read(urls), strict=True) if own}
    distinct = [*{*ids.values()}]
    texts = dict(zip(distinct, await read(distinct), strict=True))
    return {url: text for url, own in ids.items() if (text := texts[own])}


async def read_urls(
    store: Store, shard: int, run: str, which: Selection, start: int
) -> tuple[list[KnownUrl], int]:
    """Some of a shard's URLs, and the next `start`, which is 0 at the end."""
    rows, next = await store.run_binary(shard, "worker/recall", run=run, which=which, start=start)
    return [KnownUrl(*row) for row in rows], next


async def discard(store: Store, memory: str) -> None:
    """Delete a memory that its crawl has forgotten."""
    for shard in store.shards:
        while await store.run(shard, "monitor/discard_memory", memory=memory):
            pass
    await store.redis.srem(store.home + "forgotten", memory)
