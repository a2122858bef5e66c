"""Noticing that the broker has lost records which it had confirmed."""

from typing import Any

import structlog

log = structlog.get_logger(__name__)


class LogEnds:
    """The last offset that was confirmed on each partition. A log never ends at or below it,
    unless it lost its end in a power cut or an unclean election, or its topic was deleted."""

    def __init__(self) -> None:
        self.losses = 0
        self._last: dict[Any, tuple[int, int]] = {}
        """By TopicPartition: the offset, and which of the sink's writes got it."""

    def note(self, place: Any, offset: int, number: int) -> None:
        """`number` grows with each write: a former leader may answer an earlier one late."""
        last = self._last.get(place)
        if last and offset <= last[0]:
            if number < last[1]:
                return
            self._report(place, last[0], offset)
        self._last[place] = offset, number

    def confirmed(self) -> dict[Any, int]:
        return {place: offset for place, (offset, _) in self._last.items()}

    def compare(self, confirmed: dict[Any, int], ends: dict[Any, int]) -> None:
        """`ends` must have been asked for after `confirmed` was taken."""
        now = self.confirmed()
        for place, end in ends.items():
            if 0 <= end <= confirmed[place] == now.get(place):
                self._report(place, self._last.pop(place)[0], end)

    def _report(self, place: Any, confirmed: int, end: int) -> None:
        self.losses += 1
        log.error(
            "results_lost",
            topic=place.topic,
            partition=place.partition,
            confirmed_offset=confirmed,
            end_offset=end,
            why="the broker has lost records that it had confirmed, and their crawls still count "
            "them: send again the crawls that ran at the time",
        )
