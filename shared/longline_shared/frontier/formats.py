"""The version of what Redis holds, and bringing an earlier one up to date."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgpack

from longline_shared.errors import LonglineError

FORMAT = 2

_KEYS_AT_ONCE = 200
_SILENCE = 5
"""Seconds in which every live process reports at least once."""

RunScript = Callable[..., Awaitable[Any]]


async def read_format(redis: Any, home: str, wanted_shards: int, shards: int) -> tuple[int, int]:
    """The stored version and number of shards. The first process to connect decides the number."""
    if (stored := await redis.get(home + "format")) is None:
        await redis.set(home + "format", f"{FORMAT} {wanted_shards or shards}", nx=True)
        stored = await redis.get(home + "format")
    version, _, count = stored.decode(errors="replace").partition(" ")
    if version not in map(str, range(1, FORMAT + 1)) or not count.isdigit():
        raise LonglineError(
            f"Redis holds Longline data in format {version[:20]!r}, and this version reads formats "
            f"1 to {FORMAT}. Upgrade Longline, or point it at an empty Redis."
        )
    if wanted_shards not in (0, int(count)):
        raise LonglineError(
            f"REDIS_SHARDS is {wanted_shards}, but the data in Redis has {count} shards. "
            "Unset it, or point Longline at an empty Redis."
        )
    return int(version), int(count)


async def migrate(redis: Any, prefixes: Sequence[str], run: RunScript) -> None:
    """From format 1. It may be interrupted, and several processes may do it at once."""
    home, current = prefixes[0], f"{FORMAT} {len(prefixes)}"
    if await _is_in_use(redis, home):
        if await redis.get(home + "format") == current.encode():
            return  # Another process was quicker, and is the one that reported.
        raise LonglineError(
            "An earlier version of Longline is running on this Redis. Stop all of its services, "
            "then start the new ones: they convert its data, and its crawls go on."
        )
    for shard, prefix in enumerate(prefixes):
        keys = [key[len(prefix) :] async for key in redis.scan_iter(f"{prefix}*", count=5_000)]
        keys = [k for k in keys if k.startswith((b"origin:", b"waiters:", b"claims:", b"run:"))]
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            await run(shard, "intake/migrate", keys=keys[start : start + _KEYS_AT_ONCE])
    await run(0, "intake/migrate", keys=[], format=current)


async def _is_in_use(redis: Any, home: str) -> bool:
    """A process that was killed a moment ago is still listed, so this waits for a new report."""

    async def latest_report() -> int:
        reports = await redis.hvals(home + "nodes")
        return max((msgpack.unpackb(report, raw=True)[0] for report in reports), default=0)

    if not (before := await latest_report()):
        return False
    for _ in range(_SILENCE * 10):
        await asyncio.sleep(0.1)
        if await latest_report() > before:
            return True
    return False
