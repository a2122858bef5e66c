"""Finding the request that kills workers, by running each suspect alone."""

from collections import deque
from typing import Literal

from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier.entries import SUSPECT_STRIKES, Entry, Kind

MAX_STRIKES = 4
MAX_START_STRIKES = 20
"""A start() may be endless, so it cannot run alone, and is present at other requests' crashes."""


def standing(entry: Entry) -> Literal["clear", "suspect", "condemned"]:
    """What an entry's strikes come to."""
    if entry.strikes >= (MAX_START_STRIKES if entry.kind is Kind.START else MAX_STRIKES):
        return "condemned"
    return "suspect" if entry.strikes >= SUSPECT_STRIKES else "clear"


class Quarantine:
    """The suspects that wait for the worker to be empty, and the one on trial."""

    def __init__(self) -> None:
        self._suspects: deque[LeaseState] = deque()
        self._on_trial: LeaseState | None = None

    @property
    def is_active(self) -> bool:
        return bool(self._suspects or self._on_trial)

    @property
    def awaits_trial(self) -> bool:
        return bool(self._suspects) and not self._on_trial

    def add(self, state: LeaseState) -> None:
        self._suspects.append(state)

    def begin_trial(self) -> LeaseState:
        self._on_trial = self._suspects.popleft()
        return self._on_trial

    def note_ended(self, state: LeaseState | None) -> None:
        if state is self._on_trial:
            self._on_trial = None
