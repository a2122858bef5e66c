"""Pages per second over the last minutes, so that a dashboard opens with a plot."""

import asyncio
import time
from collections import deque

from longline_shared.frontier import processes
from longline_shared.service.process import ServiceProcess

_HISTORY = 600
_SMOOTHING = 10
"""Seconds that a rate is taken over. A shorter span would show the workers' reports as steps."""


class Throughput:
    """Samples the cluster's page counters, and keeps the rates."""

    def __init__(self) -> None:
        self.points: deque[tuple[float, float]] = deque(
            maxlen=_HISTORY // processes.REPORT_INTERVAL
        )
        """Unix seconds and pages per second, the oldest first."""
        self._totals: deque[tuple[float, int]] = deque(
            maxlen=_SMOOTHING // processes.REPORT_INTERVAL + 1
        )

    def add(self, now: float, pages: int) -> None:
        if self._totals and (pages < self._totals[-1][1] or now <= self._totals[-1][0]):
            self._totals.clear()  # Redis has lost its counters, or the clock has been set back.
        self._totals.append((now, pages))
        then, before = self._totals[0]
        if now > then:
            self.points.append((round(now, 1), round((pages - before) / (now - then), 2)))

    async def sample(self, process: ServiceProcess) -> None:
        """Runs until cancelled."""
        while True:
            counters = await process.persist(lambda: processes.read_counters(process.store))
            pages = sum(count.lifetime for name, count in counters.items() if name[0] == "pages")
            self.add(time.time(), pages)
            await asyncio.sleep(processes.REPORT_INTERVAL)
