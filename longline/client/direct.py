"""A cluster without Kafka: commands go straight to Redis, through the cluster's own intake."""

import asyncio
import secrets
import threading
import time
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from pydantic_core import from_json
from redis.exceptions import RedisError

from longline.client.channel import Channel
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import Unreachable
from longline_shared.frontier import cursors
from longline_shared.frontier.redis import connection
from longline_shared.frontier.store import Store
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks import open_sink
from longline_shared.sinks.redis import REPLIES_KEY

T = TypeVar("T")

_UNAPPLIED_BYTES = 1_000_000


@contextmanager
def reaching_redis(settings: Settings) -> Iterator[None]:
    """Turn redis-py's errors into one that says what to check."""
    try:
        yield
    except (RedisError, TimeoutError, *connection.OUTAGES) as error:
        why = str(error).rstrip(".") or "no answer"
        raise Unreachable(
            f"Cannot use Redis at {connection.describe(settings)} ({why}). Check REDIS_URL, or "
            "start a cluster with `longline up`."
        ) from None


class RedisChannel(Channel):
    """Its event loop has a thread of its own, because the caller's thread may be running one."""

    silence = (
        "It has been applied, but only a Redis monitor can answer: run `longline redis-monitor`."
    )

    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._process, self._actions = ServiceProcess("client", settings), load_actions(settings)
        self._commands: list[bytes] = []
        self._size = 0
        self._seen: set[bytes] | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._process.store = self._run(Store.open(settings))
        except BaseException:
            self.close()
            raise

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        with reaching_redis(self._settings):
            bounded = asyncio.wait_for(call, self._timeout)
            return asyncio.run_coroutine_threadsafe(bounded, self._loop).result()

    def listen(self) -> None:
        if self._seen is None:
            self._seen = set(self._run(self._kept_replies()))

    async def _kept_replies(self) -> list[bytes]:
        return list(await self._process.store.redis.lrange(REPLIES_KEY, 0, -1))

    def send(self, appid: str, command: bytes) -> None:
        self._commands.append(command)
        self._size += len(command)
        if self._size > _UNAPPLIED_BYTES:
            self.flush()

    def flush(self) -> None:
        commands, self._commands, self._size = self._commands, [], 0
        if commands:
            self._run(self._apply(commands))

    async def _apply(self, commands: list[bytes]) -> None:
        sink = await open_sink(self._process, "redis")
        cursor = cursors.Cursor(f"client {secrets.token_hex(6)}", None)
        try:
            await Intake(self._process, sink, self._actions).apply(cursor, enumerate(commands))
            await cursors.forget_source(self._process.store, cursor.source)
        finally:
            await sink.close()

    def replies(self, wait: float) -> list[dict[str, Any]]:
        kept, seen = self._run(self._kept_replies()), self._seen or set()
        self._seen = set(kept)
        if not (new := [from_json(value) for value in kept if value not in seen]):
            time.sleep(wait)
        return new

    def close(self) -> None:
        with suppress(Unreachable):
            self._run(self._process.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
