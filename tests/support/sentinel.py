"""A real Redis Sentinel on loopback."""

import re

from longline.local.processes.child import free_port
from longline.local.servers.programs import find_redis
from longline.local.servers.server import Server


class Sentinel(Server):
    """Watches `master` as `mymaster`. It is ready once it knows of a replica."""

    name = "Sentinel"
    _ready_line = re.compile(r"\+slave ")

    def __init__(self, directory, master, *, password):
        super().__init__(directory)
        self.port = free_port()
        self._configuration = (
            f"bind 127.0.0.1\nport {self.port}\nrequirepass {password}\n"
            f"sentinel monitor mymaster 127.0.0.1 {master.port} 1\n"
            "sentinel down-after-milliseconds mymaster 2000\n"
            "sentinel failover-timeout mymaster 5000\n"
        )

    def _prepare(self):
        path = self.directory / "sentinel.conf"
        path.write_text(self._configuration)
        return [str(find_redis()), str(path), "--sentinel"]

    def _cause(self, output):
        return output[-500:]
