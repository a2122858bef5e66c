"""Finding the request that kills workers, by running suspects in ever smaller groups.

A suspect gets its next strikes as its trial begins, so they stand if the worker dies. Other
requests go on beside a trial, except beside the last, which alone can condemn.
"""

from typing import Literal

from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier.entries import SUSPECT_STRIKES, Entry, Kind

_GROUP_SIZES = dict(enumerate((512, 64, 8, 1, 1), SUSPECT_STRIKES))
"""How many suspects with so many strikes are tried together."""
_LAST_CHANCE = max(_GROUP_SIZES)
MAX_START_STRIKES = 20
"""A start() may be endless, so it cannot run alone, and is present at other requests' crashes."""


def standing(entry: Entry) -> Literal["clear", "suspect", "condemned"]:
    """What an entry's strikes come to."""
    if entry.strikes >= (MAX_START_STRIKES if entry.kind is Kind.START else _LAST_CHANCE + 1):
        return "condemned"
    return "suspect" if entry.strikes >= SUSPECT_STRIKES else "clear"


def strikes_after(strikes: int, group_size: int) -> int:
    """For a member of a group in which a worker died: enough for its next group to be smaller."""
    smaller = min(
        (n for n, size in _GROUP_SIZES.items() if size < group_size), default=_LAST_CHANCE
    )
    return max(strikes + 1, smaller)


class Quarantine:
    """The suspects that wait for a trial, and the one group that is on trial."""

    def __init__(self) -> None:
        self._waiting: list[LeaseState] = []
        self._on_trial: set[LeaseState] = set()

    @property
    def needs_empty_worker(self) -> bool:
        """The trial under way, or else the next, is a last one."""
        first = next(iter(self._on_trial or self._waiting), None)
        return first is not None and first.entry.strikes == _LAST_CHANCE

    @property
    def awaits_trial(self) -> bool:
        return bool(self._waiting) and not self._on_trial

    def add(self, state: LeaseState) -> None:
        self._waiting.append(state)

    def begin_trial(self) -> list[LeaseState]:
        strikes = self._waiting[0].entry.strikes
        group = [state for state in self._waiting if state.entry.strikes == strikes]
        self._on_trial = set(group := group[: _GROUP_SIZES[strikes]])
        self._waiting = [state for state in self._waiting if state not in self._on_trial]
        return group

    def note_ended(self, state: LeaseState) -> None:
        self._on_trial.discard(state)
