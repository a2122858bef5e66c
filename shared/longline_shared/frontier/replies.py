"""Replies in Redis: by app and `uuid` for a poll over REST, and in order for who listens."""

import contextlib
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from longline_shared.errors import Unreachable
from longline_shared.frontier.store import HOME, Store

TTL = 600
"""Seconds for which a reply is kept."""
CHANNEL = "longline:replies-kept"
"""Carries `[appid, uuid]`, packed, for each reply that is kept."""

_BATCH = 1_000


class RepliesLost(Unreachable):
    """Redis had forgotten a listener. It is listening again, from now on."""


class AmbiguousUuid(Exception):
    """Several apps have used the uuid, and the caller named none."""


class ReplyLog:
    """One listener's way through every app's replies and events, however many there are.

    Redis holds only what some listener has yet to read, and waits `ttl` seconds for a silent one.
    """

    def __init__(self, store: Store, listener: str, ttl: float = TTL) -> None:
        self._store, self._listener, self._ttl = store, listener, ttl
        self._position = ""

    async def join(self) -> None:
        """From now on no reply is missed."""
        self._position = await self._report("", self._ttl)

    async def read(self) -> list[bytes]:
        """The next replies, after a short wait if there are none. Raises RepliesLost."""
        if not await self._report(self._position, self._ttl):
            await self.join()
            raise RepliesLost(
                "Replies may have been lost: Redis has lost its data, or has not heard from this "
                f"process for {self._ttl:g} s. `longline status` shows the crawls."
            )
        store = self._store
        wait = int(min(2, store.settings.redis_socket_timeout / 2) * 1000)
        found = await store.redis.xread({store.home + "reply-log": self._position}, _BATCH, wait)
        if not found:
            return []
        self._position = found[0][1][-1][0].decode()
        return [fields[b"value"] for _, fields in found[0][1]]

    async def leave(self) -> None:
        if self._position:
            await self._report(self._position, 0)

    async def _report(self, position: str, ttl: float) -> Any:
        arguments = {"listener": self._listener, "position": position, "ttl": int(ttl * 1000)}
        return await self._store.run(HOME, "status/listen_for_replies", **arguments)


async def expect(store: Store, appid: str, uuid: str) -> None:
    """Claim the uuid for a command about to be sent, and drop an older reply that has it."""
    await _write(store, [{"uuid": uuid, "appid": appid, "value": b"", "position": 0}], "")


async def keep(store: Store, messages: Iterable[tuple[int, bytes]], source: str = "") -> None:
    """Store outbound messages, each with its position, for polls and for listeners.

    With a `source`, a position that has been stored before is passed over, so a reply that has
    been collected does not come back.
    """
    rows = [{"value": value, "position": position, **_ids(value)} for position, value in messages]
    if rows:
        await _write(store, rows, source and f"replies {source}")


def _ids(value: bytes) -> dict[str, str]:
    """Nothing unless the message answers a command."""
    with contextlib.suppress(ValueError):
        match from_json(value, allow_inf_nan=False):
            case {"uuid": str(uuid), "appid": str(appid)}:
                return {"uuid": uuid, "appid": appid}
    return {}


async def take(store: Store, appid: str | None, uuid: str) -> bytes | None:
    """Remove the reply and return it, if it has come. Raises AmbiguousUuid."""
    call = ("status/take_reply", {"uuid": uuid, "appid": appid or ""})
    ((matches, value),) = await store.run_all(HOME, [call], binary=True)
    if matches > 1:
        raise AmbiguousUuid
    return value or None


async def _write(store: Store, rows: list[dict[str, Any]], source: str) -> None:
    arguments = {"source": source, "ttl": TTL * 1000, "channel": CHANNEL}
    await store.run(HOME, "status/keep_replies", replies=rows, **arguments)
