"""Turning jobs into replies. A job is removed only after its reply has been confirmed."""

import asyncio
from typing import Any

import structlog
from pydantic_core import from_json

from longline_shared.actions.base import Action, Actions, Cluster
from longline_shared.actions.control import purged_on_closing
from longline_shared.errors import Rejected
from longline_shared.frontier import jobs, runs
from longline_shared.frontier.jobs import Job
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.protocol import records
from longline_shared.protocol.parsing import parse_message
from longline_shared.service.process import ServiceProcess
from longline_shared.sinks import Refused, Sink

log = structlog.get_logger(__name__)


class Responder:
    """Publishes the replies to actions, and the `expired` and `finished` events."""

    def __init__(self, process: ServiceProcess, sink: Sink, actions: Actions) -> None:
        self._process, self._store, self._sink, self._actions = (
            process,
            process.store,
            sink,
            actions,
        )

    async def run(self) -> None:
        while True:
            if batch := await self._process.persist(lambda: jobs.next_jobs(self._store)):
                await self._answer_all(batch)

    async def _answer_all(self, batch: list[Job]) -> None:
        deliveries = []
        for job in batch:
            if reply := await self._process.persist(lambda: self._reply_to(job)):  # noqa: B023
                deliveries.append(
                    self._deliver(reply, self._sink.send(records.reply_record(reply)))
                )
        await asyncio.gather(*deliveries)
        await self._process.persist(lambda: jobs.finish_jobs(self._store, batch))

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

    async def _reply_to(self, job: Job) -> dict[str, Any] | None:
        if job.kind == "action":
            return await self._answer_action(from_json(job.command), job.runs)
        if job.kind == "finished":
            event: dict[str, Any] = from_json(job.event)
            await wakeups.announce_finished(self._store, event["spiderid"], job.event.encode())
            log.info("crawl_finished", **{key: event[key] for key in event.keys() - {"action"}})
            return event
        for run in (await runs.read_runs(self._store, job.runs)).runs:
            total = await purged_on_closing(self._store, job.runs)
            self._process.count("jobs", "ExpireMonitor")
            return {"action": "expired", **run.key._asdict(), "total_expired": total}
        return None

    async def _answer_action(self, message: dict[str, Any], runs: list[str]) -> dict[str, Any]:
        try:
            action = parse_message(message, self._actions)
            assert isinstance(action, Action)
            async with asyncio.timeout(self._process.settings.callback_timeout):
                reply = {**await action.answer(Cluster(self._store, runs)), **action.envelope()}
            records.reply_record(reply)
        except OUTAGES:
            raise
        except Exception as error:
            log.exception("action_failed", action=message.get("action"))
            self._process.count("jobs_failed")
            why = f"action: {message.get('action')} raised {type(error).__name__}: {error}"
            return Rejected(why, message).reply
        self._process.count("jobs", action.counter_names()[1])
        return reply
