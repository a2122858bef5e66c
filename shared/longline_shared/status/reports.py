"""What the processes have reported: who they are, and which requests have failed."""

from collections import Counter
from typing import Any

from longline_shared.frontier import processes
from longline_shared.frontier.store import Store
from longline_shared.status.views import FailureView, ProcessView


async def read_processes(store: Store) -> list[ProcessView]:
    """The live processes, by role and host."""
    return list(map(_process_view, await processes.live_processes(store)))


def _process_view(process: dict[str, Any]) -> ProcessView:
    own = {key: process[key] for key in ("id", "role", "host", "pid", "waiting")}
    own |= {key: process.get(key) for key in ("in_flight", "pages", "lag")}
    spiders = list(process.get("spiders", ()))
    names = ", ".join(spiders) or None
    return ProcessView(**own, started_at=process["started"], spider=names, spiders=spiders)


def failure_views(
    counters: dict[processes.CounterName, processes.WindowedCount], recent: list[dict[str, Any]]
) -> list[FailureView]:
    views = {
        name[1]: FailureView(name[1], counter.windows[3600], counter.lifetime, [])
        for name, counter in counters.items()
        if name[0] == "failures"
    }
    shown: Counter[str] = Counter()
    for record in recent:
        shown[reason := record["reason"]] += 1
        if reason in views and shown[reason] <= 3:
            views[reason].examples.append(record)
    return sorted(views.values(), key=lambda view: (-view.last_hour, -view.lifetime))
