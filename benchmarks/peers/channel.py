"""A measured program's end of its conversation with the benchmark. `program.py` is the other."""

import json
import socket
import sys
from typing import Any


class Channel:
    """A line of JSON at a time, on the socket that `sys.argv` names. The first is the `job`."""

    def __init__(self) -> None:
        self._stream = socket.socket(fileno=int(sys.argv[1])).makefile("rw")
        self.job: dict[str, Any] = json.loads(self._stream.readline())

    def tell(self, message: object) -> None:
        """Block until the benchmark has taken its readings and wants the next step."""
        print(json.dumps(message), file=self._stream, flush=True)
        self._stream.readline()
