"""The Redis monitor: reviews runs, answers jobs and recovers leases, side by side."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

import structlog

from redis_monitor.answering import Answerer
from redis_monitor.reviewing import Reviewer
from shared.actions import Actions, load_actions
from shared.actions.info import read_totals
from shared.frontier import backlog, crawls, nodes, reviews
from shared.frontier.store import Store
from shared.node import Node, run_together
from shared.sinks import Sink, open_sink

if TYPE_CHECKING:
    from shared.health import Gauges

log = structlog.get_logger(__name__)

_MAX_SPIDER_LABELS = 50

Extra = Callable[[Node, Sink], Coroutine[Any, Any, None]]


async def run_redis_monitor(node: Node, *extras: Extra) -> None:
    """`extras` run beside the monitor, on its sink."""
    actions = load_actions(node.settings)
    sink = await open_sink(node, "kafka" if node.settings.kafka_hosts else "redis")
    if node.health:
        node.health.read_gauges = lambda: _read_gauges(node.store)
    node.ready()
    try:
        await run_together(monitor(node, sink, actions), *(extra(node, sink) for extra in extras))
    finally:
        await sink.close()


async def monitor(node: Node, sink: Sink, actions: Actions) -> None:
    """Runs until cancelled."""
    await run_together(Reviewer(node).run(), Answerer(node, sink, actions).run(), _recover(node))


async def _recover(node: Node) -> None:
    while True:
        for worker, count in (await node.persist(lambda: reviews.reclaim(node.store))).items():
            log.warning("leases_reclaimed", worker=worker, leases=count)
            node.count("leases_reclaimed", amount=count)
        await asyncio.sleep(min(2, node.settings.lease_timeout / 5))


async def _read_gauges(store: Store) -> "Gauges":
    queued: Counter[str] = Counter()
    for crawl, totals in await read_totals(store, await crawls.find_runs(store)):
        queued[crawl.spiderid] += totals.queued + totals.overflowed
    running = {node["spider"] for node in await nodes.live_nodes(store) if "spider" in node}
    gauges: Gauges = {}
    # A command can name any spider, so only those with workers or the largest backlogs are labels.
    for spider in {"link"} | running | dict(queued.most_common(_MAX_SPIDER_LABELS)).keys():
        gauges["backlog", spider] = queued[spider]
        gauges["requests_ready", spider] = await backlog.domains_ready(store, spider)
    return gauges
