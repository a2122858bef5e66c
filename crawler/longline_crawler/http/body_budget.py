"""A bound on the bytes of all the bodies that are arriving at once."""

from collections.abc import Callable
from itertools import islice

SMALL = 128 * 1024
"""A body up to this size is never held up."""
_SHARED = 128 * 1024 * 1024
_ALWAYS_RUNNING = 4

Resume = Callable[[], None]


class BodyBudget:
    """Large bodies share a number of bytes. Past it, the oldest few go on and the others pause.

    A body is known by the function that resumes it.
    """

    def __init__(self, shared: int = _SHARED) -> None:
        self._free = shared
        self._sizes: dict[Resume, int] = {}
        self._paused: dict[Resume, None] = {}

    def grow(self, body: Resume, size: int) -> bool:
        """Whether the body may have that size now. If not, it is resumed once it may."""
        before = self._sizes.setdefault(body, 0)
        if not self._may_grow(body):
            self._paused[body] = None
            return False
        self._sizes[body] = size
        self._free -= size - before
        return True

    def release(self, body: Resume) -> None:
        self._free += self._sizes.pop(body, 0)
        self._paused.pop(body, None)
        for waiting in list(filter(self._may_grow, self._paused)):
            del self._paused[waiting]
            waiting()

    def _may_grow(self, body: Resume) -> bool:
        return self._free > 0 or body in islice(self._sizes, _ALWAYS_RUNNING)
