"""A measured program in a process of its own, which takes one step each time that it is asked."""

import json
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.backends import Backends, bare_environment
from benchmarks.errors import RunError
from longline.local.processes.child import Child


class Program(ExitStack):
    """Runs `module`, which answers through `peers/channel.py`. Leaving it ends the process."""

    def __init__(
        self,
        backends: Backends,
        python: Path,
        module: str,
        seconds_per_step: float,
        environment: Mapping[str, str],
    ) -> None:
        super().__init__()
        directory = backends.new_directory()
        self._log = directory / "program.log"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            child = Child(
                [python, "-m", module, str(theirs.fileno())],
                env={**bare_environment(), **environment},
                cwd=directory,
                log=self._log,
                pass_fds=[theirs.fileno()],
            )
            self.pid = self.enter_context(child).pid
            ours.settimeout(seconds_per_step)
            self._stream = self.enter_context(ours.makefile("rw"))

    def ask(self, message: object) -> Any:
        try:
            print(json.dumps(message), file=self._stream, flush=True)
            if answer := self._stream.readline():
                return json.loads(answer)
        except OSError as error:
            raise self.failure(f"it gave no answer: {error}") from error
        raise self.failure("it exited early")

    def failure(self, message: str) -> RunError:
        """Return an error that quotes the program's log."""
        return RunError.with_log(message, self._log)
