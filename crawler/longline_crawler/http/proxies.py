"""Going through a proxy, and telling its failures from the site's."""

import base64
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes, urlsplit

import pycurl
from scrapy import Request
from scrapy.http import Headers

from longline_crawler.failures import GatewayError, ProxyError
from longline_crawler.http.head import Head, header_lines
from longline_crawler.http.transfer import NEW_CONNECTION, Options, Transfer

_PORTS = {"http": 80, "https": 443} | dict.fromkeys(
    ("socks4", "socks4a", "socks5", "socks5h"), 1080
)
_SOCKS_FAILED = 97
_SOCKS_CANNOT_REACH = frozenset({17, 18, 19, 20, 22})
"""Of libcurl's CURLproxycode: refused, a general failure, unreachable, and expired."""


class Proxy(NamedTuple):
    """The proxy that one request goes through."""

    scheme: str
    host: str
    port: int
    options: Options

    @classmethod
    def of(cls, request: Request, origin: str) -> Self:
        """Raises ProxyError if its URL is not usable."""
        given = request.meta["proxy"]
        try:
            parts = urlsplit(given if "://" in given else f"http://{given.lstrip('/')}")
            port, host = parts.port or _PORTS[parts.scheme], parts.netloc.rpartition("@")[2]
        except (ValueError, KeyError):
            raise ProxyError(f"a proxy's URL starts with {', '.join(_PORTS)}") from None
        options: dict[int, Any] = {pycurl.PROXY: f"{parts.scheme}://{host}", pycurl.PROXYPORT: port}
        own = Headers(request.meta.get("proxy_headers"))
        login = request.headers.get(b"Proxy-Authorization") or own.get(b"Proxy-Authorization")
        lines = [line for line in header_lines(own) if not line.endswith(b":")]
        user, password = unquote_to_bytes(parts.username or ""), parts.password or ""
        # libcurl keeps each login's tunnels apart, but knows nothing of other headers.
        if login and login[:6].lower() == b"basic ":
            user, _, secret = base64.b64decode(login[6:]).partition(b":")
            options |= {pycurl.PROXYUSERNAME: user, pycurl.PROXYPASSWORD: secret}
        elif login:
            lines.append(b"Proxy-Authorization: " + login)
        elif user:
            options |= {
                pycurl.PROXYUSERNAME: user,
                pycurl.PROXYPASSWORD: unquote_to_bytes(password),
            }
        if lines:
            options |= {
                pycurl.PROXYHEADER: lines,
                **(NEW_CONNECTION if origin.startswith("https:") else {}),
            }
        return cls(parts.scheme, parts.hostname or "", port, options)

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")

    @property
    def looks_names_up(self) -> bool:
        return self.scheme not in ("socks4", "socks5")

    def blame(self, transfer: Transfer, code: int, message: str) -> ProxyError | None:
        """The proxy's failure, unless the error is one of the site's."""
        curl = transfer.curl
        status = curl.getinfo(pycurl.HTTP_CONNECTCODE)
        if status >= 300:
            return _proxys_answer(status, "to CONNECT")
        if code == _SOCKS_FAILED and curl.getinfo(pycurl.PROXY_ERROR) in _SOCKS_CANNOT_REACH:
            return GatewayError(message)
        if code == pycurl.E_OPERATION_TIMEDOUT:
            is_connected = transfer.was_sent or curl.getinfo(pycurl.REQUEST_SIZE)
            return None if is_connected else ProxyError("no connection to the proxy")
        if code in (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_PEER_FAILED_VERIFICATION):
            return None if status or self.is_socks else ProxyError(message)
        return None if transfer.lines and transfer.was_sent else ProxyError(message)


def _proxys_answer(status: int, reason: str) -> ProxyError:
    return (GatewayError if status >= 500 else ProxyError)(f"the proxy answered {status} {reason}")


def own_error_in(head: Head) -> ProxyError | None:
    """If the answer to a plain HTTP request is an error page that the proxy made.

    Only 407 says so by itself. Squid and tinyproxy sign their other errors.
    """
    server = head.headers.get(b"Server") or b""
    is_signed = b"X-Squid-Error" in head.headers or server.startswith(b"tinyproxy/")
    is_own = head.status == 407 or (head.status >= 400 and is_signed)
    return _proxys_answer(head.status, head.reason) if is_own else None
