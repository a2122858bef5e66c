"""Opening a connection to one Redis, to a Sentinel's master or to a Redis Cluster."""

from typing import Any

from redis import exceptions
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from shared.errors import LonglineError
from shared.logs import mask_credentials
from shared.settings import Settings

OUTAGES = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.ClusterError,
    exceptions.ClusterDownError,
    exceptions.TryAgainError,
    exceptions.RedisClusterException,
)
"""Errors after which a call may or may not have run, and a later one may succeed."""


def describe(settings: Settings) -> str:
    if settings.redis_sentinels:
        return f"{settings.redis_sentinel_master} through {', '.join(settings.redis_sentinels)}"
    return mask_credentials(settings.redis_address.partition("?")[0])


def _options(settings: Settings) -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": settings.redis_socket_timeout,
        "socket_connect_timeout": settings.redis_socket_timeout,
        "max_connections": 10_000,
        # Callers must learn of every broken connection, so the client may not resend by itself.
        "retry": Retry(NoBackoff(), 0),
    }


def open_node(settings: Settings) -> Redis:
    """A client of the configured server. On a Redis Cluster, that is one node."""
    try:
        url: dict[str, Any] = dict(parse_url(settings.redis_address))
    except ValueError as error:
        raise LonglineError(f"The setting REDIS_URL is not valid: {error}") from None
    if not settings.redis_sentinels:
        return Redis.from_url(settings.redis_address, **_options(settings))
    addresses = [address.partition(":") for address in settings.redis_sentinels]
    shared = {key: url[key] for key in url.keys() - {"host", "port", "connection_class"}}
    shared["ssl"] = settings.redis_address.startswith("rediss:")
    sentinel = Sentinel(
        [(host, int(port or 26379)) for host, _, port in addresses],
        sentinel_kwargs={
            **{key: value for key, value in shared.items() if key.startswith("ssl")},
            **_options(settings),
            "password": settings.redis_sentinel_password or None,
        },
    )
    master: Redis = sentinel.master_for(
        settings.redis_sentinel_master, **shared, **_options(settings)
    )
    return master


def open_cluster(settings: Settings) -> RedisCluster:
    return RedisCluster.from_url(settings.redis_address, **_options(settings))
