"""Taking a command, and waiting a little for its reply."""

import asyncio
import contextlib
from typing import Any

import orjson

from longline.rest.envelope import ApiError, Problem
from longline.rest.link import Link
from longline.rest.servers import store_of
from longline_shared.actions.base import Actions
from longline_shared.errors import Rejected
from longline_shared.frontier import replies
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import unpack
from longline_shared.protocol.parsing import Seeds, parse_for_intake
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm

_EXPECT_TIMEOUT = 2


class ReplyWaiter:
    """Replies pass through Redis, so it makes no difference which process reads or is asked."""

    def __init__(self, process: ServiceProcess, link: Link, actions: Actions) -> None:
        self._process, self._link, self._actions = process, link, actions
        self._waiting: dict[tuple[str, str], Alarm] = {}

    async def feed(self, data: bytes) -> Any:
        """The reply, or else the id to poll for it, or None if the command asks for no reply."""
        try:
            # Fifty thousand URLs take long enough to hold up other requests.
            parsed = await asyncio.to_thread(
                parse_for_intake, data, self._actions, self._process.settings
            )
        except Rejected as error:
            raise ApiError(Problem.BAD_COMMAND, str(error)) from None
        command = parsed.command if isinstance(parsed, Seeds) else parsed
        appid, uuid = command.appid, command.uuid
        if uuid is None:
            return await self._link.send(appid, data)
        if (appid, uuid) in self._waiting:
            raise ApiError(Problem.UUID_IN_USE)
        alarm = self._waiting[appid, uuid] = Alarm()
        try:
            # Kafka takes commands while Redis is down.
            with contextlib.suppress(ApiError, TimeoutError, *OUTAGES):
                async with asyncio.timeout(_EXPECT_TIMEOUT):
                    await replies.expect(store_of(self._process), appid, uuid)
            await self._link.send(appid, data)
            return await self._wait(alarm, appid, uuid) or {"poll_id": uuid}
        finally:
            del self._waiting[appid, uuid]

    async def collect(self, appid: str | None, uuid: str) -> orjson.Fragment | None:
        try:
            reply = await replies.take(store_of(self._process), appid, uuid)
        except replies.AmbiguousUuid:
            cause = "appid: several apps have used this uuid, so say which one is meant"
            raise ApiError(Problem.BAD_REQUEST, cause) from None
        return orjson.Fragment(reply) if reply else None

    async def _wait(self, alarm: Alarm, appid: str, uuid: str) -> orjson.Fragment | None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._process.settings.wait_for_response_time
        while (left := deadline - clock()) > 0:
            await alarm.sleep(left)
            # Not under a timeout: to cancel a take would lose the reply.
            with contextlib.suppress(ApiError, *OUTAGES):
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

        await wakeups.listen(self._process.store, {replies.CHANNEL: wake_one}, wake_all)
