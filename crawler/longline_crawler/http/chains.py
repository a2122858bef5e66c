"""Making up for the certificates that a server leaves out of its chain, as a browser does."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

import pycurl
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from OpenSSL import crypto

from longline_crawler.http.transfer import Options
from longline_crawler.recent import Recent

LACKS_ISSUER = (20, 21)
"""OpenSSL's verdicts on a chain that stops short of any authority."""
HANDSHAKE_ONLY: Options = {
    pycurl.CONNECT_ONLY: True,
    pycurl.OPT_CERTINFO: True,
    pycurl.SSL_VERIFYPEER: False,
    pycurl.SSL_VERIFYHOST: 0,
    pycurl.SSL_SESSIONID_CACHE: False,
}
"""For a connection on which nothing is sent, only to see the chain."""

_MOST_FETCHES = 4
_FAILURE_LIFE, _ISSUER_LIFE = 5, 3_600
_READERS: list[Callable[[bytes], list[x509.Certificate]]] = [
    lambda der: [x509.load_der_x509_certificate(der)],
    pkcs7.load_der_pkcs7_certificates,
    x509.load_pem_x509_certificates,
]

Fetch = Callable[[str], Awaitable[bytes]]


def chain_of(curl: pycurl.Curl) -> list[x509.Certificate]:
    """What the server sent, if the request made its connection and had `OPT_CERTINFO`."""
    with contextlib.suppress(ValueError):
        found = map(dict, curl.getinfo_raw(pycurl.INFO_CERTINFO))
        return [x509.load_pem_x509_certificate(fields[b"Cert"]) for fields in found]
    return []


def _issuer_urls(certificate: x509.Certificate) -> list[str]:
    with contextlib.suppress(x509.ExtensionNotFound, x509.DuplicateExtension, ValueError):
        places = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
        wanted = AuthorityInformationAccessOID.CA_ISSUERS
        urls = (str(p.access_location.value) for p in places.value if p.access_method == wanted)
        return [url for url in urls if url.startswith(("http://", "https://"))]
    return []


def _certificates_in(data: bytes) -> list[x509.Certificate]:
    """RFC 5280 asks for DER or PKCS #7, and some authorities serve PEM."""
    for read in _READERS:
        with contextlib.suppress(ValueError):
            return read(data)
    return []


class Chains:
    """Fetches the issuers that certificates name, each once for all the sites that share it."""

    def __init__(self, authorities: Callable[[], crypto.X509Store]) -> None:
        self._authorities = authorities
        self._issuers = Recent[asyncio.Future[list[x509.Certificate]]](1_000)
        self.completed = Recent[Options]()
        """By origin, the options under which its chain verifies."""

    async def complete(self, origin: str, chain: list[x509.Certificate], fetch: Fetch) -> bool:
        """libcurl trusts whatever it is given, so it gets only what leads to an authority."""
        known, asked = list(chain), set[str]()
        while len(asked) < _MOST_FETCHES:
            url = next((u for c in known for u in _issuer_urls(c) if u not in asked), None)
            if url is None:
                break
            asked.add(url)
            if url not in self._issuers:
                self._issuers[url] = asyncio.ensure_future(self._issuers_at(url, fetch))
            known += await asyncio.shield(self._issuers[url])
            with contextlib.suppress(crypto.X509StoreContextError, crypto.Error):
                leaf, *others = map(crypto.X509.from_cryptography, known)
                path = crypto.X509StoreContext(self._authorities(), leaf, others)
                issuers = [found.to_cryptography() for found in path.get_verified_chain()[1:]]
                self.completed[origin] = {
                    pycurl.CAINFO_BLOB: b"".join(c.public_bytes(Encoding.PEM) for c in issuers),
                    pycurl.SSL_OPTIONS: pycurl.SSLOPT_NO_PARTIALCHAIN,
                }
                return True
        return False

    async def _issuers_at(self, url: str, fetch: Fetch) -> list[x509.Certificate]:
        found = []
        with contextlib.suppress(Exception):  # The request fails for its certificate, then.
            found = _certificates_in(await fetch(url))
        life = _ISSUER_LIFE if found else _FAILURE_LIFE
        asyncio.get_running_loop().call_later(life, self._issuers.pop, url, None)
        return found
