"""The Redis monitor: reviews runs, answers jobs, repeats schedules, calls webhooks and recovers
leases."""

import asyncio
from collections import Counter
from typing import TYPE_CHECKING

import structlog

from longline_redis_monitor.repeater import repeat_schedules
from longline_redis_monitor.responder import Responder
from longline_redis_monitor.reviewer import Reviewer
from longline_redis_monitor.start_urls.feeder import feed_start_urls
from longline_shared.actions.base import Actions
from longline_shared.actions.plugins import load_actions
from longline_shared.frontier import backlog, processes, reviews
from longline_shared.frontier.store import Store
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import Alarm, run_together
from longline_shared.sinks import Sink, open_sink
from longline_shared.status.snapshot import read_snapshot

if TYPE_CHECKING:
    from longline_shared.service.health import Gauges

log = structlog.get_logger(__name__)

_MAX_SPIDER_LABELS = 50


async def run_redis_monitor(process: ServiceProcess) -> None:
    # A local crawl has no webhooks, and so is spared the import of their HTTP client.
    from longline_redis_monitor.webhooks.courier import deliver_webhooks

    actions, webhooks_due = load_actions(process.settings), Alarm()
    sink = await open_sink(process, "kafka" if process.settings.kafka_hosts else "redis")
    if process.health:
        process.health.read_gauges = lambda: _read_gauges(process.store)
    process.ready()
    try:
        await run_together(
            monitor(process, sink, actions, webhooks_due),
            feed_start_urls(process, sink),
            repeat_schedules(process, sink),
            deliver_webhooks(process, webhooks_due),
        )
    finally:
        await sink.close()


async def monitor(
    process: ServiceProcess, sink: Sink, actions: Actions, webhooks_due: Alarm | None = None
) -> None:
    """Runs until cancelled."""
    responder = Responder(process, sink, actions, webhooks_due)
    await run_together(Reviewer(process).run(), responder.run(), _recover(process))


async def _recover(process: ServiceProcess) -> None:
    while True:
        for worker, count in (
            await process.persist(lambda: reviews.reclaim(process.store))
        ).items():
            log.warning("leases_reclaimed", worker=worker, leases=count)
            process.count("leases_reclaimed", amount=count)
        await process.persist(lambda: reviews.tidy(process.store))
        await asyncio.sleep(min(2, process.settings.lease_timeout / 5))


async def _read_gauges(store: Store) -> "Gauges":
    by_spider = (await read_snapshot(store)).pending_by_spider()
    queued = Counter({name: sum(s.pending for s in own) for name, own in by_spider.items()})
    running = await processes.running_spiders(store)
    gauges: Gauges = {}
    # A command can name any spider, so only those with workers or the largest backlogs are labels.
    for spider in {"link"} | running | dict(queued.most_common(_MAX_SPIDER_LABELS)).keys():
        gauges["backlog", spider] = queued[spider]
        gauges["requests_ready", spider] = await backlog.domains_ready(store, spider)
    return gauges
