"""`results` and `runs`: what a client that cannot reach Redis needs to read a crawl's results."""

from typing import Any, ClassVar, Literal

from longline_shared.actions.base import Action, Cluster
from longline_shared.status.result_index import WindowQuery, read_window
from longline_shared.status.run_history import HistoryQuery, read_run_history


class Results(Action, WindowQuery):
    """The Python client's way to a crawl's results. Its fields and its reply may change."""

    action: Literal["results"]

    counted_as: ClassVar = ("ActionHandler", "ResultsMonitor")

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        return (await read_window(cluster.store, self)).model_dump(exclude_defaults=True)


class Runs(Action, HistoryQuery):
    """The Python client's way to a crawl's numbered runs. Its fields and its reply may change."""

    action: Literal["runs"]

    counted_as: ClassVar = Results.counted_as

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        return (await read_run_history(cluster.store, self)).model_dump()
