"""Runs a Redis server that only this machine can reach."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from longline.local.processes.child import free_port
from longline.local.servers.programs import find_redis
from longline.local.servers.server import Server

# A socket's path must fit in 104 bytes on macOS, and ours adds 34 to the temporary directory.
_LONGEST_TEMPORARY_DIRECTORY = 64

# "pid:role date time LEVEL text", where the level of a warning is "#".
_WARNING = re.compile(r"^\d+:\w .{20,30}? # (.*)$", re.MULTILINE)
_ADVICE = re.compile(r"^WARNING (?!.*socket)|^Server initialized|Redis is starting|^Redis version")


class RedisServer(Server):
    """Redis on loopback, never evicting a key.

    `port` defaults to a free one. `durable` keeps an append-only file in `directory`; without it
    a restart begins empty. `private` opens no TCP port (`port` is 0), only a Unix socket that no
    other user can open. `options` are further arguments, such as `["--maxmemory", "50mb"]`.
    """

    name = "Redis"
    _ready_line = re.compile("ready to accept connections", re.IGNORECASE)

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        durable: bool = True,
        private: bool = False,
        options: Sequence[str] = (),
    ) -> None:
        super().__init__(directory)
        self.port = 0 if private else port or free_port()
        self._socket = _new_socket_path() if private else None
        self._durable = durable
        self._options = list(options)

    @property
    def url(self) -> str:
        """The value for `REDIS_URL`. It stays the same across restarts."""
        if self._socket:
            return f"unix://{quote(str(self._socket))}"
        return f"redis://127.0.0.1:{self.port}"

    def stop(self, timeout: float = 30) -> None:
        super().stop(timeout)
        self._remove_socket()

    def kill(self) -> None:
        super().kill()
        self._remove_socket()

    def _prepare(self) -> list[str]:
        settings = {
            "bind": "127.0.0.1",
            "port": str(self.port),
            "maxmemory-policy": "noeviction",
            "appendonly": "yes" if self._durable else "no",
            "save": "",
        }
        command = [str(find_redis())]
        if self._socket:
            self._socket.parent.mkdir(mode=0o700)
            settings |= {"unixsocket": str(self._socket), "unixsocketperm": "700"}
        for name, value in settings.items():
            command += [f"--{name}", value]
        # Last, so that no option hides the line that says it is ready.
        return [*command, *self._options, "--loglevel", "notice", "--logfile", ""]

    def _cause(self, output: str) -> str:
        warnings = [text for text in _WARNING.findall(output) if not _ADVICE.search(text)]
        # A mistake in the options is printed plainly, before logging begins.
        return " ".join(warnings[-2:] or output.strip().splitlines()[-2:])

    def _remove_socket(self) -> None:
        if self._socket:
            shutil.rmtree(self._socket.parent, ignore_errors=True)


def _new_socket_path() -> Path:
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_TEMPORARY_DIRECTORY:
        parent = "/tmp"
    return Path(parent, f"longline-{os.urandom(6).hex()}", "redis.sock")
