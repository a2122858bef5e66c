"""The requests that a `retry` action would queue."""

from collections.abc import AsyncIterator

from longline_shared.frontier.entries import Entry
from longline_shared.frontier.runs import Run
from longline_shared.frontier.store import Store, unpack


def can_retry(run: Run) -> bool:
    """A run that was stopped, has expired or has all of its `max_pages` takes no more requests."""
    return not run.full and (run.state != "closed" or run.retriable)


async def read_retryable(store: Store, run: Run) -> AsyncIterator[Entry]:
    """Fewer than the run's `retryable` count if some are forgotten. An entry may come twice."""
    if not can_retry(run):
        return
    for prefix in store.prefixes:
        async for _, stored in store.redis.hscan_iter(f"{prefix}shelf:{run.id}:retry", count=1_000):
            yield Entry.decode(unpack(stored, binary=True)[b"data"])
