"""Keeping the processes of `longline up` running."""

import signal
import sys
import time
from collections.abc import Callable, Sequence

from longline.local.processes.child import Child
from longline.local.servers.server import Server
from longline_shared.errors import LonglineError

_STEADY_SECONDS = 60
_LONGEST_PAUSE = 30


class Supervised:
    """A process that is started again when it ends, later each time while it keeps failing."""

    def __init__(self, name: str, start: Callable[[], Child | Server]) -> None:
        self.name, self._start = name, start
        self.process = start()
        self._started, self._pause = time.monotonic(), 0.0
        self._due: float | None = None

    def tend(self) -> None:
        now = time.monotonic()
        if self._due is None and (status := self.process.poll()) is not None:
            is_steady = now - self._started > _STEADY_SECONDS
            self._pause = 0.5 if is_steady else min(self._pause * 2 or 0.5, _LONGEST_PAUSE)
            self._due = now + self._pause
            text = f"{self.name} ended with status {status}. Restarting it in {self._pause:g} s."
            print(text, file=sys.stderr, flush=True)
        if self._due is not None and now >= self._due:
            self._due, self._started = None, now
            try:
                self.process = self._start()
            except LonglineError as error:
                print(error, file=sys.stderr, flush=True)


def stop_together(services: Sequence[Supervised], seconds: float) -> None:
    """Ask them all to end, and kill those that have not within `seconds`."""
    children = [service.process for service in services if isinstance(service.process, Child)]
    deadline = time.monotonic() + seconds
    try:
        for child in children:
            child.send_signal(signal.SIGTERM)
        for child in children:
            child.wait_or_kill(max(0, deadline - time.monotonic()))
    finally:
        for child in children:
            child.kill()
