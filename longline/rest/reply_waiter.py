"""Taking a command, and waiting a little for its reply."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import orjson
from fastapi import Request
from kafka import errors

from longline.rest.access import check_app, is_operator
from longline.rest.app import store_of
from longline.rest.envelope import ApiError, ErrorKind
from longline.transport.base import Transport
from longline_shared.actions.base import Action, Actions
from longline_shared.actions.control import CrawlAction
from longline_shared.actions.plugins import is_plugin
from longline_shared.errors import Rejected
from longline_shared.frontier import replies
from longline_shared.frontier.cursors import StaleCursor
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import unpack
from longline_shared.protocol.parsing import Seeds, parse_for_intake
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm

_EXPECT_TIMEOUT = 2


def _is_about_own_crawls(parsed: Seeds | Action) -> bool:
    """Rules, bans and stats are the whole cluster's, and a plugin can do anything."""
    return isinstance(parsed, Seeds) or (isinstance(parsed, CrawlAction) and not is_plugin(parsed))


class ReplyWaiter:
    """Sends each request's command, and finds its reply in Redis, whoever put it there."""

    def __init__(
        self,
        process: ServiceProcess,
        transport: Transport,
        actions: Actions,
        has_kafka: Callable[[], bool],
    ) -> None:
        self._process, self._transport, self._actions = process, transport, actions
        self.has_kafka = has_kafka
        self._waiting: dict[tuple[str, str], Alarm] = {}

    async def feed(self, request: Request, data: bytes) -> Any:
        """The reply, or else the id to poll for it, or None if the command asks for no reply."""
        try:
            # Fifty thousand URLs take long enough to hold up other requests.
            parsed = await asyncio.to_thread(
                parse_for_intake, data, self._actions, self._process.settings
            )
        except Rejected as error:
            raise ApiError(ErrorKind.BAD_COMMAND, str(error)) from None
        command = parsed.command if isinstance(parsed, Seeds) else parsed
        appid, uuid = command.appid, command.uuid
        check_app(request, appid)
        if not (is_operator(request) or _is_about_own_crawls(parsed)):
            raise ApiError(ErrorKind.OTHER_APP, "action: it needs the operator's token")
        if uuid is None:
            return await self._send(appid, data)
        if (appid, uuid) in self._waiting:
            raise ApiError(ErrorKind.UUID_IN_USE)
        alarm = self._waiting[appid, uuid] = Alarm()
        try:
            # Kafka takes commands while Redis is down.
            with contextlib.suppress(ApiError, TimeoutError, *OUTAGES):
                async with asyncio.timeout(_EXPECT_TIMEOUT):
                    await replies.expect(store_of(self._process), appid, uuid)
            await self._send(appid, data)
            return await self._wait(alarm, appid, uuid) or {"poll_id": uuid}
        finally:
            del self._waiting[appid, uuid]

    async def _send(self, appid: str, command: bytes) -> None:
        if not self._process.settings.kafka_hosts:
            store_of(self._process)
            late = ApiError(ErrorKind.NO_REDIS, "the command may have been applied in part")
        elif self.has_kafka():
            cause = "no acknowledgement within KAFKA_FEED_TIMEOUT; the command may still arrive"
            late = ApiError(ErrorKind.NO_KAFKA, cause)
        else:  # The producer would hold the command, and send it long after its caller was told no.
            raise ApiError(ErrorKind.NO_KAFKA, "the command was not sent")
        try:
            await self._transport.send([(appid, command)])
        except (TimeoutError, StaleCursor):
            raise late from None
        except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
            raise ApiError(
                ErrorKind.TOO_LARGE, "the incoming topic takes smaller records"
            ) from None
        except errors.KafkaError as error:
            raise ApiError(ErrorKind.NO_KAFKA, str(error)) from None

    async def collect(self, appid: str | None, uuid: str) -> orjson.Fragment | None:
        try:
            reply = await replies.take(store_of(self._process), appid, uuid)
        except replies.AmbiguousUuid:
            cause = "appid: several apps have used this uuid, so say which one is meant"
            raise ApiError(ErrorKind.BAD_REQUEST, cause) from None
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
