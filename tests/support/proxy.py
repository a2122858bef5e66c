"""A real HTTP proxy on loopback."""

import re
import socket

from longline.local.processes.child import Child, free_port
from tests.support.waiting import wait_for


class Proxy(Child):
    """tinyproxy. With a `login` of `user:password`, it serves only those who give that."""

    def __init__(self, directory, login=None):
        self.port = free_port()
        self.address, self._log = f"127.0.0.1:{self.port}", directory / f"proxy-{self.port}.log"
        self.url = f"http://{login}@{self.address}" if login else f"http://{self.address}"
        lines = [f"Port {self.port}", "Listen 127.0.0.1", "LogLevel Connect", "Timeout 30"]
        lines += [f"BasicAuth {login.replace(':', ' ')}"] if login else []
        config = directory / f"proxy-{self.port}.conf"
        config.write_text("\n".join([*lines, ""]))
        super().__init__(["tinyproxy", "-d", "-c", config], log=self._log)
        wait_for(self._is_listening, what="tinyproxy to listen")

    def _is_listening(self):
        assert self.poll() is None, self._log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def requests(self, site):
        """The method and the target of each request for the site."""
        found = re.findall(r"Request \(file descriptor \d+\): (\S+ \S+)", self._log.read_text())
        return [line for line in found if f"{site.address}:{site.port}" in line]
