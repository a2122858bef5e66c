"""Tasks that run together end together, although redis-py can swallow a cancel."""

import asyncio
from contextlib import suppress

from longline_shared.service.tasks import run_together


def test_a_cancel_during_the_clean_up_leaves_no_task_behind():
    async def check():
        has_swallowed = asyncio.Event()

        async def deaf_once():
            with suppress(asyncio.CancelledError):
                await asyncio.Future()
            has_swallowed.set()
            await asyncio.Future()

        both = asyncio.create_task(run_together(deaf_once(), asyncio.sleep(0)))
        await has_swallowed.wait()
        both.cancel()
        await asyncio.wait([both])
        assert (both.cancelled(), asyncio.all_tasks()) == (True, {asyncio.current_task()})

    asyncio.run(check())
