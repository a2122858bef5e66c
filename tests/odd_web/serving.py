"""A server for each case, on an address of its own, so that no two share cookies or trouble."""

import base64
import hashlib
import selectors
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from http.client import parse_headers

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from benchmarks.certificates import Authority
from tests.odd_web.cases import HTML, START, sized
from tests.support.site import new_address


def _answer(plain, case, context):
    with suppress(OSError), plain, ExitStack() as stack:
        own = (
            stack.enter_context(context.wrap_socket(plain, server_side=True)) if context else plain
        )
        stream = stack.enter_context(own.makefile("rb"))
        if not (start := stream.readline().split()):
            return
        headers = parse_headers(stream)
        echo = sized(HTML, body=b"<p>%a" % headers.get("Cookie", "").encode("latin-1"))
        answer = {START: case.answer, **case.others}.get(start[1].decode("latin-1"), echo)
        own.sendall(answer.replace(b"HOST", headers["Host"].encode()))


class OddServers:
    """One thread listens for all of them. Each connection gets one answer, byte for byte."""

    def __init__(self, folder):
        self.root, self._middle = folder / "root.pem", folder / "middle.pem"
        self._issuer = Authority(self._middle, Authority(self.root))
        self.origins, self.addresses = {}, []
        self.key_hashes = []
        """Chromium accepts these keys unchecked, so it is curl that judges the chains."""
        self._listeners, self._is_open = selectors.DefaultSelector(), True
        self._thread = threading.Thread(target=self._accept)
        self._thread.start()

    def serve(self, name, case):
        listener = socket.create_server((new_address(), 0))
        address, port = listener.getsockname()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if case.tls else None
        if context:
            self._certify(context, address, case.tls)
        self.origins[name] = f"{'https' if context else 'http'}://{address}:{port}"
        self.addresses.append(address)
        self._listeners.register(listener, selectors.EVENT_READ, (case, context))

    def close(self):
        self._is_open = False
        self._thread.join()
        for key in self._listeners.get_map().values():
            key.fileobj.close()
        self._listeners.close()

    def _accept(self):
        while self._is_open:
            for key, _ in self._listeners.select(0.05):
                arguments = (key.fileobj.accept()[0], *key.data)
                threading.Thread(target=_answer, args=arguments, daemon=True).start()

    def _certify(self, context, address, kind):
        file = self.root.with_name(f"{address}.pem")
        self._issuer.issue(["127.250.0.9" if kind == "for another name" else address], file)
        own, middle, root = (path.read_bytes() for path in (file, self._middle, self.root))
        chains = {"with its root": middle + root, "out of order": root + middle}
        file.write_bytes(own + (middle * 2 if kind == "repeated" else chains.get(kind, middle)))
        if kind == "TLS 1.2":
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.load_cert_chain(file)
        key = x509.load_pem_x509_certificate(own).public_key()
        der = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.key_hashes.append(base64.b64encode(hashlib.sha256(der).digest()).decode())
