"""How many more requests a spider instance can start right now."""

import itertools
import math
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
    """Counts what an instance has under way, against its own limits and its worker's.

    The worker's are the largest that any of its instances has.
    """

    def __init__(self, concurrency: int, budget: ByteBudget, most_fetches: int) -> None:
        self.on_room: Callable[[], None] = lambda: None
        """Called when there may be room again after there was none."""
        self.peers = [self]
        """Those of all the worker's instances."""
        self._was_full = self._is_hungry = False
        self._concurrency = concurrency or MAX_HELD
        self._max_held = min(
            self._concurrency * HELD_FACTOR, max(MAX_HELD, self._concurrency), most_fetches
        )
        self._budget, self._stalled = budget, 0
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
        is_tight = self._concurrency - self.downloading - self.reserved < MAX_TAKE
        self._stalled = 0
        if (is_tight or len(self.peers) > 1) and self._budget.has_room_to_stall:
            early = time.monotonic() - STALLED_AFTER
            self._stalled = sum(1 for _ in itertools.takewhile(early.__gt__, on_network_since))
        self.is_crowded = self._stalled >= self._max_held // 4
        room = min(self._fair(Capacity._fetches), self._fair(Capacity._leases), MAX_TAKE)
        self._is_hungry = room <= 0
        return max(0, room)

    def runs_behind(self) -> set[str]:
        """Those that get no new request until fewer of their large bodies wait for memory."""
        return self._budget.runs_in_line(math.ceil(self._concurrency / 2))

    def _fetches(self) -> tuple[int, int]:
        return max(0, self.downloading - self._stalled) + self.reserved, self._concurrency

    def _leases(self) -> tuple[int, int]:
        return self.held + self.reserved, self._max_held

    def _fair(self, measure: Callable[["Capacity"], tuple[int, int]]) -> int:
        """Past an even share, it gets only what no instance that was refused is still owed.

        `measure` gives an instance's use and its limit.
        """
        used, limit = measure(self)
        if len(self.peers) == 1:
            return limit - used
        others = [(*measure(peer), peer._is_hungry) for peer in self.peers if peer is not self]
        whole = max(limit, *(most for _, most, _ in others))
        share = math.ceil(whole / (1 + sum(bool(use or hungry) for use, _, hungry in others)))
        free = whole - used - sum(use for use, _, _ in others)
        owed = sum(max(0, min(most, share) - use) for use, most, hungry in others if hungry)
        return min(limit - used, max(free - owed, min(free, share - used)))

    def reserve(self, count: int) -> int:
        self._was_full |= count == 0
        self.reserved += count
        return count

    def end_reservation(self, count: int) -> None:
        self.reserved -= count
        if count:
            self._wake_those_that_were_full()

    def end_download(self) -> None:
        self.downloading -= 1
        self._wake_those_that_were_full()

    def end_lease(self) -> None:
        self.held -= 1
        self._wake_those_that_were_full()

    def _wake_those_that_were_full(self) -> None:
        for peer in self.peers:
            if peer._was_full:
                peer._was_full = False
                peer.on_room()
