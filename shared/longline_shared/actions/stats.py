"""`stats`: figures for the whole cluster, in Scrapy Cluster's shape."""

from collections import Counter, defaultdict
from typing import Any, ClassVar, Literal

from longline_shared.actions.base import Action, Cluster
from longline_shared.frontier import backlog, processes
from longline_shared.frontier.store import Store
from longline_shared.status.snapshot import read_snapshot

_MAX_DOMAINS = 1_000

Counters = dict[processes.CounterName, processes.WindowedCount]
Processes = list[dict[str, Any]]


class Stats(Action):
    """Report the cluster's figures. A command with only a `uuid` and an `appid` is this one."""

    action: Literal["stats"] = "stats"
    stats: Literal[
        "all", "kafka-monitor", "redis-monitor", "crawler", "spider", "machine", "queue", "rest"
    ] = "all"

    counted_as: ClassVar = ("StatsHandler", "StatsMonitor")

    def envelope(self) -> dict[str, Any]:
        return {"stats": self.stats, "appid": self.appid, "uuid": self.uuid}

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        counters = await processes.read_counters(cluster.store)
        live = await processes.live_processes(cluster.store)
        kinds: dict[str, Any] = {
            "kafka-monitor": _monitor(counters, live, "kafka-monitor", "commands", "rejected"),
            "redis-monitor": _monitor(counters, live, "redis-monitor", "jobs", "failed"),
            "rest": {"nodes": _processes(live, "rest")},
            "spider": {"spiders": _spiders(counters, live)},
            "machine": {"machines": _machines(counters, live)},
        }
        if self.stats in ("queue", "crawler", "all"):
            queues = await _queues(cluster.store)
            kinds["queue"] = {"queues": queues}
            kinds["crawler"] = (
                kinds["spider"] | kinds["machine"] | kinds["queue"] | {"queue": queues}
            )
        if self.stats == "all":
            return {k: kinds[k] for k in ("kafka-monitor", "redis-monitor", "crawler", "rest")}
        return dict(kinds[self.stats])


def _windows(*counters: processes.WindowedCount) -> dict[str, int]:
    total: Counter[str] = Counter()
    for counter in counters:
        total.update({str(window): count for window, count in counter.windows.items()})
        total["lifetime"] += counter.lifetime
    return dict(+total)


def _under(counters: Counters, *prefix: str) -> dict[str, processes.WindowedCount]:
    return {name[-1]: counter for name, counter in counters.items() if name[:-1] == prefix}


def _processes(live: Processes, role: str) -> dict[str, list[str]]:
    by_host = defaultdict(list)
    for process in live:
        if process["role"] == role:
            by_host[process["host"]].append(process["id"])
    return by_host


def _monitor(counters: Counters, live: Processes, role: str, unit: str, bad: str) -> dict[str, Any]:
    handled = _under(counters, unit)
    failed = [counter for name, counter in counters.items() if name == (f"{unit}_{bad}",)]
    groups = {
        "total": _windows(*handled.values(), *failed),
        "fail": _windows(*failed),
        "plugins": {name: _windows(counter) for name, counter in handled.items()},
    }
    return {name: group for name, group in groups.items() if group} | {
        "nodes": _processes(live, role)
    }


def _statuses(counters: Counters, *prefix: str) -> dict[str, Any]:
    return {status: _windows(counter) for status, counter in _under(counters, *prefix).items()}


def _spiders(counters: Counters, live: Processes) -> dict[str, Any]:
    running = Counter(process["spider"] for process in live if process["role"] == "crawler")
    names = {name[1] for name in counters if name[0] == "responses"} | set(running)
    spiders = {n: {"count": running[n], **_statuses(counters, "responses", n)} for n in names}
    return spiders | {"unique_spider_count": len(running), "total_spider_count": running.total()}


def _machines(counters: Counters, live: Processes) -> dict[str, Any]:
    hosts = _processes(live, "crawler")
    return {h: _statuses(counters, "machine_responses", h) for h in hosts} | {"count": len(hosts)}


async def _queues(store: Store) -> dict[str, Any]:
    queues: dict[str, Any] = {"total_backlog": 0}
    for spider, statuses in (await read_snapshot(store)).pending_by_spider().items():
        ids, queued = [s.run.id for s in statuses], sum(s.totals.queued for s in statuses)
        domains: Counter[str] = Counter()
        for run in ids:
            found = await backlog.read_backlog(store, run, _MAX_DOMAINS)
            domains.update({row.domain: row.total for row in found.largest})
        queues["total_backlog"] += queued
        queues[f"queue_{spider}"] = {
            "spider_backlog": queued,
            "num_domains": await backlog.distinct_domains(store, ids),
            "domains": [{"domain": d, "backlog": n} for d, n in domains.most_common(_MAX_DOMAINS)],
        }
    return queues
