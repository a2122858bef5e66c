"""Taking a command, and waiting a little for its reply."""

import asyncio
import contextlib
from typing import Any

import orjson

from kafka_monitor.intake import parse_for_intake
from longline.rest.envelope import Failure, Problem
from longline.rest.link import Link
from longline.rest.servers import store_of
from shared.actions import Actions
from shared.frontier import replies, wakeups
from shared.frontier.connection import OUTAGES
from shared.frontier.store import unpack
from shared.node import Node
from shared.parsing import Rejected, Seeds

_EXPECT_TIMEOUT = 2


class Desk:
    """Replies pass through Redis, so it makes no difference which process reads or is asked."""

    def __init__(self, node: Node, link: Link, actions: Actions) -> None:
        self._node, self._link, self._actions = node, link, actions
        self._waiting: dict[tuple[str, str], wakeups.Alarm] = {}

    async def feed(self, data: bytes) -> Any:
        """The reply, or else the id to poll for it, or None if the command asks for no reply."""
        try:
            # Fifty thousand URLs take long enough to hold up other requests.
            parsed = await asyncio.to_thread(
                parse_for_intake, data, self._actions, self._node.settings
            )
        except Rejected as error:
            raise Failure(Problem.BAD_COMMAND, str(error)) from None
        command = parsed.command if isinstance(parsed, Seeds) else parsed
        appid, uuid = command.appid, command.uuid
        if uuid is None:
            return await self._link.send(appid, data)
        if (appid, uuid) in self._waiting:
            raise Failure(Problem.UUID_IN_USE)
        alarm = self._waiting[appid, uuid] = wakeups.Alarm()
        try:
            # Kafka takes commands while Redis is down.
            with contextlib.suppress(Failure, TimeoutError, *OUTAGES):
                async with asyncio.timeout(_EXPECT_TIMEOUT):
                    await replies.expect(store_of(self._node), appid, uuid)
            await self._link.send(appid, data)
            return await self._wait(alarm, appid, uuid) or {"poll_id": uuid}
        finally:
            del self._waiting[appid, uuid]

    async def collect(self, appid: str | None, uuid: str) -> orjson.Fragment | None:
        try:
            reply = await replies.take(store_of(self._node), appid, uuid)
        except replies.AmbiguousUuid:
            cause = "appid: several apps have used this uuid, so say which one is meant"
            raise Failure(Problem.BAD_REQUEST, cause) from None
        return orjson.Fragment(reply) if reply else None

    async def _wait(self, alarm: wakeups.Alarm, appid: str, uuid: str) -> orjson.Fragment | None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._node.settings.wait_for_response_time
        while (left := deadline - clock()) > 0:
            await alarm.sleep(left)
            # Not under a timeout: to cancel a take would lose the reply.
            with contextlib.suppress(Failure, *OUTAGES):
                if reply := await self.collect(appid, uuid):
                    return reply
        return None

    async def listen(self) -> None:
        """Wake each request when its reply has come. Runs until cancelled."""

        def wake_one(message: bytes) -> None:
            appid, uuid = unpack(message)
            if alarm := self._waiting.get((appid, uuid)):
                alarm.ring()

        def wake_all() -> None:
            for alarm in self._waiting.values():
                alarm.ring()

        await wakeups.listen(self._node.store, {replies.CHANNEL: wake_one}, wake_all)
