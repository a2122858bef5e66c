"""Reading a whole topic, though it gains partitions or is recreated."""

import logging
from contextlib import closing
from typing import Any, NamedTuple

from longline_shared.kafka import clients
from longline_shared.kafka.tail import Offsets, Tail
from longline_shared.kafka.topics import describe_topic, partitions_of
from longline_shared.settings import Settings

log = logging.getLogger(__name__)

_METADATA_AGE_MS = 2_000


class TopicPlace(NamedTuple):
    """A place in each partition that a topic had at one time. Later ones lie wholly after it."""

    name: str
    id: str
    """Empty if there was no such topic."""
    offsets: Offsets


class TopicTail(Tail):
    """Follows one topic. A new partition is read from its beginning, and so is a new topic."""

    def __init__(self, settings: Settings, name: str, timeout: float, **options: Any) -> None:
        super().__init__(settings, timeout, metadata_max_age_ms=_METADATA_AGE_MS, **options)
        self._settings, self._name = settings, name
        self.topic_id = ""
        """That of the topic from which the latest records came."""
        self._end: TopicPlace | None = None

    def follow(self, start: TopicPlace) -> None:
        self.topic_id = start.id
        self.seek(start.offsets)

    def present_end(self) -> TopicPlace:
        """Where the topic ends, with the partitions that the broker says it has now."""
        with closing(clients.open_admin(self._settings)) as admin:
            topic = describe_topic(admin, self._name)
        if not topic:
            return TopicPlace(self._name, "", {})
        followed = self.topic_id, len(self._positions)
        if self._positions and (topic.id, len(topic.partitions)) != followed:
            self.close()  # The consumer would go by what it knew of the topic before.
        return TopicPlace(self._name, topic.id, self.ends(partitions_of(self._name, topic)))

    def stop_at(self, end: TopicPlace) -> None:
        """Set the end for `is_at_end`. If the topic is recreated, the new one's end replaces it."""
        self._end = end
        if end.id != self.topic_id:
            self._catch_up()
        else:
            self._widen(end)

    def is_at_end(self) -> bool:
        if self._end is None or self._seems_changed():
            return False
        return self.has_reached(self._end.offsets)

    def poll(self, wait: float) -> list[Any]:
        before, records = dict(self._positions), super().poll(wait)
        if not self._seems_changed():
            return records
        self.close()
        self._positions = before  # The records may be a new topic's, from the old one's offsets.
        self._catch_up()
        return []

    def _seems_changed(self) -> bool:
        """By the metadata that the consumer keeps fresh, so that an outage blocks nothing here."""
        known = self._consumer._cluster
        if not (partitions := known.partitions_for_topic(self._name)):
            return False
        known_id = known.topic_id(self._name)  # An old broker gives none.
        is_other = known_id is not None and str(known_id) != self.topic_id
        return is_other or len(partitions) > len(self._positions)

    def _catch_up(self) -> None:
        now = self.present_end()
        if now.id != self.topic_id:
            log.warning("The topic %s was deleted, with any records not yet read.", self._name)
            self.close()
            self.topic_id, self._positions = (
                now.id,
                dict.fromkeys(now.offsets or self._positions, 0),
            )
        self._widen(now)
        if self._end and self._end.id != now.id:
            self._end = now

    def _widen(self, place: TopicPlace) -> None:
        if added := place.offsets.keys() - self._positions.keys():
            self.close()
            self._positions |= dict.fromkeys(added, 0)
