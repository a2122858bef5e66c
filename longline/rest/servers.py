"""Whether Redis is there. The service answers from its start, before Redis may have."""

import asyncio

from longline.rest.envelope import ApiError, Problem
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import Store
from longline_shared.service.process import ServiceProcess

_PING_TIMEOUT = 2


def store_of(process: ServiceProcess) -> Store:
    if not hasattr(process, "store"):
        raise ApiError(Problem.NO_REDIS)
    return process.store


async def redis_answers(process: ServiceProcess) -> bool:
    try:
        async with asyncio.timeout(_PING_TIMEOUT):
            return bool(await store_of(process).redis.ping())
    except (ApiError, TimeoutError, *OUTAGES):
        return False
