"""A TCP proxy on loopback that can lose a server's replies, or change what passes."""

import contextlib
import socket
import socketserver
import threading


class LossyProxy(socketserver.ThreadingTCPServer):
    """If `loses(request)` is true, the server gets the request and answers it, but the client's
    connection is closed instead. It may be changed while the proxy runs."""

    daemon_threads = True

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.server_port, self.port = server_port, self.server_address[1]
        self.loses = lambda request: False
        self.rewrite_request = self.rewrite_reply = lambda data: data
        self.lost = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self._is_doomed = False
        address = ("127.0.0.1", self.server.server_port)
        with contextlib.suppress(OSError), socket.create_connection(address) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=(upstream,), daemon=True).start()
            while request := self.request.recv(1 << 20):
                self._is_doomed |= bool(self.server.loses(request))
                upstream.sendall(self.server.rewrite_request(request))
            upstream.shutdown(socket.SHUT_RDWR)

    def _pass_replies(self, upstream):
        with contextlib.suppress(OSError):
            while (reply := upstream.recv(1 << 20)) and not self._is_doomed:
                self.request.sendall(self.server.rewrite_reply(reply))
            self.server.lost += self._is_doomed
            self.request.shutdown(socket.SHUT_RDWR)
