"""Why a request gives no page: the exceptions, and the fixed word for each."""

import asyncio
import contextlib

from scrapy import exceptions
from scrapy.spidermiddlewares.httperror import HttpError

from longline_crawler.internals import why_ignored
from longline_shared.frontier.leases import Cause


class Declined(exceptions.IgnoreRequest):
    """Longline will not fetch the request. Like Scrapy's own refusals, it reaches the errback."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class ProxyError(exceptions.DownloadFailedError):
    """The proxy failed, which says nothing about the site. It is retried."""


class GatewayError(ProxyError):
    """The proxy works, and could not reach the site."""


class TlsError(exceptions.DownloadFailedError):
    """The TLS handshake failed."""


class BadCertificate(TlsError):
    """The site's certificate was not accepted."""


class BadResponse(Exception):
    """The answer is not HTTP, or its headers are past the limits."""


class ResponseTooLarge(exceptions.DownloadCancelledError):
    """The body is past DOWNLOAD_MAXSIZE."""


class NoSuchHost(exceptions.CannotResolveHostError):
    """DNS answered, and said that the name does not exist."""


class Unserialisable(Exception):
    """A request holds a value that cannot be stored in the queue."""


class Postponed(BaseException):
    """The lease's request goes back to its queue, to wait for its site.

    It is no Exception, so that no middleware, errback or retry count ever learns of the setback.
    """

    def __init__(self, doubts: int | None = None, *, has_recovered: bool = False) -> None:
        """`doubts` is the entry's new count of them, if that has grown. If the site
        `has_recovered`, the request goes back only because its redirect is out of date."""
        self.doubts, self.has_recovered = doubts, has_recovered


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


class Panic(Exception):
    """Stands for what was raised and is no Exception, as by Rust code or `sys.exit`."""


def as_exception(error: BaseException) -> Exception:
    """For `except BaseException`. Raises again what Longline and asyncio use to end a task."""
    if isinstance(error, Exception):
        return error
    if _ends_task(error):
        raise error
    is_cancelled = isinstance(error, asyncio.CancelledError)
    panic = Panic("it waited for something that was cancelled" if is_cancelled else describe(error))
    panic.__cause__ = error
    return panic


def _ends_task(error: BaseException) -> bool:
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return bool(task and task.cancelling())
    if isinstance(error, GeneratorExit):  # Python's own is raised where it is caught.
        return not (error.__traceback__ and error.__traceback__.tb_next)
    return isinstance(error, Postponed)


def describe(error: BaseException) -> str:
    text = ""
    with contextlib.suppress(Exception):  # Its `__str__` may be at fault too.
        text = str(error)
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def explain(error: BaseException) -> Cause:
    """Why an error kept a response from the spider."""
    if isinstance(error, Declined):
        return Cause(error.reason, str(error))
    if isinstance(error, HttpError):
        return Cause("http_status", f"the spider does not handle status {error.response.status}")
    if isinstance(error, exceptions.IgnoreRequest):
        return Cause(why_ignored(error), describe(error))
    reason = next((word for kind, word in _REASONS if isinstance(error, kind)), "download_error")
    return Cause(reason, describe(error))
