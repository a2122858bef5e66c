"""Reads the CPU time and memory of other processes, in the same way for every crawler."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

WORKER = "worker"


@dataclass(frozen=True)
class Usage:
    """What a crawl cost. `started` is in Unix seconds."""

    started: float
    cpu_seconds: dict[str, float]
    """User and system time of all threads, by role."""
    peak_worker_bytes: int
    """The largest resident set of any one worker, since that process began."""
    memory_samples: list[tuple[float, int]]
    """Unix times, each with the largest resident set of any one worker then."""

    def cpu_each(self, count: int, unit: str) -> dict[str, float]:
        """Return each role's CPU microseconds for one of `count` units, by column heading."""
        return {f"{role} CPU µs/{unit}": 1e6 * s / count for role, s in self.cpu_seconds.items()}


class Meter:
    """Measures a crawl's cost from its own creation, so that start-up is left out."""

    def __init__(self, pids_by_role: Mapping[str, Sequence[int]]) -> None:
        self._pids = pids_by_role
        self._samples: list[tuple[float, int]] = []
        self._before = self._cpu_seconds()
        self._started = time.time()

    def sample_memory(self) -> None:
        self._samples.append((time.time(), self._largest_worker("VmRSS")))

    def read(self) -> Usage:
        """Return the usage so far. The processes must still be alive."""
        spent = {role: now - self._before[role] for role, now in self._cpu_seconds().items()}
        self.sample_memory()
        return Usage(self._started, spent, self._largest_worker("VmHWM"), self._samples)

    def _largest_worker(self, field: str) -> int:
        return max((_status_bytes(pid, field) for pid in self._pids.get(WORKER, ())), default=0)

    def _cpu_seconds(self) -> dict[str, float]:
        return {role: sum(map(_cpu_seconds, pids)) for role, pids in self._pids.items()}


def _cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def _status_bytes(pid: int, field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024
