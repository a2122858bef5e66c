"""A worker's periodic look at itself."""

import asyncio
import contextlib
import faulthandler
import time
from collections.abc import Callable

import structlog

from longline_crawler.requests.options import options_from
from longline_crawler.worker.instance import Instance
from longline_shared.service.process import ServiceProcess

log = structlog.get_logger(__name__)

_IDLE_SECONDS = 30
_GRACE = 2
_STANDARD_ERROR = 2


def _end_process_in(seconds: float) -> None:
    """With each thread's traceback, and even if the loop is blocked."""
    with contextlib.suppress(OSError):
        faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)


def _stuck_url(instances: list[Instance]) -> str | None:
    return next(filter(None, (i.dispatcher.end_hung() for i in instances if i.dispatcher)), None)


async def watch(process: ServiceProcess, instances: Callable[[], list[Instance]]) -> None:
    """End callbacks that have hung, or else the process, and clear an idle worker's caches."""
    timeout, cleared_after = process.settings.callback_timeout, 0.0
    try:
        while not (url := _stuck_url(instances())):
            _end_process_in(timeout + _GRACE)
            await asyncio.sleep(min(1, timeout / 4))
            running = instances()
            last = max((i.dispatcher.last_lease for i in running if i.dispatcher), default=0)
            is_idle = not any(instance.held for instance in running)
            if is_idle and cleared_after < last < time.monotonic() - _IDLE_SECONDS:
                cleared_after = last
                for clear in (options_from.cache_clear, *(c for i in running for c in i.caches)):
                    clear()
        log.error("worker_stuck", url=url, why="the request makes no progress, and will not end")
        if process.health:
            process.health.fault = f"stuck on {url}"
        _end_process_in(_GRACE)
        await asyncio.Event().wait()
    finally:
        faulthandler.cancel_dump_traceback_later()
