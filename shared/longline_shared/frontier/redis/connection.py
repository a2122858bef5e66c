"""Reaching one Redis, a Sentinel's master or a Redis Cluster."""

import contextlib
import os
import random
import re
import ssl
from collections.abc import AsyncIterator
from typing import Any

from redis import exceptions
from redis.asyncio import ConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.client import PubSub
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import DefaultParser, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError
from redis.backoff import NoBackoff

from longline_shared.errors import LonglineError
from longline_shared.service.logs import mask_credentials
from longline_shared.settings import Settings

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

# These pass too (too few replicas, a full disk, someone's slow script), but redis-py has no class
# for them, so they would end a service as a bug does.
for _code in ("NOREPLICAS", "MISCONF", "BUSY"):
    DefaultParser.EXCEPTION_CLASSES.setdefault(_code, exceptions.TryAgainError)

_HOSTS = re.compile(r"(rediss?://(?:[^/?#]*@)?)([^/?#]*)(.*)", re.DOTALL)
_SENTINEL_PORT = 26379
_SENTINEL_TIMEOUT = 2


class _ClusterClient(RedisCluster):
    """A Redis Cluster client that follows a slot to a node that has just been added."""

    def get_node(
        self, host: str | None = None, port: int | None = None, node_name: str | None = None
    ) -> ClusterNode | None:
        """redis-py knows only nodes with slots, and crashes on an ASK that names a new one."""
        node = super().get_node(host, port, node_name)
        if node is None and host and port:
            node = ClusterNode(host, port, **self.connection_kwargs)
            self.nodes_manager.nodes_cache[node.name] = node
        return node


def describe(settings: Settings) -> str:
    if settings.redis_sentinels:
        return f"{settings.redis_sentinel_master} through {', '.join(settings.redis_sentinels)}"
    return mask_credentials(settings.redis_address.partition("?")[0])


async def connect(settings: Settings) -> tuple[Any, dict[str, Any]]:
    """A client that suits the kind of server, and the server's INFO."""
    seeds, outages = _seeds(settings), []
    for seed in seeds:
        client = _open_master(settings, seed) if settings.redis_sentinels else _open_node(seed)
        try:
            info = await client.info()
        except BaseException as error:
            await close(client)
            if mistake := _mistake(error):
                raise LonglineError(f"Redis at {describe(settings)} {mistake}") from None
            if not isinstance(error, OUTAGES):
                raise
            outages.append(error)
            continue
        if not info.get("cluster_enabled") and len(seeds) == 1:
            return client, info
        await close(client)
        if not info.get("cluster_enabled"):
            raise LonglineError("REDIS_URL names several nodes, but they are not a Redis Cluster.")
        return _open_cluster(seeds), info
    raise outages[0]


async def close(client: Any) -> None:
    await client.aclose()
    if watchers := getattr(getattr(client, "connection_pool", None), "sentinel_manager", None):
        for sentinel in watchers.sentinels:
            await sentinel.aclose()


async def to_master(client: Any, key: str) -> Any:
    """A connection of the caller's own, not yet open, to the master that holds `key`."""
    if not isinstance(client, RedisCluster):
        return client.connection_pool.make_connection()
    await client.type(key)  # This brings the client's map of the slots up to date.
    node: Any = client.get_node_from_key(key)
    return node.connection_class(**node.connection_kwargs)


async def memory_info(client: Any, key: str) -> dict[str, Any]:
    """INFO's section on memory, from the master that holds `key`."""
    is_cluster = isinstance(client, RedisCluster)
    target = {"target_nodes": client.get_node_from_key(key)} if is_cluster else {}
    info: dict[str, Any] = await client.info("memory", **target)
    return info


@contextlib.asynccontextmanager
async def subscriber(client: Any) -> AsyncIterator[PubSub]:
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(client, RedisCluster):
            # A cluster passes every message to every node, so any that answers will do.
            node = random.choice((await client.initialize()).get_nodes())
            pool = ConnectionPool(node.connection_class, **node.connection_kwargs)
            client = await stack.enter_async_context(Redis.from_pool(pool))
        yield await stack.enter_async_context(client.pubsub())


