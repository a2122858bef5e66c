"""The log through which replies reach the listeners of a cluster without Kafka."""

import asyncio
from functools import wraps

import pytest

from longline_shared.frontier import replies
from longline_shared.frontier.replies import RepliesLost, ReplyLog
from longline_shared.frontier.store import Store
from longline_shared.settings import Settings

EVENTS = [b'{"action": "finished", "n": %d}' % n for n in range(3_000)]


def with_store(test):
    @wraps(test, assigned=("__name__",))
    def run(redis_url):
        async def main():
            store = await Store.open(Settings.parse({"REDIS_URL": redis_url}))
            try:
                await test(store)
            finally:
                await store.close()

        asyncio.run(main())

    del run.__wrapped__
    return run


async def read(log, count):
    found = []
    while len(found) < count:
        found += await log.read()
    return found


async def keys(store):
    return [key for key in await store.redis.keys() if not key.endswith(b":format")]


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():
            await asyncio.sleep(0.02)


@with_store
async def test_each_listener_gets_all_that_follows_its_joining_and_nothing_stays(store):
    slow, quick, late = (ReplyLog(store, name) for name in ("slow", "quick", "late"))
    await replies.keep(store, enumerate(EVENTS))
    assert await keys(store) == []

    await slow.join()
    await quick.join()
    await replies.keep(store, enumerate(EVENTS))
    assert await read(quick, len(EVENTS)) == EVENTS
    await late.join()
    await quick.leave()
    await replies.keep(store, [(0, b"last")])

    assert await late.read() == [b"last"]
    assert await read(slow, len(EVENTS) + 1) == [*EVENTS, b"last"]
    await slow.leave()
    await late.leave()
    assert await keys(store) == []


@with_store
async def test_a_listener_that_died_leaves_nothing_behind(store):
    await ReplyLog(store, "dead", ttl=1).join()
    await replies.keep(store, enumerate(EVENTS))

    async def is_empty():
        return not await keys(store)

    await until(is_empty)


@with_store
async def test_a_stalled_listener_holds_nothing_back_for_long_and_is_told_of_its_loss(store):
    stalled, live = ReplyLog(store, "stalled", ttl=1), ReplyLog(store, "live")
    await stalled.join()
    await live.join()
    await replies.keep(store, enumerate(EVENTS))
    await read(live, len(EVENTS))

    async def is_trimmed():
        await replies.keep(store, [(0, b"more")])
        await live.read()
        return await store.redis.xlen(store.home + "reply-log") < 10

    await until(is_trimmed)
    with pytest.raises(RepliesLost):
        await stalled.read()
    await replies.keep(store, [(0, b"again")])
    assert await stalled.read() == [b"again"]
