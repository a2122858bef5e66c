"""libcurl's errors as the exceptions that Scrapy's retry middleware and users' errbacks expect."""

import pycurl
from scrapy import exceptions

from longline_crawler.failures import BadCertificate, BadResponse, TlsError

WEIRD_REPLY, _HEADERS_TOO_LARGE = 8, 100
_KINDS: dict[int, type[Exception]] = {
    pycurl.E_COULDNT_CONNECT: exceptions.DownloadConnectionRefusedError,
    pycurl.E_COULDNT_RESOLVE_HOST: exceptions.CannotResolveHostError,
    pycurl.E_OPERATION_TIMEDOUT: exceptions.DownloadTimeoutError,
    pycurl.E_SSL_CONNECT_ERROR: TlsError,
    pycurl.E_PEER_FAILED_VERIFICATION: BadCertificate,
    pycurl.E_SSL_CACERT_BADFILE: BadCertificate,
    pycurl.E_UNSUPPORTED_PROTOCOL: BadResponse,
    WEIRD_REPLY: BadResponse,
    pycurl.E_BAD_CONTENT_ENCODING: BadResponse,
    pycurl.E_URL_MALFORMAT: ValueError,
    pycurl.E_INTERFACE_FAILED: ValueError,
    pycurl.E_SSL_CIPHER: ValueError,
}


class SendAgain(Exception):
    """The request may have reached its site, and will do better if it is sent once more."""

    def __init__(self, needs: int = 0) -> None:
        """It `needs` room for so large a body first, if a lack of that made it fail."""
        self.needs = needs


class Overdue(Exception):
    """The request's turn passed before it could be sent, as while its name was looked up."""


class NotSent(Exception):
    """The worker had no descriptor for the request."""


class SloppyHeaders(BadResponse):
    """libcurl refuses the response's head, and a browser may not."""


def exception_for(code: int, message: str, origin: str, *, has_head: bool) -> Exception:
    """`has_head` says that the response's headers had all come."""
    detail = f"{origin.partition('//')[2]}: {message or 'the answer broke off in its headers'}"
    if code == _HEADERS_TOO_LARGE or "Too large response headers" in message:
        return BadResponse("its headers are past 100 KB each, or 300 KB in all")
    broken = exceptions.ResponseDataLossError if has_head else exceptions.DownloadFailedError
    return _KINDS.get(code, broken)(detail)
