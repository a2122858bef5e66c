"""Replies that wait to be collected over REST, by app and `uuid`."""

import contextlib
from collections.abc import Iterable

import orjson

from longline_shared.frontier.store import HOME, Store

TTL = 600
"""Seconds for which a reply is kept."""
CHANNEL = "longline:replies-kept"
"""Carries `[appid, uuid]`, packed, for each reply that is kept."""

_Row = tuple[str, str, bytes, int]


class AmbiguousUuid(Exception):
    """Several apps have used the uuid, and the caller named none."""


async def expect(store: Store, appid: str, uuid: str) -> None:
    """Claim the uuid for a command about to be sent, and drop an older reply that has it."""
    await _write(store, [(uuid, appid, b"", 0)], "")


async def keep(store: Store, messages: Iterable[tuple[int, bytes]], source: str = "") -> None:
    """Store those of the outbound messages that answer a command. Each comes with its position.

    With a `source`, a position that has been stored before is passed over, so a reply that has
    been collected does not come back.
    """
    rows: list[_Row] = []
    for position, value in messages:
        with contextlib.suppress(orjson.JSONDecodeError):
            match orjson.loads(value):
                case {"uuid": str(uuid), "appid": str(appid)}:
                    rows.append((uuid, appid, value, position))
    if rows:
        await _write(store, rows, source and f"replies {source}")


async def take(store: Store, appid: str | None, uuid: str) -> bytes | None:
    """Remove the reply and return it, if it has come. Raises AmbiguousUuid."""
    call = ("status/take_reply", {"uuid": uuid, "appid": appid or ""})
    ((matches, value),) = await store.run_all(HOME, [call], binary=True)
    if matches > 1:
        raise AmbiguousUuid
    return value or None


async def _write(store: Store, rows: list[_Row], source: str) -> None:
    arguments = {"source": source, "ttl": TTL * 1000, "channel": CHANNEL}
    await store.run(HOME, "status/keep_replies", replies=rows, **arguments)
