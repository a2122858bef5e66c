"""Keeping a plugin's own troubles apart from those of the process that runs it."""

import asyncio
import traceback
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from redis.asyncio.client import PubSub, Redis
from redis.asyncio.cluster import ClusterPipeline

from longline_shared.errors import describe_error
from longline_shared.frontier.store import Store

_is_in_plugin = ContextVar("is_in_plugin", default=False)


def came_from(store: Store, error: BaseException) -> bool:
    """Whether a call to this store's Redis raised the error, and not one to some other Redis.

    Only the traceback can tell: the classes are the same, and a short outage is over by now.
    """
    pool = getattr(store.redis, "connection_pool", None)
    for frame, _ in traceback.walk_tb(error.__traceback__):
        caller = frame.f_locals.get("self")
        if isinstance(caller, ClusterPipeline):
            caller = caller.cluster_client
        if caller is store or caller is store.redis:
            return True
        if isinstance(caller, Redis | PubSub) and caller.connection_pool is pool:
            return True
    return False


@contextmanager
def containing_exits() -> Iterator[None]:
    """A task that is started in here fails with a RuntimeError where it would end the loop."""
    asyncio.get_running_loop().set_task_factory(_new_task)
    token = _is_in_plugin.set(True)
    try:
        yield
    finally:
        _is_in_plugin.reset(token)


def _new_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    if not _is_in_plugin.get():
        return asyncio.Task(work, loop=loop, **options)
    task = asyncio.Task(_contained(work), loop=loop, **options)
    task.add_done_callback(lambda _: work.close())  # It may be cancelled before it has begun.
    return task


async def _contained(work: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await work
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"a task raised {describe_error(error)}") from error
