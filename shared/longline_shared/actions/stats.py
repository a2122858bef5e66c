"""`stats`: figures for the whole cluster, in Scrapy Cluster's shape."""

from collections import Counter, defaultdict
from typing import Any, ClassVar, Literal

from longline_shared.actions.base import Action, Cluster
from longline_shared.actions.reply_size import MAX_REPLY_BYTES, Listing, fitted, size_of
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
        listings: list[Listing] = [kinds["machine"]["machines"], kinds["spider"]["spiders"]]
        if self.stats in ("queue", "crawler", "all"):
            queues = await _queues(cluster.store)
            domains = [queue["domains"] for queue in queues.values() if isinstance(queue, dict)]
            listings = [*reversed(domains), queues, *listings]
            kinds["queue"] = {"queues": queues}
            kinds["crawler"] = (
                kinds["spider"] | kinds["machine"] | kinds["queue"] | {"queue": queues}
            )
        if self.stats == "all":
            parts = ("kafka-monitor", "redis-monitor", "crawler", "rest")
            return fitted({part: kinds[part] for part in parts}, *listings)
        return fitted(dict(kinds[self.stats]), *listings)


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
    running = Counter(name for process in live for name in process.get("spiders", ()))
    names = {name[1] for name in counters if name[0] == "responses"} | set(running)
    spiders = {n: {"count": running[n], **_statuses(counters, "responses", n)} for n in names}
    return spiders | {"unique_spider_count": len(running), "total_spider_count": running.total()}


def _machines(counters: Counters, live: Processes) -> dict[str, Any]:
    hosts = _processes(live, "crawler")
    return {h: _statuses(counters, "machine_responses", h) for h in hosts} | {"count": len(hosts)}


async def _queues(store: Store) -> dict[str, Any]:
    """Each spider's, the largest first, until they overfill a reply even without their domains."""
    by_spider = (await read_snapshot(store)).pending_by_spider()
    queued = Counter({name: sum(s.totals.queued for s in own) for name, own in by_spider.items()})
    queues: dict[str, Any] = {"total_backlog": queued.total()}
    size = 0
    for spider, count in queued.most_common():
        ids = [status.run.id for status in by_spider[spider]]
        queue = queues[f"queue_{spider}"] = dict[str, Any](spider_backlog=count)
        queue["num_domains"] = await backlog.distinct_domains(store, ids)
        size += len(spider) + size_of(queue)
        largest = await backlog.largest_domains(store, ids, _MAX_DOMAINS)
        queue["domains"] = [{"domain": domain, "backlog": total} for domain, total in largest]
        if size > MAX_REPLY_BYTES:
            break
    return queues
