"""The Redis monitor: reviews runs, answers jobs and recovers leases, side by side."""

import asyncio
from collections import Counter
from typing import TYPE_CHECKING

import structlog

from longline_redis_monitor.responder import Responder
from longline_redis_monitor.reviewer import Reviewer
from longline_redis_monitor.start_urls.feeder import feed_start_urls
from longline_shared.actions.base import Actions
from longline_shared.actions.plugins import load_actions
from longline_shared.frontier import backlog, processes, reviews
from longline_shared.frontier.store import Store
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.sinks import Sink, open_sink
from longline_shared.status.snapshot import read_snapshot

if TYPE_CHECKING:
    from longline_shared.service.health import Gauges

log = structlog.get_logger(__name__)

_MAX_SPIDER_LABELS = 50


async def run_redis_monitor(process: ServiceProcess) -> None:
    actions = load_actions(process.settings)
    sink = await open_sink(process, "kafka" if process.settings.kafka_hosts else "redis")
    if process.health:
        process.health.read_gauges = lambda: _read_gauges(process.store)
    process.ready()
    try:
        await run_together(monitor(process, sink, actions), feed_start_urls(process, sink))
    finally:
        await sink.close()


async def monitor(process: ServiceProcess, sink: Sink, actions: Actions) -> None:
    """Runs until cancelled."""
    await run_together(
        Reviewer(process).run(), Responder(process, sink, actions).run(), _recover(process)
    )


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
