"""How many more requests a worker can start right now."""

import itertools
import time
from collections.abc import Callable, Collection

from longline_crawler.byte_budget import ByteBudget

MAX_TAKE = 64
"""A larger batch would keep its last requests waiting for the CPU, and bunch them up at sites."""
STALLED_AFTER = 2
"""Seconds after which a download is only a socket, and stops counting against the concurrency."""
HELD_FACTOR = 8
MAX_HELD = 2_048


class Capacity:
    """Counts what a worker has under way, against its limits."""

    def __init__(self, concurrency: int, budget: ByteBudget, most_fetches: int) -> None:
        self.on_room: Callable[[], None] = lambda: None
        """Called when there may be room again after there was none."""
        self._was_full = False
        self._concurrency = concurrency or MAX_HELD
        self._max_held = min(
            self._concurrency * HELD_FACTOR, max(MAX_HELD, self._concurrency), most_fetches
        )
        self._budget = budget
        self.reserved = 0
        """Asked of the frontier, and not yet answered."""
        self.downloading = 0
        self.held = 0
        """Leases in any stage, up to their acknowledgement."""
        self.is_crowded = False
        """So many downloads have stalled that no domain may start a second one here."""

    def room(self, on_network_since: Collection[float]) -> int:
        """`on_network_since` has the start of each download that may stall, oldest first."""
        if self._budget.is_full:
            return 0
        free = self._concurrency - self.downloading - self.reserved
        stalled = 0
        if free < MAX_TAKE and self._budget.has_room_to_stall:
            early = time.monotonic() - STALLED_AFTER
            stalled = sum(1 for _ in itertools.takewhile(lambda t: t < early, on_network_since))
        self.is_crowded = stalled >= self._max_held // 4
        return max(0, min(free + stalled, self._max_held - self.held - self.reserved, MAX_TAKE))

    def reserve(self, count: int) -> int:
        self._was_full |= count == 0
        self.reserved += count
        return count

    def end_download(self) -> None:
        self.downloading -= 1
        self._wake_if_was_full()

    def end_lease(self) -> None:
        self.held -= 1
        self._wake_if_was_full()

    def _wake_if_was_full(self) -> None:
        if self._was_full:
            self._was_full = False
            self.on_room()
