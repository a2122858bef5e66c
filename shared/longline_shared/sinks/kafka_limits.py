"""The largest record that each topic takes: what the broker says, and what failures have shown."""

import asyncio
import contextlib
from collections.abc import Callable

from longline_shared.kafka import clients, topics
from longline_shared.settings import Settings
from longline_shared.sinks.kafka_window import FRAMING

_MEMORY = 600
"""For how many seconds a limit holds that was only learnt from a failure."""


class TopicLimits:
    """`on_forgetting` is called when a learnt limit has lapsed."""

    def __init__(self, settings: Settings, on_forgetting: Callable[[], None]) -> None:
        self._settings, self._on_forgetting = settings, on_forgetting
        self.ready: dict[str, int] = {}
        """For each topic that is ready for records, the size of the largest that it takes."""
        self.stated_request = 0
        """The broker's own limit on a request."""
        self._learnt: dict[str | None, int] = {}
        """Limits that are lower than the broker says: a topic's, and under None a request's."""
        self._prepared: set[str] = set()

    @property
    def request(self) -> int:
        return self._learnt.get(None, self.stated_request)

    def prepare(self, names: list[str]) -> dict[str, int]:
        """Blocks. Creates topics that are missing, and returns the limits that the broker gives."""
        limits = {}
        own = self._settings.kafka_producer_max_request_size or topics.CRAWLED_RECORD_LIMIT
        with contextlib.closing(clients.open_admin(self._settings)) as admin:
            for name in names:
                topics.ensure_topic(admin, self._settings, name)
                if name not in self._prepared:
                    topics.raise_record_limit(admin, self._settings, name)
                    self._prepared.add(name)
                limits[name] = min(topics.record_limit(admin, name), own) - FRAMING
        return limits

    def adopt(self, stated: dict[str, int]) -> None:
        """These topics are ready, with the lowest limit that is known for each."""
        self.ready |= {
            topic: min(limit, self._learnt.get(topic, limit), self.request - FRAMING)
            for topic, limit in stated.items()
        }

    def learn(self, topic: str | None, limit: int) -> None:
        def forget() -> None:
            del self._learnt[topic]
            self.ready.clear()
            self._on_forgetting()

        if topic not in self._learnt:
            asyncio.get_running_loop().call_later(_MEMORY, forget)
        self._learnt[topic] = min(limit, self._learnt.get(topic, limit))
