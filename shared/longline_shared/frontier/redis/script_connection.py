"""One connection that runs scripts on one shard, and says when Redis may have lost their work."""

import asyncio
import hashlib
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, Self

import structlog
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

from longline_shared.frontier.redis.connection import OUTAGES

log = structlog.get_logger(__name__)

_REPLICA_WAIT = 1.0
_REPLICA_CHECK_INTERVAL = 1.0
_MOVE_WAIT = 2.0
"""How long a call waits for a shard that is moving, before that counts as an outage."""

_HISTORY = re.compile(rb"\bmaster_replid:(0*[^\W0]\w*)")
_REPLICA = re.compile(rb"\brole:(slave|replica)\b")
_LIVE_REPLICA = re.compile(rb"state=online,offset=\d+,lag=[01]\b")
_NO_LONGER_MASTER = re.compile("UNBLOCKED|replica instances")
# MovedError is a kind of AskError.
_NOT_RUN = (exceptions.AskError, exceptions.NoScriptError)


class Script(NamedTuple):
    """A Lua script, with the name that Redis caches it under."""

    source: bytes
    sha: bytes

    @classmethod
    def of(cls, source: str) -> Self:
        return cls(source.encode(), hashlib.sha1(source.encode()).hexdigest().encode())


class ScriptConnection:
    """Runs one batch of scripts at a time. redis-py's pipelines would not do, because they

    - replace a dead connection in silence, though the server may have lost its last writes;
    - follow a cluster's ASK to a node that has only part of a moving shard. The one key that our
      scripts declare, the shard's prefix, never exists, so a node answers ASK to every one of them
      from the start of a slot's migration to its end. Waiting instead holds the shard still.
    """

    def __init__(self, prefix: str, find: Callable[[str], Awaitable[Any]], timeout: float) -> None:
        """`find` makes a connection to the master that holds a key."""
        self._prefix, self._find, self._timeout = prefix, find, timeout
        self._lock = asyncio.Lock()
        self._connection: AbstractConnection | None = None
        self._loaded: set[bytes] = set()
        self._history: bytes | int | None = None
        """The server's replication id, which a restart or a failover changes. If it hides that,
        the connection's number, since any new connection may then follow one of those."""
        self._connections_made = 0
        self._can_wait = True
        self._replicated = False
        self._next_replica_check = 0.0
        self._moving_since: float | None = None
        self._failure: Exception | None = None
        self.outages = 0

    async def run(self, calls: Sequence[tuple[Script, bytes]]) -> list[bytes]:
        """Run scripts in order. If the master has a live replica, that has their writes too."""
        earlier_failure = self._failure
        async with self._lock:
            if self._failure and self._failure is not earlier_failure:
                raise self._failure  # Or each caller in the queue would take its own time-out.
            try:
                replies = await self._run_when_settled(calls)
            except BaseException as error:
                if isinstance(error, OUTAGES):
                    self._failure, self._history = error, None
                    self.outages += 1
                await self.close()
                raise
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    async def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.disconnect(nowait=True)

    async def _run_when_settled(self, calls: Sequence[tuple[Script, bytes]]) -> list[Any]:
        while True:
            replies = await self._attempt(await self._connected(), calls)
            refusals = [reply for reply in replies if isinstance(reply, _NOT_RUN)]
            if not refusals:
                self._moving_since = None
                return replies
            self._moving_since = self._moving_since or time.monotonic()
            if len(refusals) < len(replies) or time.monotonic() > self._moving_since + _MOVE_WAIT:
                raise exceptions.TryAgainError(
                    "Redis has forgotten its scripts"
                    if isinstance(refusals[0], exceptions.NoScriptError)
                    else f"slot {refusals[0].slot_id} is moving to another node"
                )
            self._loaded.clear()
            if isinstance(refusals[0], exceptions.MovedError):
                # A node that is still the same master has handed over all that it had.
                await self._inspect(await self._connected())
                self._history = None
                await self.close()
            await asyncio.sleep(0.02)

    async def _connected(self) -> AbstractConnection:
        try:
            if self._connection and not await self._connection.can_read():
                return self._connection
        except exceptions.ConnectionError:
            pass  # It was closed while idle, which does no harm if the server is the same.
        await self.close()
        fresh = await self._find(self._prefix)
        connection: AbstractConnection = fresh
        self._connection = connection
        self._connections_made += 1
        await fresh.connect()
        fresh.socket_timeout = None  # One timer for a round trip is cheaper than one a reply.
        self._loaded.clear()
        await self._inspect(connection)
        return connection

    async def _inspect(self, connection: AbstractConnection) -> None:
        (info,) = await self._round_trip(connection, [(b"INFO", b"replication")])
        if not isinstance(info, bytes):  # It refuses this section.
            info = b""
        if _REPLICA.search(info):
            raise exceptions.ReadOnlyError("this Redis is a replica")
        named = _HISTORY.search(info)
        history = named[1] if named else self._connections_made
        if self._history not in (None, history):
            has = "has" if named else "may have"
            raise exceptions.ConnectionError(f"Redis {has} restarted or failed over")
        self._history = history
        self._replicated = self._can_wait and bool(_LIVE_REPLICA.search(info))
        self._next_replica_check = time.monotonic() + _REPLICA_CHECK_INTERVAL

    async def _attempt(
        self, connection: AbstractConnection, calls: Sequence[tuple[Script, bytes]]
    ) -> list[Any]:
        if not self._replicated and time.monotonic() > self._next_replica_check:
            self._history = None  # The same connection, but a first replica changes the id.
            await self._inspect(connection)
        commands: list[tuple[Any, ...]] = []
        for script, arguments in calls:
            # Sending a script again after NOSCRIPT would run it after those that follow it.
            if script.sha in self._loaded:
                commands.append((b"EVALSHA", script.sha, b"1", self._prefix, arguments))
            else:
                commands.append((b"EVAL", script.source, b"1", self._prefix, arguments))
                self._loaded.add(script.sha)
        if not self._replicated:
            return await self._round_trip(connection, commands)
        commands.append((b"WAIT", b"1", int(min(_REPLICA_WAIT, self._timeout / 2) * 1000) or 1))
        *replies, copies = await self._round_trip(connection, commands)
        if isinstance(copies, Exception):
            if _NO_LONGER_MASTER.search(str(copies)):
                raise exceptions.ConnectionError(f"no replica confirmed the write: {copies}")
            log.warning("redis_refuses_wait", effect="a failover can lose the last writes")
            self._can_wait = self._replicated = False
        elif not copies:
            self._replicated = False
            self._next_replica_check = time.monotonic() + _REPLICA_CHECK_INTERVAL
        return replies

    async def _round_trip(
        self, connection: AbstractConnection, commands: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """A command that Redis refuses has the error as its reply, unless that is an outage."""
        replies: list[Any] = []
        try:
            async with asyncio.timeout(self._timeout):
                await connection.send_packed_command(connection.pack_commands(commands), False)
                for _ in commands:
                    try:
                        replies.append(await connection.read_response())
                    except OUTAGES:
                        raise
                    except exceptions.ResponseError as error:
                        replies.append(error)
        except TimeoutError:
            raise exceptions.TimeoutError(f"no answer in {self._timeout:g} s") from None
        return replies
