"""The stream of jobs for the Redis monitor. A job stays until its reply has been confirmed."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from redis.exceptions import ResponseError

from longline_shared.frontier.store import HOME, Store, unpack

# Jobs are claimed by how long they have been idle, so all monitors can share one consumer name.
_GROUP = _CONSUMER = "monitors"
_BATCH = 100


class Job(NamedTuple):
    """A reply or an event that the Redis monitor must publish."""

    id: bytes
    kind: Literal["action", "expired", "finished"]
    runs: list[str]
    command: str = ""
    event: str = ""


def _jobs(messages: list[Any]) -> list[Job]:
    return [Job(job_id, **unpack(fields[b"job"])) for job_id, fields in messages]


async def next_jobs(store: Store) -> list[Job]:
    """Jobs that a dead monitor left, or else new ones. Waits a moment if there are none."""
    key, settings = store.home + "jobs", store.settings
    try:
        idle = int(settings.lease_timeout * 1000)
        if left := (await store.redis.xautoclaim(key, _GROUP, _CONSUMER, idle, count=_BATCH))[1]:
            return _jobs(left)
        wait = int(min(2, settings.redis_socket_timeout / 2, settings.lease_timeout / 2) * 1000)
        streams = await store.redis.xreadgroup(_GROUP, _CONSUMER, {key: ">"}, _BATCH, wait)
    except ResponseError as error:
        if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
            raise
        # From a script, because a Redis at its `maxmemory` refuses the plain command.
        await store.run(HOME, "monitor/finish_jobs", group=_GROUP)
        return []
    return _jobs(streams[0][1]) if streams else []


async def finish_jobs(store: Store, jobs: Sequence[Job]) -> None:
    await store.run(HOME, "monitor/finish_jobs", group=_GROUP, done=[job.id for job in jobs])
