"""A child process that never outlives its parent, and a port for it to listen on."""

import os
import random
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from longline_shared.errors import LonglineError

# The watcher reads a pipe that the parent keeps open. However the parent ends, the kernel closes
# the pipe and the watcher kills the child's process group. KILL also reaches a stopped process,
# and frees its ports and files at once for whoever starts next.
_WATCH = 'read -r pid || exit 0; read -r _; kill -s KILL -- "-$pid"'

# The child reports its own pid, so there is no moment at which it runs unwatched. The pipe comes
# as standard input because sh cannot name a descriptor above 9. `exec` keeps the pid.
_REPORT_AND_RUN = 'echo $$ >&0 && exec "$@" </dev/null'

# Below the range that systems use for outgoing connections, which could otherwise take a server's
# port while it restarts. That holds for a Redis Cluster bus too, 10,000 ports higher.
_PORTS = range(12_000, 22_000)
_ports_given: set[int] = set()


class Child:
    """A program, started at once, that dies with this process even if this process is killed.

    It has a session of its own, so Ctrl-C reaches only the parent, and its standard input is
    empty. `env` replaces the environment. Output is appended to `log`, or shares the parent's
    streams without one. `pid` is that of the program itself. Once it is seen to have ended,
    whatever it left behind in its process group is killed.
    """

    def __init__(
        self,
        args: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        log: Path | None = None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "longline-watcher"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            with ExitStack() as files:
                output = files.enter_context(log.open("ab")) if log else None
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", _REPORT_AND_RUN, "longline", *args],
                    env=env,
                    cwd=cwd,
                    stdin=self._watcher.stdin,
                    stdout=output,
                    stderr=output,
                    pass_fds=pass_fds,
                    start_new_session=True,
                )
        except BaseException:
            self._release_watcher()
            raise

    @property
    def pid(self) -> int:
        return self._process.pid

    def poll(self) -> int | None:
        """Return the exit status (negative for a signal), or None while the program runs."""
        status = self._process.poll()
        if status is not None:
            self._release_watcher()
        return status

    def wait(self, timeout: float | None = None) -> int:
        """Return the exit status, or raise `subprocess.TimeoutExpired` after `timeout` seconds."""
        status = self._process.wait(timeout)
        self._release_watcher()
        return status

    def send_signal(self, number: int) -> None:
        """Signal the program, unless it has ended."""
        self._process.send_signal(number)

    def stop(self, timeout: float = 10) -> int:
        """Ask the program to end, kill it after `timeout` seconds, and return its exit status."""
        self.send_signal(signal.SIGTERM)
        self.send_signal(signal.SIGCONT)  # A stopped process would never see the request.
        return self.wait_or_kill(timeout)

    def wait_or_kill(self, timeout: float) -> int:
        """Give the program `timeout` seconds to end, and return its exit status."""
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        """Kill the program and return its exit status."""
        self.send_signal(signal.SIGKILL)
        return self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _release_watcher(self) -> None:
        pipe = self._watcher.stdin
        if pipe is None or pipe.closed:
            return
        # Closing alone is not enough if a fork of this process holds a copy of the pipe.
        with pipe, suppress(BrokenPipeError):
            os.write(pipe.fileno(), b"\n")
        self._watcher.wait()


def free_port() -> int:
    """Return a loopback TCP port that is free now and that no earlier call has returned."""
    # SystemRandom, or processes that seed `random` alike would all pick the same port.
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port in _ports_given:
            continue
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            _ports_given.add(port)
            return port
    raise LonglineError(f"Found no free port on 127.0.0.1 from {_PORTS[0]} to {_PORTS[-1]}.")
