"""A schedule's turn starts once wherever its monitor dies, and never after a stop."""

import asyncio
from unittest.mock import patch

import pytest

from longline_redis_monitor.repeater import take_turn
from longline_shared.frontier import cursors, runs, series
from longline_shared.status.snapshot import read_snapshot
from tests.support import servers
from tests.support.in_process import bench

SEEDS = [{"url": f"http://a.test/{n}", "schedule": 1} for n in range(3)]
STOP = {"action": "stop", "uuid": "s"}


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with servers.redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


async def next_claim(own):
    async with asyncio.timeout(20):
        while not (due := await series.claim_turns(own.store)).turns:
            await asyncio.sleep(0.02)
    return due.turns[0], due.now


async def first_turn(own):
    """The first run is closed as a spider would close it, which leaves the schedule."""
    await own.apply(*SEEDS)
    await runs.stop_run(own.store, (await own.runs())[0].id)
    await own.finish()
    return await next_claim(own)


async def queued_by_run(own):
    statuses = (await read_snapshot(own.store)).statuses
    return {s.run.number: (s.totals.seeds, s.totals.queued) for s in statuses}


@pytest.mark.parametrize(
    "step", [(cursors, "open_or_refuse"), (cursors, "finish_seeding"), (series, "end_turn")]
)
def test_a_turn_that_is_taken_again_after_a_death_or_a_freeze_queues_its_seeds_once(
    redis_url, step
):
    async def main():
        async with bench(redis_url, lease_timeout=1) as own:
            turn, now = await first_turn(own)
            with (
                patch.object(*step, side_effect=ZeroDivisionError),
                pytest.raises(ZeroDivisionError),
            ):
                await take_turn(own.process, own, turn, now)
            await take_turn(own.process, own, *await next_claim(own))
            await take_turn(own.process, own, turn, now)
            return await queued_by_run(own)

    assert asyncio.run(main()) == {2: (3, 3)}


def test_a_turn_that_was_claimed_before_a_stop_opens_no_run(redis_url):
    async def main():
        async with bench(redis_url) as own:
            turn, now = await first_turn(own)
            commands = [each async for each in series.commands_of(own.store, turn, 0)]

            async def read_before_the_stop(*_):
                for each in commands:
                    yield each

            await own.apply(STOP)
            with patch.object(series, "commands_of", read_before_the_stop):
                await take_turn(own.process, own, turn, now)
            await series.claim_turns(own.store)
            left = await own.store.redis.keys("*schedules") + await own.store.redis.keys(
                "*:commands:*"
            )
            return [*await queued_by_run(own)], left

    assert asyncio.run(main()) == ([1], [])


def test_a_full_redis_and_a_local_crawl_refuse_a_schedule(redis_url):
    async def error(**options):
        async with bench(redis_url, **options) as own:
            await own.apply(SEEDS[0])
            assert await series.find_series(own.store) == await own.runs() == []
            return own.replies[0]["error"]

    assert "high-water mark" in asyncio.run(error(redis_high_water=1_000))
    assert "needs a cluster" in asyncio.run(error(role="crawl"))


def test_a_schedule_is_tracked_or_not_as_a_whole_and_only_its_own_commands_end_it(redis_url):
    async def main():
        async with bench(redis_url) as own:
            await first_turn(own)
            await own.apply(SEEDS[0] | {"track": True}, {"url": "http://a.test/", "expires": 5})
            return own.replies, await series.read_series(
                own.store, await series.find_series(own.store)
            )

    (reply,), (found,) = asyncio.run(main())
    assert reply["error"].startswith("track: the crawl has a schedule without it")
    assert found.schedule.expires == 0
