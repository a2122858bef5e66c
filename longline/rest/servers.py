"""Whether Redis is there. The service answers from its start, before Redis may have."""

import asyncio

from longline.rest.envelope import Failure, Problem
from shared.frontier.connection import OUTAGES
from shared.frontier.store import Store
from shared.node import Node

_PING_TIMEOUT = 2


def store_of(node: Node) -> Store:
    if not hasattr(node, "store"):
        raise Failure(Problem.NO_REDIS)
    return node.store


async def redis_answers(node: Node) -> bool:
    try:
        async with asyncio.timeout(_PING_TIMEOUT):
            return bool(await store_of(node).redis.ping())
    except (Failure, TimeoutError, *OUTAGES):
        return False
