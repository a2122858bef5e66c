"""Records as JSON in Redis lists, as scrapy-redis's pipeline writes them."""

import asyncio
from collections import defaultdict

from redis.exceptions import ResponseError

from longline_shared.frontier import replies
from longline_shared.protocol.records import Record
from longline_shared.sinks.base import BatchingSink

_REPLIES_KEY = "longline:replies"
_REPLIES_KEPT = 1_000


class RedisSink(BatchingSink):
    """Writes to lists, and also keeps replies for polls and for listeners."""

    def _key(self, record: Record) -> str:
        if record.stream == "crawled":
            return self._process.settings.redis_items_key.replace("%(spider)s", record.spider)
        return f"{record.spider}:failures" if record.stream == "failed" else _REPLIES_KEY

    async def write(self, records: list[Record]) -> None:
        lists = defaultdict(list)
        for record in records:
            lists[self._key(record)].append(record.value)
        for key, values in lists.items():
            while not await self._process.persist(lambda: self._push(key, values)):  # noqa: B023
                await asyncio.sleep(1)

    async def _push(self, key: str, values: list[bytes]) -> bool:
        redis = self._process.store.redis
        try:
            await redis.rpush(key, *values)
        except ResponseError as error:
            # Redis is full until a consumer makes room, or the key is not a list.
            self._process.wait_for("Redis list", f"{key}: {error}")
            return False
        self._process.wait_for("Redis list", None)
        if key == _REPLIES_KEY:
            await redis.ltrim(key, -_REPLIES_KEPT, -1)
            await replies.keep(self._process.store, enumerate(values))
        return True
