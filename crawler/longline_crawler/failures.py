"""Why a request gives no page: the exceptions, and the fixed word for each."""

from scrapy import exceptions
from scrapy.spidermiddlewares.httperror import HttpError

from longline_crawler.internals import why_ignored


class Declined(exceptions.IgnoreRequest):
    """Longline will not fetch the request. Like Scrapy's own refusals, it reaches the errback."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class ProxyError(exceptions.DownloadFailedError):
    """The proxy failed, which says nothing about the site. It is retried."""


class TlsError(Exception):
    """The site's certificate was not accepted. Another try would fail the same way."""


class BadResponse(Exception):
    """The answer is not HTTP, or its headers are past the limits."""


class ResponseTooLarge(exceptions.DownloadCancelledError):
    pass


class NoSuchHost(exceptions.CannotResolveHostError):
    """DNS answered, and said that the name does not exist."""


class Unserialisable(Exception):
    pass


_REASONS: list[tuple[type[BaseException], str]] = [
    (ProxyError, "proxy_error"),
    (TlsError, "tls"),
    (BadResponse, "bad_response"),
    (exceptions.DecompressionError, "bad_response"),
    (exceptions.DownloadCancelledError, "too_large"),
    (exceptions.DownloadTimeoutError, "timeout"),
    (TimeoutError, "timeout"),
    (exceptions.CannotResolveHostError, "dns"),
    (exceptions.DownloadConnectionRefusedError, "connection"),
    (exceptions.DownloadFailedError, "connection"),
    (exceptions.ResponseDataLossError, "connection"),
    (OSError, "connection"),
]

SILENT_REASONS = frozenset({"timeout", "dns", "connection"})
"""The site gave no answer."""


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def explain(error: BaseException) -> tuple[str, str]:
    """The reason and the detail for an error that kept a response from the spider."""
    if isinstance(error, Declined):
        return error.reason, str(error)
    if isinstance(error, HttpError):
        return "http_status", f"the spider does not handle status {error.response.status}"
    if isinstance(error, exceptions.IgnoreRequest):
        return why_ignored(error), describe(error)
    reason = next((word for kind, word in _REASONS if isinstance(error, kind)), "download_error")
    return reason, describe(error)
