"""The stream of jobs for the Redis monitor. A job stays until its reply has been confirmed."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import structlog
from redis.exceptions import ResponseError

from longline_shared.errors import describe_error
from longline_shared.frontier.runs import in_chunks
from longline_shared.frontier.store import HOME, Store, unpack

log = structlog.get_logger(__name__)

# Jobs are claimed by how long they have been idle, so all monitors can share one consumer name.
_GROUP = _CONSUMER = "monitors"
_BATCH = 100
_IDS_AT_ONCE = 500


class Job(NamedTuple):
    """A reply or an event that the Redis monitor must publish."""

    id: bytes
    kind: Literal["action", "expired", "finished"]
    runs: list[str]
    command: str = ""
    event: str = ""
    appid: str = ""
    """Of an expiry. The other kinds have it in their JSON."""
    has_webhooks: bool = False
    """Deliveries of this `finished` were queued with it."""
    schedules: Sequence[str] = ()
    """The crawls, by their names in the index, whose schedule an action has changed."""


class JobStream:
    """One monitor's reading of the stream. It must `renew` what it holds in each lease timeout."""

    def __init__(self, store: Store) -> None:
        self._store, self._key = store, store.home + "jobs"
        self._searched_to = b"0-0"
        """One search for abandoned jobs passes only so many that are held."""

    async def next_jobs(self) -> list[Job]:
        """Jobs that a dead monitor left, or else new ones. Waits a moment if there are none."""
        try:
            messages = await self._abandoned() or await self._new()
        except ResponseError as error:
            if not str(error).startswith(("NOGROUP", "UNBLOCKED")):
                raise
            # From a script, because a Redis at its `maxmemory` refuses the plain command.
            await self._store.run(HOME, "monitor/finish_jobs", group=_GROUP)
            return []
        jobs = []
        for job_id, fields in messages:
            try:
                jobs.append(Job(job_id, **unpack(fields[b"job"])))
            except Exception as error:
                await self.drop_unreadable(job_id, error)
        return jobs

    async def _abandoned(self) -> Any:
        idle = int(self._store.settings.lease_timeout * 1000)
        self._searched_to, messages, *_ = await self._store.redis.xautoclaim(
            self._key, _GROUP, _CONSUMER, idle, self._searched_to, _BATCH
        )
        return messages

    async def _new(self) -> Any:
        redis, settings = self._store.redis, self._store.settings
        wait = int(min(2, settings.redis_socket_timeout / 2, settings.lease_timeout / 2) * 1000)
        streams = await redis.xreadgroup(_GROUP, _CONSUMER, {self._key: ">"}, _BATCH, wait)
        return streams[0][1] if streams else []

    async def drop_unreadable(self, job_id: bytes, error: Exception) -> None:
        log.error("job_unreadable", job=job_id.decode(), why=describe_error(error))
        await self.finish([job_id])

    async def renew(self, ids: Sequence[bytes]) -> None:
        """Keep other monitors from taking these jobs for abandoned."""
        for held in in_chunks(ids, _IDS_AT_ONCE):
            await self._store.run(HOME, "monitor/finish_jobs", group=_GROUP, held=held)

    async def finish(self, ids: Sequence[bytes]) -> None:
        for done in in_chunks(ids, _IDS_AT_ONCE):
            await self._store.run(HOME, "monitor/finish_jobs", group=_GROUP, done=done)
