"""Several crawler processes under one parent."""

import os
import signal
import sys
import threading
from collections.abc import Mapping

from longline.local.processes.child import Child

DRAIN_SECONDS = 45


def longline_command(*arguments: str) -> list[str]:
    # -P keeps the working directory off the path, where a user's `crawler.py` would hide ours.
    return [sys.executable, "-P", "-m", "longline", *arguments]


class Workers:
    """With HEALTH_PORT set, each worker listens one port higher than the one before."""

    def __init__(
        self,
        count: int,
        spider: str,
        arguments: Mapping[str, str],
        settings: Mapping[str, str],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._count, self._settings = count, settings
        self._environment = {**os.environ, **(environment or {})}
        self._command = longline_command("crawler", "--spider", spider)
        self._command += [f"-a{name}={value}" for name, value in arguments.items()]
        self.children: list[Child] = []

    def start(self) -> None:
        port = self._settings.get("HEALTH_PORT", self._environment.get("HEALTH_PORT", ""))
        self.children = []
        for index in range(self._count):
            own = {"HEALTH_PORT": str(int(port) + index)} if port.isdigit() else {}
            flags = [f"-s{name}={value}" for name, value in {**self._settings, **own}.items()]
            self.children.append(Child(self._command + flags, env=self._environment))

    def exit_status(self) -> int | None:
        """That of the first worker to have ended, or None while all are running."""
        return next((status for c in self.children if (status := c.poll()) is not None), None)

    def stop(self) -> None:
        """Let them all finish what they have started, side by side."""
        for child in self.children:
            child.send_signal(signal.SIGTERM)
        for child in self.children:
            child.wait_or_kill(DRAIN_SECONDS)

    def kill(self) -> None:
        for child in self.children:
            child.kill()


def run_workers(workers: Workers) -> int:
    """Run until a signal comes or a worker ends, and return the exit status."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    workers.start()
    while (status := workers.exit_status()) is None and not stop.wait(0.5):
        pass
    workers.stop()
    return 1 if status else 0
