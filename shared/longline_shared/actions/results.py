"""`results`: where a crawl's results are in Kafka, for a client that cannot reach Redis."""

from typing import Any, ClassVar, Literal

from longline_shared.actions.base import Action, Cluster
from longline_shared.status.result_index import WindowQuery, read_window


class Results(Action, WindowQuery):
    """The Python client's way to a crawl's results. Its fields and its reply may change."""

    action: Literal["results"]

    counted_as: ClassVar = ("ActionHandler", "ResultsMonitor")

    async def answer(self, cluster: Cluster) -> dict[str, Any]:
        return (await read_window(cluster.store, self)).model_dump(exclude_defaults=True)
