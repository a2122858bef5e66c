"""What Longline needs of a Redis. Managed ones hide parts of INFO, or keep it from scripts."""

from typing import Any

from redis.exceptions import ResponseError

from longline_shared.errors import LonglineError
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.settings import Settings

_READ_MEMORY = """#!lua flags=no-writes
local info = redis.pcall('INFO', 'memory')
return type(info) == 'string' and info or ''
"""
MEMORY_FIELDS = ("used_memory", "maxmemory", "total_system_memory")


def check_server(info: dict[str, Any], settings: Settings) -> None:
    """Refuse a server that could lose or misread Longline's data."""
    if missing := [name for name in ("redis_version", "used_memory") if name not in info]:
        raise LonglineError(f"This Redis's INFO lacks {_listed(missing)}, which Longline needs.")
    if int(str(info["redis_version"]).partition(".")[0]) < 7:
        raise LonglineError(
            f"Redis {info['redis_version']} is too old: Longline needs 7.0 or later."
        )
    is_unlimited = info.get("maxmemory") == 0
    if not is_unlimited and info.get("maxmemory_policy", "noeviction") != "noeviction":
        raise LonglineError(
            f"Redis has maxmemory-policy {info['maxmemory_policy']}, and would drop Longline's "
            "keys when it fills. Run: redis-cli config set maxmemory-policy noeviction"
        )
    needed = ["total_system_memory"] if is_unlimited else ["maxmemory", "maxmemory_policy"]
    if (missing := [n for n in needed if not info.get(n)]) and not settings.redis_high_water:
        raise LonglineError(
            f"This Redis's INFO lacks {_listed(missing)}, so Longline cannot tell how much it "
            "can safely hold. Set REDIS_HIGH_WATER to 70% of its memory, in bytes, and make sure "
            "that its eviction policy is noeviction."
        )


async def scripts_see_memory(client: Any, key: str, info: dict[str, Any]) -> bool:
    """Whether INFO tells a script what it tells a client. Refuses a Redis that runs none."""
    try:
        seen = await client.eval(_READ_MEMORY, 1, key)
    except OUTAGES:
        raise
    except ResponseError as error:
        raise LonglineError(f"Longline needs Lua scripts, and Redis refused one: {error}") from None
    return all(f"\n{name}:".encode() in seen for name in MEMORY_FIELDS if name in info)


def _listed(names: list[str]) -> str:
    return " and ".join(names)
