"""Trying each delivery until its webhook accepts it, with no receiver holding up another app's."""

import asyncio
import random
from collections import Counter
from contextlib import aclosing
from functools import partial

import structlog
from pydantic_core import from_json

from longline_redis_monitor.lifecycle import finished_record
from longline_redis_monitor.webhooks.poster import WebhookPoster, describe_failure
from longline_shared.frontier.deliveries import EndedTry, Stage, WebhookDelivery, claim_deliveries
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm, run_together

log = structlog.get_logger(__name__)

TIMEOUT = 10.0
CROWDED_TIMEOUT = 1.0
"""Seconds for a first try while half of the places are taken, so that the line keeps moving."""
AT_ONCE, SHARE_OF_AN_APP = 256, 32
"""Tries of each stage. Both stages together stay well within the usual 1,024 descriptors."""

_FIRST_PAUSE, _LONGEST_PAUSE = 1, 3_600
_GIVE_UP_AFTER, _FEWEST_TRIES = 86_400, 5
_BATCH = 50
_MIN_SLEEP, _MAX_SLEEP = 0.005, 2


def pause_after(tries: int, age: float) -> float | None:
    """Seconds until the next try, or None to give up. A day with no monitor is not yet a reason."""
    if age >= _GIVE_UP_AFTER and tries >= _FEWEST_TRIES:
        return None
    return min(_FIRST_PAUSE * 2.0 ** min(tries - 1, 20), _LONGEST_PAUSE) * random.uniform(0.8, 1)


async def deliver_webhooks(process: ServiceProcess, due: Alarm) -> None:
    """Runs until cancelled. Ringing `due` spares a new delivery the wait for the next look."""
    async with aclosing(WebhookPoster(process.settings)) as poster:
        await run_together(
            Courier(process, poster, "first", due, again := Alarm()).run(),
            Courier(process, poster, "again", again, again).run(),
        )


class Courier:
    """Makes one stage's tries. It sleeps on `alarm`, and rings `again` when it has put one off."""

    def __init__(
        self,
        process: ServiceProcess,
        poster: WebhookPoster,
        stage: Stage,
        alarm: Alarm,
        again: Alarm,
    ) -> None:
        self._process, self._poster, self._stage = process, poster, stage
        self._alarm, self._again = alarm, again
        self._tries: dict[asyncio.Task[EndedTry], str] = {}
        """Each with its app."""

    async def run(self) -> None:
        try:
            while True:
                if wait := await self._settle_and_start():
                    await self._alarm.sleep(min(wait, _MAX_SLEEP))
                await asyncio.sleep(_MIN_SLEEP)
        finally:
            while pending := [task for task in self._tries if task.cancel()]:
                await asyncio.wait(pending, timeout=3)

    async def _settle_and_start(self) -> float:
        """Returns the seconds until there is more to do, unless a try ends sooner."""
        ended = [task.result() for task in self._tries if task.done()]
        self._tries = {task: appid for task, appid in self._tries.items() if not task.done()}
        claim = partial(
            claim_deliveries,
            self._process.store,
            self._stage,
            ended,
            count=min(AT_ONCE - len(self._tries), _BATCH),
            seconds=TIMEOUT + self._process.settings.lease_timeout,
            busy=Counter(self._tries.values()),
            share=SHARE_OF_AN_APP,
        )
        leased, wait = await self._process.persist(claim)
        if any(each.pause for each in ended):
            self._again.ring()
        for delivery in leased:
            is_crowded = self._stage == "first" and len(self._tries) >= AT_ONCE / 2
            seconds = CROWDED_TIMEOUT if is_crowded else TIMEOUT
            task = asyncio.create_task(self._try(delivery, seconds))
            task.add_done_callback(self._alarm.ring)
            self._tries[task] = delivery.appid
        return wait if len(self._tries) < AT_ONCE else _MAX_SLEEP

    async def _try(self, delivery: WebhookDelivery, seconds: float) -> EndedTry:
        about = {"appid": delivery.appid, "id": delivery.id, "tries": delivery.tries}
        try:
            event = from_json(delivery.event)
            about |= {"crawlid": event["crawlid"], "spiderid": event["spiderid"]}
            body = finished_record(event).value
            async with asyncio.timeout(seconds):
                status = await self._poster.post(delivery.url, delivery.id, body)
            why = None if 200 <= status < 300 else f"status {status}"
        except Exception as error:
            why = describe_failure(error)
        pause = pause_after(delivery.tries, delivery.age) if why else None
        if not why:
            log.info("webhook_delivered", **about)
        elif pause:
            log.warning("webhook_failed", why=why, next_try_in=round(pause), **about)
        else:
            log.error("webhook_abandoned", why=why, **about)
        self._process.count("webhooks", "failed" if pause else "abandoned" if why else "delivered")
        return EndedTry(delivery.id, delivery.tries, pause)
