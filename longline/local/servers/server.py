"""The life cycle that the Redis and Kafka servers share."""

import fcntl
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

from longline.local.processes.child import Child
from longline_shared.errors import LonglineError

_POLL_SECONDS = 0.005
# A server whose parent was killed a moment ago may take this long to let go of its directory.
_LOCK_SECONDS = 2
# A server that is loading a large state gets as long as it needs, up to this.
_START_SECONDS = 600


def state_folder(path: Path) -> Path:
    """Make the folder that `--state` names."""
    try:
        path.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise LonglineError(f"Cannot use {path} for --state: {error.strerror}.") from None
    return path


class Server(ABC):
    """A server that keeps its data and its log in `directory`. Entering it starts it.

    Readiness is read from the server's own log. Asking the port instead could reach another
    program that already listens there, and take it for ours.
    """

    name: ClassVar[str]
    _ready_line: ClassVar[re.Pattern[str]]

    def __init__(self, directory: Path) -> None:
        self.directory = directory.absolute()
        self.log = self.directory / f"{self.name.lower()}.log"
        self._child: Child | None = None

    @property
    def pid(self) -> int:
        """The process id of the latest start."""
        if self._child is None:
            raise RuntimeError(f"{self.name} has not been started")
        return self._child.pid

    def poll(self) -> int | None:
        """Return the exit status if the server has ended, and None otherwise."""
        return self._child.poll() if self._child else None

    def start(self) -> Self:
        """Start, or restart on the same address and data. Return once clients are served."""
        self.stop()
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            with self._lock_directory() as lock:
                self.log.touch()
                log_start = self.log.stat().st_size
                self._child = Child(
                    self._prepare(), cwd=self.directory, log=self.log, pass_fds=[lock]
                )
            self._wait_until_ready(self._child, log_start)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, timeout: float = 30) -> None:
        """Shut down cleanly, or kill the server after `timeout` seconds."""
        if self._child:
            self._child.stop(timeout)

    def kill(self) -> None:
        """End the server as a crash would."""
        if self._child:
            self._child.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Write whatever the server needs and return its command line."""

    @abstractmethod
    def _cause(self, output: str) -> str:
        """Pick the line that explains a failed start."""

    def _failure(self, output: str) -> LonglineError:
        cause = self._cause(output).strip().rstrip(".") or "it gave no reason"
        return LonglineError(f"{self.name} did not start: {cause}. Its log is {self.log}.")

    @contextmanager
    def _lock_directory(self) -> Iterator[int]:
        """Yield a locked descriptor. The server inherits it, so the lock lasts as long as it."""
        deadline = time.monotonic() + _LOCK_SECONDS
        with self.log.with_suffix(".lock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise LonglineError(
                            f"Another {self.name} is using {self.directory}. "
                            "Stop the command that runs it, or choose another directory."
                        ) from None
                    time.sleep(_POLL_SECONDS)
            yield lock.fileno()

    def _wait_until_ready(self, child: Child, log_start: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        output = ""
        with self.log.open(errors="replace") as log:
            log.seek(log_start)
            while True:
                ended = child.poll() is not None
                news = log.read()
                output += news
                if ended or time.monotonic() > deadline:
                    raise self._failure(output)
                if news and self._ready_line.search(output):
                    return
                time.sleep(_POLL_SECONDS)
