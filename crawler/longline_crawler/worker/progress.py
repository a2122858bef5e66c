"""Telling a lease that hangs from one that waits."""

import time


class Progress:
    """When a lease last got anywhere. Within `with progress:` it waits for the cluster or a site,
    which is not being hung."""

    __slots__ = ("_latest", "_waits")

    def __init__(self) -> None:
        self._latest, self._waits = time.monotonic(), 0

    def __enter__(self) -> None:
        self._waits += 1

    def __exit__(self, *_: object) -> None:
        self._waits -= 1
        self._latest = time.monotonic()

    def note(self) -> None:
        self._latest = time.monotonic()

    def has_stalled(self, seconds: float) -> bool:
        return not self._waits and time.monotonic() - self._latest > seconds
