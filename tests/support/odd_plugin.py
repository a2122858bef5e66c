"""A plugin that goes wrong in the way that its command names."""

import asyncio
import socket
import sys
import time
from typing import Literal

from pydantic import field_validator
from redis.asyncio import Redis

import longline


class Unprintable(BaseException):
    def __str__(self):
        raise ValueError


RAISED = {
    "answer_is_interrupted": KeyboardInterrupt(),
    "answer_is_cancelled": asyncio.CancelledError(),
    "answer_is_unprintable": Unprintable(),
    "answer_has_a_surrogate": ValueError("\ud800"),
}


async def leave():
    sys.exit(3)


async def use_another_redis():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        async with Redis.from_url(f"redis://127.0.0.1:{unheard.getsockname()[1]}") as other:
            await other.ping()


class Odd(longline.Action):
    action: Literal["odd"]
    fault: str

    @field_validator("fault")
    @classmethod
    def check(cls, fault):
        if fault == "validator_exits":
            sys.exit(3)
        return fault

    async def apply(self, cluster):
        if self.fault == "apply_raises":
            raise KeyError(self.fault)
        if self.fault == "apply_exits":
            await leave()
        if self.fault == "applys_task_exits":
            await asyncio.create_task(leave())
        if self.fault == "applys_own_redis_is_down":
            await use_another_redis()
        await self.break_once(cluster, "apply")
        return await cluster.redis.set("odd", self.fault)

    async def break_once(self, cluster, method):
        """The cluster's Redis drops the connection, and is well again at once."""
        if self.fault == "outage" and await cluster.redis.incr(f"outage:{method}") == 1:
            async with cluster.redis.pipeline(transaction=False) as pipeline:
                await pipeline.execute_command("QUIT").ping().execute()

    async def answer(self, cluster):
        await self.break_once(cluster, "answer")
        if self.fault == "answers_own_redis_is_down":
            await use_another_redis()
        if self.fault == "answer_is_nan":
            return {"numbers": [float("nan"), float("inf")]}
        if self.fault == "answer_raises":
            raise KeyError(self.fault)
        if self.fault == "answer_exits":
            await leave()
        if self.fault == "answers_task_exits":
            await asyncio.create_task(leave())
        if self.fault in RAISED:
            raise RAISED[self.fault]
        applied = (await cluster.redis.get("odd")).decode()
        return {"applied": object() if self.fault == "answer_is_not_json" else applied}


class Gated(longline.Action):
    """Answers after `seconds`, and once the key `gate` is there. It counts how often it begins."""

    action: Literal["gated"]
    gate: str = ""
    seconds: float = 0
    blocks: bool = False

    async def answer(self, cluster):
        await cluster.redis.hincrby(f"begun:{self.gate}", self.uuid)
        if self.blocks:
            time.sleep(self.seconds)
        else:
            await asyncio.sleep(self.seconds)
        while self.gate and not await cluster.redis.exists(self.gate):
            await asyncio.sleep(0.05)
        return {}
