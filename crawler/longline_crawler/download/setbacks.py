"""Setbacks: the ways in which a fetch can fail that may pass, and what each one shows."""

import math
import random
from datetime import UTC, datetime

from scrapy.exceptions import CannotResolveHostError, DownloadConnectionRefusedError
from scrapy.http import Response

from longline_crawler.download import backoff
from longline_crawler.failures import BadCertificate, GatewayError, NoSuchHost, TlsError, explain
from longline_shared.frontier.leases import Setback

SETBACK_STATUSES = (408, 429, *range(500, 600))
MAX_DOUBTS = 15
"""A URL that has failed this often, with good pages of its site in between, is broken."""

_SILENT_REASONS = frozenset({"timeout", "dns", "connection", "tls"})
_RETRYABLE_REASONS = _SILENT_REASONS | {"host_down", "robots_unreachable", "proxy_error"}
_HOPELESS = (NoSuchHost, DownloadConnectionRefusedError, BadCertificate)
_EVIDENCE = 6
"""How many good pages a URL's tries must be followed by, in all, before it is called broken."""


def is_setback(status: int) -> bool:
    return 500 <= status < 600 or status in (408, 429)


def is_retryable(status: int | None, reason: str | None) -> bool:
    """Whether a request that ended with this status or failure may do better later."""
    return reason in _RETRYABLE_REASONS or (status is not None and is_setback(status))


def precedes_request(result: Response | BaseException) -> bool:
    """Whether the fetch failed before the site could learn its URL, which is then not to blame."""
    return isinstance(result, CannotResolveHostError | DownloadConnectionRefusedError | TlsError)


def evidence_needed(tries: int, retries_so_far: int) -> int:
    """How many good pages must follow one of a URL's `tries` for that failure to be its own.

    The number alternates, so that a broken server in a rotation cannot get every try of one URL.
    """
    return max(1, math.ceil(_EVIDENCE / tries) - retries_so_far % 2)


def setback_in(
    result: Response | BaseException, *, has_begun: bool, is_retry: bool, longest_wait: float
) -> Setback | None:
    """`has_begun` says that a status line came, and `longest_wait` caps a Retry-After."""
    jitter = backoff.jitter(random.random())
    if isinstance(result, Response):
        if not is_setback(status := result.status):
            return None
        header = result.headers.get("Retry-After") if status in (429, 503) else None
        wait = backoff.retry_after(header, datetime.now(UTC), longest_wait)
        return Setback(
            "host_down",
            f"it answers {status}" + (f" and asks for {wait:.0f} s" if wait else ""),
            jitter,
            retry_after=wait and wait * 1000,
            backs_off=status == 503,
            pushes_back=status == 429,
            retry=is_retry,
        )
    reason, detail = explain(result)
    if reason not in _SILENT_REASONS and not isinstance(result, GatewayError):
        return None
    return Setback(
        "host_down",
        f"{'its answers break off' if has_begun else 'it gives no answer'}: {detail[:500]}",
        jitter,
        backs_off=not has_begun,
        begun=has_begun,
        hopeless=isinstance(result, _HOPELESS),
    )


def for_robots(setback: Setback | None, result: Response | BaseException) -> Setback:
    """Whatever keeps robots.txt from being read is a setback, under the word for that."""
    if isinstance(result, Response):
        assert setback
        detail = f"robots.txt answers {result.status}"
        return setback._replace(reason="robots_unreachable", detail=detail)
    reason, detail = explain(result)
    is_named = reason in ("forbidden_address", "tls", "proxy_error")
    return (setback or Setback("", "", 1))._replace(
        reason=reason if is_named or isinstance(result, NoSuchHost) else "robots_unreachable",
        detail=f"robots.txt: {detail[:500]}",
        begun=False,
        final=reason == "forbidden_address",
    )
