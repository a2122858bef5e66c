"""A DNS server on loopback, for a worker's DNS_SERVERS."""

import socket
import socketserver
import struct
import threading
import time
from contextlib import closing

import pytest

_A = 1
SERVER_FAILURE, NO_SUCH_NAME = 2, 3


class NameServer(socketserver.ThreadingUDPServer):
    """`names` maps a name to its IPv4 addresses, and may change. No other name exists."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.names, self.asked, self.outages = {}, set(), {}
        self.delays = {}
        """By name, the seconds that an answer takes."""
        self.address = "{}:{}".format(*self.server_address)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def name(self, name, site):
        """Give the site a name, and return its origin by that name."""
        self.names[name] = [site.address]
        return site.origin.replace(site.address, name)

    def fail(self, name, code=NO_SUCH_NAME, seconds=0):
        """Answer with an error for so long, from the next question about the name."""
        self.outages[name] = [code, seconds, None]

    def error_for(self, name):
        if outage := self.outages.get(name):
            outage[2] = outage[2] or time.monotonic() + outage[1]
            if time.monotonic() < outage[2]:
                return outage[0]
        return 0 if name in self.names else NO_SUCH_NAME

    def close(self):
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module", name="dns")
def dns_fixture():
    with closing(NameServer()) as server:
        yield server


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += size + 1
        name, (kind,) = ".".join(labels), struct.unpack_from("!H", query, at + 1)
        self.server.asked.add(name)
        time.sleep(self.server.delays.get(name, 0))
        error = self.server.error_for(name)
        found = self.server.names[name] if kind == _A and not error else []
        flags = 0x8180 | error
        answer = query[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0) + query[12 : at + 5]
        for address in found:
            answer += struct.pack("!3HIH", 0xC00C, _A, 1, 0, 4) + socket.inet_aton(address)
        connection.sendto(answer, self.client_address)
