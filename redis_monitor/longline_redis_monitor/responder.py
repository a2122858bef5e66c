"""Turning jobs into replies. A job is removed only after its reply has been confirmed."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import structlog
from pydantic_core import from_json

from longline_redis_monitor.lifecycle import finished_record
from longline_redis_monitor.lines import Lines
from longline_redis_monitor.plugin_thread import PluginThread
from longline_shared.actions.base import Action, Actions, Cluster, blaming, time_limit
from longline_shared.actions.control import purged_on_closing
from longline_shared.actions.plugins import is_plugin
from longline_shared.errors import Rejected
from longline_shared.frontier import runs
from longline_shared.frontier.jobs import Job, JobStream
from longline_shared.frontier.redis import wakeups
from longline_shared.protocol import records
from longline_shared.protocol.messages import Finished
from longline_shared.protocol.parsing import parse_message, rejecting
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm, run_together
from longline_shared.sinks import Refused, Sink

log = structlog.get_logger(__name__)

_MOST_HELD = 100_000_000
"""Bytes. Past this, further jobs wait in Redis."""
_JOB_BYTES, _RUN_BYTES = 5_000, 70


class _ReadJob(NamedTuple):
    """What a job asks for."""

    appid: str
    make_reply: Callable[[], Awaitable[dict[str, Any] | None]]
    is_plugin: bool = False
    encode: Callable[[dict[str, Any]], records.Record] = records.reply_record


class Responder:
    """Publishes the replies to actions, and the `expired` and `finished` events."""

    def __init__(
        self,
        process: ServiceProcess,
        sink: Sink,
        actions: Actions,
        webhooks_due: Alarm | None = None,
    ) -> None:
        self._webhooks_due = webhooks_due
        self._process, self._store = process, process.store
        self._sink, self._actions = sink, actions
        self._stream, self._lines = JobStream(process.store), Lines()
        self._plugins = PluginThread(process.settings)
        self._held: dict[bytes, asyncio.Task[None]] = {}
        self._held_bytes = 0
        self._ended: list[Job] = []
        self._has_ended, self._has_room = Alarm(), Alarm()

    async def run(self) -> None:
        try:
            await run_together(self._take_jobs(), self._finish_jobs(), self._renew_jobs())
        finally:
            while pending := [task for task in self._held.values() if task.cancel()]:
                await asyncio.wait(pending, timeout=3)

    async def _take_jobs(self) -> None:
        while True:
            while self._held_bytes > _MOST_HELD:
                await self._has_room.sleep(1)
            for job in await self._process.persist(self._stream.next_jobs):
                if job.has_webhooks and self._webhooks_due:
                    self._webhooks_due.ring()
                if job.id in self._held:  # Its claim has lapsed in an outage.
                    continue
                try:
                    read, size = self._read(job), _size_of(job)
                except Exception as error:
                    await self._process.persist(
                        partial(self._stream.drop_unreadable, job.id, error)
                    )
                else:
                    self._held_bytes += size
                    self._held[job.id] = asyncio.create_task(self._respond(job, read))

    async def _finish_jobs(self) -> None:
        while True:
            await self._has_ended.sleep(60)
            ended, self._ended = self._ended, []
            for job in ended:
                await self._held[job.id]  # This raises what it has raised.
            await self._process.persist(partial(self._stream.finish, [job.id for job in ended]))
            for job in ended:
                del self._held[job.id]
                self._held_bytes -= _size_of(job)
            self._has_room.ring()

    async def _renew_jobs(self) -> None:
        while True:
            await asyncio.sleep(self._process.settings.lease_timeout / 4)
            await self._process.persist(lambda: self._stream.renew(list(self._held)))

    async def _respond(self, job: Job, read: _ReadJob) -> None:
        try:
            async with self._lines.turn(read.appid, is_plugin=read.is_plugin):
                if not (reply := await self._process.persist(read.make_reply)):
                    return
                sent = self._sink.send(read.encode(reply))
            await self._deliver(reply, sent)
        finally:
            self._ended.append(job)
            self._has_ended.ring()

    async def _deliver(self, reply: dict[str, Any], sent: asyncio.Future[int]) -> None:
        try:
            await sent
        except Refused as error:
            log.error("reply_refused", appid=reply.get("appid"), why=str(error))
            self._process.count("records_refused")
            rejection = Rejected(f"the reply was refused: {error}", reply).reply
            await asyncio.gather(
                self._sink.send(records.reply_record(rejection)), return_exceptions=True
            )

    def _read(self, job: Job) -> _ReadJob:
        if job.kind == "finished":
            event = Finished(**from_json(job.event))
            announce = partial(self._announce_finished, job.event)
            return _ReadJob(event.appid, announce, encode=finished_record)
        if job.kind == "expired":
            return _ReadJob(str(job.appid), partial(self._count_expired, list(job.runs)))
        message = from_json(job.command)
        try:
            with rejecting():
                action = parse_message(message, self._actions)
                assert isinstance(action, Action)
        except Rejected as error:  # The Kafka monitor has other plugins, or another version.
            rejection = Rejected(str(error), message)
            return _ReadJob(str(message["appid"]), partial(self._reject, rejection))
        return _ReadJob(action.appid, partial(self._answer, action, job), is_plugin(action))

    async def _announce_finished(self, text: str) -> dict[str, Any]:
        event: dict[str, Any] = from_json(text)
        await wakeups.announce_finished(self._store, event["spiderid"], text.encode())
        log.info(
            "crawl_finished", **{key: event[key] for key in event.keys() - {"action", "stats"}}
        )
        return event

    async def _count_expired(self, ids: list[str]) -> dict[str, Any] | None:
        for run in (await runs.read_runs(self._store, ids)).runs:
            total = await purged_on_closing(self._store, ids)
            self._process.count("jobs", "ExpireMonitor")
            return {"action": "expired", **run.key._asdict(), "total_expired": total}
        return None

    async def _answer(self, action: Action, job: Job) -> dict[str, Any]:
        seconds = self._process.settings.callback_timeout
        try:
            with blaming(action):
                async with time_limit(action, seconds, "CALLBACK_TIMEOUT"):
                    if is_plugin(action):
                        fields = await self._plugins.answer(action, job.runs)
                    else:
                        fields = await action.answer(Cluster(self._store, job.runs, job.schedules))
                reply = {**fields, **action.envelope()}
                records.reply_record(reply)
                self._process.count("jobs", action.counter_names()[1])
        except Rejected as error:
            return await self._reject(error)
        return reply

    async def _reject(self, error: Rejected) -> dict[str, Any]:
        log.error("action_failed", error=str(error), exc_info=error.__cause__, **error.ids)
        self._process.count("jobs_failed")
        return error.reply


def _size_of(job: Job) -> int:
    return _JOB_BYTES + 2 * len(job.command) + _RUN_BYTES * len(job.runs)
