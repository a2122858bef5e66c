"""A worker's periodic look at itself."""

import asyncio
import contextlib
import faulthandler
import time
from collections.abc import Callable, Iterable

from longline_crawler.worker.dispatcher import Dispatcher

_IDLE_SECONDS = 30
_STANDARD_ERROR = 2


async def watch(
    dispatcher: Dispatcher, timeout: float, caches: Iterable[Callable[[], None]]
) -> None:
    """End callbacks that have hung for `timeout` seconds, and clear an idle worker's caches."""
    cleared_after = 0.0
    try:
        while True:
            # A callback that blocks the loop cannot be cancelled, so the process must go.
            with contextlib.suppress(OSError):
                faulthandler.dump_traceback_later(timeout + 2, exit=True, file=_STANDARD_ERROR)
            await asyncio.sleep(min(1, timeout / 4))
            for task, state in dispatcher.tasks.items():
                if state and state.is_hung():
                    task.cancel()
            last = dispatcher.last_lease
            if not dispatcher.tasks and cleared_after < last < time.monotonic() - _IDLE_SECONDS:
                cleared_after = last
                for clear in caches:
                    clear()
    finally:
        faulthandler.cancel_dump_traceback_later()