def _seeds(settings: Settings) -> list[dict[str, Any]]:
    """The client's options for each of the hosts in the URL, which commas separate."""
    urls = [settings.redis_address]
    if parts := _HOSTS.fullmatch(settings.redis_address):
        urls = [parts[1] + host.strip() + parts[3] for host in parts[2].split(",")]
    try:
        parsed: list[dict[str, Any]] = [dict(parse_url(url)) for url in urls]
    except ValueError:
        # The error may quote part of a password.
        raise LonglineError(
            "The setting REDIS_URL is not valid. Write it as redis://[USER:PASSWORD@]HOST:PORT, "
            "or rediss:// for TLS, with any of /?#@ in the password percent-encoded."
        ) from None
    for option in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if option in parsed[0] and not os.access(file := str(parsed[0][option]), os.R_OK):
            raise LonglineError(f"Cannot read {file}, which REDIS_URL gives as {option}.")
    password = {"password": settings.redis_password} if settings.redis_password else {}
    return [_options(settings.redis_socket_timeout) | password | seed for seed in parsed]


def _options(timeout: float) -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "max_connections": 10_000,
        # Callers must learn of every broken connection, so the client may not resend by itself.
        "retry": Retry(NoBackoff(), 0),
    }


def _without_address(seed: dict[str, Any]) -> dict[str, Any]:
    options = {key: seed[key] for key in seed.keys() - {"host", "port", "connection_class"}}
    return options | {"ssl": "connection_class" in seed}


def _open_node(seed: dict[str, Any]) -> Redis:
    pool: Any = ConnectionPool(**seed)
    try:
        pool.make_connection()
    except (TypeError, exceptions.RedisError) as error:
        raise LonglineError(f"The setting REDIS_URL has a wrong option: {error}") from None
    return Redis.from_pool(pool)


def _open_master(settings: Settings, seed: dict[str, Any]) -> Redis:
    """The URL gives the login, the database and TLS; the Sentinels give the address."""
    addresses = []
    for address in settings.redis_sentinels:
        try:
            url = parse_url(f"redis://{address}")
            addresses.append((url["host"], url.get("port", _SENTINEL_PORT)))
        except (ValueError, KeyError):
            raise LonglineError(
                f"The setting REDIS_SENTINELS is not valid: {address!r} is not HOST:PORT."
            ) from None
    options = _without_address(seed)
    sentinel = Sentinel(
        addresses,
        sentinel_kwargs={
            **{key: value for key, value in options.items() if key.startswith("ssl")},
            **_options(min(_SENTINEL_TIMEOUT, settings.redis_socket_timeout)),
            "password": settings.redis_sentinel_password or None,
        },
    )
    master: Redis = sentinel.master_for(settings.redis_sentinel_master, **options)
    return master


def _open_cluster(seeds: list[dict[str, Any]]) -> RedisCluster:
    if seeds[0].get("db") or "path" in seeds[0]:
        raise LonglineError("A Redis Cluster has only database 0, and is reached by host and port.")
    return _ClusterClient(
        startup_nodes=[ClusterNode(s.get("host", "localhost"), s.get("port", 6379)) for s in seeds],
        # Names outlive addresses: they lead back to a cluster whose nodes have all been replaced.
        dynamic_startup_nodes=False,
        **_without_address(seeds[0]),
    )


def _mistake(error: BaseException) -> str | None:
    """What is wrong with the settings, if waiting will not cure the error."""
    # Of the Sentinels' errors, only the text is kept.
    sentinels = str(error) if isinstance(error, MasterNotFoundError) else ""
    if "AuthenticationError" in sentinels:
        return "refused the login to a Sentinel. Check REDIS_SENTINEL_PASSWORD."
    if isinstance(error, exceptions.AuthenticationError):
        return f"refused the login ({error}). Check REDIS_PASSWORD or REDIS_URL."
    if isinstance(error.__cause__, ssl.SSLCertVerificationError) or "VERIFY_FAILED" in sentinels:
        why = getattr(error.__cause__, "verify_message", "on a Sentinel")
        return (
            f"has a certificate that is not trusted ({why}). Check the host's name, or name its "
            "authority in REDIS_URL: rediss://HOST:PORT?ssl_ca_certs=FILE"
        )
    if isinstance(error, exceptions.ResponseError) and not isinstance(error, OUTAGES):
        return f"refused a command: {error}"
    return None
