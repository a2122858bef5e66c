"""A real HTTP server on a loopback address of its own, which notes what it is asked for."""

import contextlib
import itertools
import mimetypes
import os
import socketserver
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path

DOCS = Path(os.environ.get("LONGLINE_TEST_DOCS", "/usr/share/doc"))

# Each site has its own address, and so is its own domain.
_addresses = (f"127.{1 + os.getpid() % 200}.{n // 250}.{1 + n % 250}" for n in itertools.count())


def new_address():
    return next(_addresses)


@dataclass
class Hit:
    path: str
    method: str
    headers: dict
    body: bytes
    time: float
    """On the monotonic clock."""

    @property
    def is_witness(self):
        """Longline only wanted to see whether a good page was still good."""
        return self.headers.get("Cache-Control") == "no-cache"


@dataclass
class Reply:
    body: bytes | str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    """A value may be a list."""
    delay: float = 0
    drop: bool = False
    """Close the connection without an answer."""


def html(*links):
    return "<html><body>" + "".join(f'<a href="{link}">{link}</a>' for link in links)


def redirect(location, status=301):
    return Reply(status=status, headers={"Location": location})


class Site:
    """`pages` maps a path with its query to a body, a Reply, or a function from a Hit to either.

    `default` does the same for every other path. A function may instead write to `hit.stream`
    and return None. Both may be changed while the site runs.
    """

    def __init__(self, pages=None, *, default=None, folder=None, address=None, port=0, tls=None):
        self.pages = dict(pages or {})
        missing = self._file if folder else Reply("not found", 404)
        self.default = missing if default is None else default
        self.folder, self.tls = folder, tls
        self.hits = []
        self.connections = self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = _Server((address or new_address(), port), _Handler)
        self._server.site = self
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.address, self.port = self._server.server_address[:2]
        self.origin = f"{'https' if tls else 'http'}://{self.address}:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def url(self, path="/"):
        return self.origin + path

    def fetches(self, path=None):
        """The hits on one path, or on all but robots.txt."""
        return [h for h in self.hits if (h.path == path if path else h.path != "/robots.txt")]

    def paths(self):
        return [hit.path for hit in self.fetches()]

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def _file(self, hit):
        path = self.folder / hit.path.partition("?")[0].lstrip("/")
        if not path.is_file():
            return Reply("not found", 404)
        kind = mimetypes.guess_type(path.name)[0] or "text/html"
        return Reply(path.read_bytes(), headers={"Content-Type": kind})

    def reply_to(self, hit):
        with self._lock:
            self.hits.append(hit)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            is_robots = hit.path == "/robots.txt"
            reply = self.pages.get(hit.path, Reply("", 404) if is_robots else self.default)
            reply = reply(hit) if callable(reply) else reply
            reply = Reply(reply) if isinstance(reply, str | bytes) else reply
            if reply and reply.delay:
                self._closed.wait(reply.delay)
            return reply
        finally:
            with self._lock:
                self._at_once -= 1


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients are killed on purpose.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.site.connections += 1

    def _answer(self):
        arrived = time.monotonic()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.path, self.command, dict(self.headers), body, arrived)
        hit.stream = self.wfile
        reply = self.server.site.reply_to(hit)
        if reply is None or reply.drop:
            self.close_connection = True
            return
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        headers = {"Content-Type": "text/html", "Content-Length": len(data), **reply.headers}
        lines = [f"HTTP/1.1 {reply.status} {self.responses.get(reply.status, ['Odd'])[0]}"]
        for name, values in headers.items():
            lines += [f"{name}: {v}" for v in (values if isinstance(values, list) else [values])]
        head = "\r\n".join([*lines, "", ""]).encode("latin-1")
        with contextlib.suppress(OSError):
            self.wfile.write(head + (b"" if self.command == "HEAD" else data))

    do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = _answer

    def log_message(self, *_):
        pass
