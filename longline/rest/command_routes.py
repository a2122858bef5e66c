"""`/`, `/feed` and `/poll`: the routes that Scrapy Cluster's clients know."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from longline.rest.access import check_app
from longline.rest.app import redis_answers
from longline.rest.bodies import documented, read_body, read_model
from longline.rest.envelope import ApiError, ErrorKind, Succeeded, success
from longline.rest.reply_waiter import ReplyWaiter
from longline_shared.actions.base import Actions
from longline_shared.protocol.commands import AppId, CrawlCommand
from longline_shared.service.process import ServiceProcess


class Health(BaseModel):
    """The answer of `/`."""

    kafka_connected: bool
    redis_connected: bool
    uptime_sec: int
    my_id: str
    node_health: Literal["GREEN", "YELLOW", "RED"]


class Poll(BaseModel):
    """The body of `/poll`."""

    model_config = ConfigDict(strict=True, extra="forbid")

    poll_id: Annotated[str, Field(min_length=1, max_length=100)]
    appid: AppId | None = None


def command_routes(process: ServiceProcess, waiter: ReplyWaiter, actions: Actions) -> APIRouter:
    router, started = APIRouter(tags=["commands"]), time.monotonic()
    commands = documented(CrawlCommand, *dict.fromkeys(actions.values()))

    @router.get("/")
    @router.post("/", include_in_schema=False)
    async def health() -> Health:
        """Which servers this process can reach. The status is 200 even if it is none."""
        redis, kafka = await redis_answers(process), waiter.has_kafka()
        needed = [redis, kafka] if process.settings.kafka_hosts else [redis]
        return Health(
            kafka_connected=kafka,
            redis_connected=redis,
            uptime_sec=int(time.monotonic() - started),
            my_id=process.id,
            node_health="GREEN" if all(needed) else "YELLOW" if any(needed) else "RED",
        )

    @router.post("/feed", response_model=Succeeded[dict[str, Any] | None], openapi_extra=commands)
    async def feed(request: Request) -> Response:
        """Send a command. With a `uuid`, `data` is its reply, or a `poll_id` if that is late."""
        return success(await waiter.feed(request, await read_body(request)))

    @router.post("/poll", response_model=Succeeded[dict[str, Any]], openapi_extra=documented(Poll))
    async def poll(request: Request) -> Response:
        """Collect a reply, once. `appid` is needed if several apps have used the same `uuid`."""
        asked = await read_model(request, Poll)
        if reply := await waiter.collect(check_app(request, asked.appid), asked.poll_id):
            return success(reply)
        raise ApiError(ErrorKind.NO_REPLY)

    return router
