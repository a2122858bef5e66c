"""What the cluster's processes report about themselves: that they live, and what they counted."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import orjson

from longline_shared.frontier.store import HOME, Store, unpack

REPORT_INTERVAL = 2
PROCESS_TIMEOUT = 15
WINDOWS = (900, 3600, 21600, 43200, 86400, 604800)

CounterName = tuple[str, ...]


async def report(
    store: Store,
    process_id: str,
    description: Mapping[str, Any] | None,
    counts: Mapping[CounterName, int],
    failures: Sequence[bytes],
) -> None:
    """A description of None takes the process off the list."""
    await store.run(
        HOME,
        "status/report_process",
        id=process_id,
        process=b"" if description is None else orjson.dumps(description),
        counts={orjson.dumps(name): amount for name, amount in counts.items()},
        failures=failures,
    )


async def _now(store: Store) -> float:
    now: int = (await store.run(HOME, "status/read_records", names=[]))["now"]
    return now / 1000


async def live_processes(store: Store) -> list[dict[str, Any]]:
    """Each live process's `id`, `role`, `host`, `pid`, `started` and whatever its role adds."""
    now, key, live = await _now(store), store.home + "nodes", []
    for process_id, stored in (await store.redis.hgetall(key)).items():
        seen, description = unpack(stored)
        if seen / 1000 < now - PROCESS_TIMEOUT:
            await store.redis.hdel(key, process_id)
        else:
            live.append({"id": process_id.decode(), **orjson.loads(description)})
    return sorted(live, key=lambda process: (process["role"], process["host"], process["id"]))


async def running_spiders(store: Store) -> set[str]:
    return {name for process in await live_processes(store) for name in process.get("spiders", ())}


async def forget_processes(store: Store) -> None:
    """For a caller who knows that no process on the list is still alive."""
    await store.redis.delete(store.home + "nodes")


class WindowedCount(NamedTuple):
    """A counter's total, and its recent part."""

    lifetime: int
    windows: dict[int, int]
    """By length in seconds: to the minute up to an hour, and to the hour beyond."""


async def read_counters(store: Store) -> dict[CounterName, WindowedCount]:
    """A machine's own counters are dropped once it has counted nothing for a week."""
    now, key, counters = await _now(store), store.home + "counters", {}
    for field, stored in (await store.redis.hgetall(key)).items():
        lifetime, minutes, hours = unpack(stored)
        windows = {}
        for window in WINDOWS:
            size, buckets = (60, minutes) if window <= 3600 else (3600, hours)
            pairs = zip(buckets[::2], buckets[1::2], strict=True)
            windows[window] = sum(n for bucket, n in pairs if bucket >= (now - window) // size)
        name = tuple(orjson.loads(field))
        if name[0] == "machine_responses" and not windows[WINDOWS[-1]]:
            await store.redis.hdel(key, field)
        else:
            counters[name] = WindowedCount(lifetime, windows)
    return counters


async def forget_failures(store: Store) -> None:
    await store.redis.delete(store.home + "failures")


async def recent_failures(store: Store) -> list[dict[str, Any]]:
    """Up to a hundred failure records without their `attrs`, the newest first."""
    return [orjson.loads(row) for row in await store.redis.lrange(store.home + "failures", 0, -1)]
