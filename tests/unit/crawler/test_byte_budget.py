"""The byte budget, under any mix and order of bodies."""

import asyncio
import random

import pytest

from longline_crawler.byte_budget import MODEST, ByteBudget, Share, Stage

LIMIT, LARGEST, WEIGHT = 60_000_000, 32_000_000, 4


async def turns(draw):
    for _ in range(draw.randrange(4)):
        await asyncio.sleep(0)


@pytest.mark.parametrize("seed", range(30))
def test_every_body_gets_through_and_the_limit_is_passed_by_one_a_stage_at_most(seed):
    draw, budget, peaks = random.Random(seed), ByteBudget(LIMIT), [(0, 0)]

    async def body(*, is_unqueued=False):
        share = Share(budget, is_unqueued=is_unqueued)
        size = int(LARGEST ** draw.uniform(0.6, 1))
        steps = [(Stage.DOWNLOAD, size >> n, 1) for n in reversed(range(draw.randrange(1, 9)))]
        if draw.random() < 0.3:
            steps = [(Stage.DOWNLOAD, size >> 6, 1), (Stage.UNPACKING, LARGEST, 2)]
        try:
            for step in steps + [(Stage.PROCESSING, size, WEIGHT)] * (not is_unqueued):
                await share.grow(*step)
                peaks.append((budget.modest.used, budget.large.used))
                await turns(draw)
            if not is_unqueued and draw.random() < 0.3:
                await body(is_unqueued=True)  # A callback waits for a fetch of its own.
            if not is_unqueued:
                share.settle_at(size)
                await turns(draw)
        finally:
            share.release()

    async def main():
        tasks = [asyncio.create_task(body()) for _ in range(150)]
        for task in tasks[::10]:
            await turns(draw)
            task.cancel()
        async with asyncio.timeout(10):
            await asyncio.wait(tasks)
        return [task.result() for task in tasks if not task.cancelled()]

    assert len(asyncio.run(main())) >= 135
    assert max(modest for modest, _ in peaks) <= LIMIT / 3 + MODEST * (1 + WEIGHT + 1)
    assert max(large for _, large in peaks) <= LIMIT * 2 / 3 + LARGEST * (1 + 2 + WEIGHT + 1)
    for part in (budget.modest, budget.large):
        assert (part.used, any(part.running), any(part.waiting)) == (0, False, False)


def test_a_small_page_does_not_wait_behind_large_ones():
    budget = ByteBudget(LIMIT)
    are_going = [Share(budget).try_grow(Stage.DOWNLOAD, LARGEST, 1, list) for _ in range(9)]

    assert are_going == [True] + [False] * 8
    assert Share(budget).try_grow(Stage.DOWNLOAD, MODEST, 1, list)
    assert not budget.is_full
