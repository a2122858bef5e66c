"""Supervising child processes: those of `up`, of `crawl` and of `crawler --workers`."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from longline.local.processes.child import Child
from longline.local.servers.server import Server
from longline.terminal import note
from longline_shared.errors import LonglineError

_DRAIN_SECONDS = 45
_STEADY_SECONDS = 60
_LONGEST_PAUSE = 30

RestartPolicy = Callable[[float, float], float | None]
"""From the seconds that a process ran and its last pause: its next, or None to leave it ended."""


def never(uptime: float, last_pause: float) -> None:
    return None


def with_back_off(uptime: float, last_pause: float) -> float:
    """Later each time while the process keeps failing."""
    return 0.5 if uptime > _STEADY_SECONDS else min(last_pause * 2 or 0.5, _LONGEST_PAUSE)


@dataclass
class Member:
    """One process of a group, and how to start it again."""

    name: str
    start: Callable[[], Child | Server]
    process: Child | Server
    started: float
    pause: float = 0
    due: float | None = None


class ProcessGroup:
    """Processes that are restarted by one policy, and stopped together."""

    def __init__(self, policy: RestartPolicy) -> None:
        self._policy = policy
        self.members: list[Member] = []

    def start(self, name: str, start: Callable[[], Child | Server]) -> None:
        self.members.append(Member(name, start, start(), time.monotonic()))

    def start_service(self, arguments: list[str], environment: Mapping[str, str]) -> None:
        # -P keeps the working directory off the import path, as the `longline` script does.
        command = [sys.executable, "-P", "-m", "longline", *arguments]
        self.start(f"The service {arguments[0]}", partial(Child, command, env=environment))

    def tend(self) -> int | None:
        """Restart what is due. Returns the exit status of a process that stays ended, if any."""
        for member in self.members:
            now = time.monotonic()
            if member.due is None and (status := member.process.poll()) is not None:
                if (pause := self._policy(now - member.started, member.pause)) is None:
                    return status
                member.pause, member.due = pause, now + pause
                note(f"{member.name} ended with status {status}. Restarting it in {pause:g} s.")
            if member.due is not None and now >= member.due:
                member.due, member.started = None, now
                try:
                    member.process = member.start()
                except LonglineError as error:
                    note(error)
        return None

    def send_signal(self, number: int) -> None:
        for child in self._children():
            child.send_signal(number)

    def stop(self) -> None:
        """Let the services finish what they have started, side by side, and kill the late."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        try:
            self.send_signal(signal.SIGTERM)
            for child in self._children():
                child.wait_or_kill(max(0, deadline - time.monotonic()))
        finally:
            self.kill()

    def kill(self) -> None:
        """End the services at once. They leave the group."""
        for child in self._children():
            child.kill()
        self.members = []

    def _children(self) -> list[Child]:
        """Servers are stopped by whoever made them, after the services."""
        return [member.process for member in self.members if isinstance(member.process, Child)]


def worker_arguments(
    spiders: list[str] | None, arguments: Mapping[str, str], settings: Mapping[str, str]
) -> list[str]:
    """A worker's settings are flags, which beat those of its Scrapy project."""
    flags = [f"-a{name}={value}" for name, value in arguments.items()]
    chosen = [f"--spider={name}" for name in spiders] if spiders else ["--all-spiders"]
    return ["crawler", *chosen, *flags, *(f"-s{k}={v}" for k, v in settings.items())]


def run_workers(
    count: int, spiders: list[str] | None, given: dict[str, str], settings: dict[str, str]
) -> int:
    """Run until a signal comes or a worker ends, and return the exit status.

    With HEALTH_PORT set, each worker listens one port higher than the one before.
    """
    workers, stop = ProcessGroup(never), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    port = settings.get("HEALTH_PORT", os.environ.get("HEALTH_PORT", ""))
    for index in range(count):
        own = {"HEALTH_PORT": str(int(port) + index)} if port.isdigit() else {}
        workers.start_service(worker_arguments(spiders, given, settings | own), os.environ)
    while (status := workers.tend()) is None and not stop.wait(0.5):
        pass
    workers.stop()
    return 1 if status else 0
