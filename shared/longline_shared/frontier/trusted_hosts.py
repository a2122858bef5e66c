"""The hosts of the seeds that `longline crawl` was given, which it may reach at any address."""

from longline_shared.frontier.store import Store


async def is_trusted(store: Store, host: str, *, is_seed: bool) -> bool:
    """A seed's host is trusted from the first fetch of that seed on."""
    if is_seed:
        await store.redis.sadd(store.home + "trusted", host)
    return is_seed or bool(await store.redis.sismember(store.home + "trusted", host))
