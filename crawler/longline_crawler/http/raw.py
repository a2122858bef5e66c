"""Keeping responses as they came, for the format `raw`. A request's meta holds them."""

from typing import Any, NamedTuple

from scrapy import Request

REDIRECTED, LATEST = "longline_raw", "longline_raw_latest"
"""Meta keys. The first has the responses that led to the request, and asks that its own be kept in
the second, which is never queued."""

_MOST_HEAD_BYTES, _MOST_BODY_BYTES = 128 * 1024, 64 * 1024
"""For all the redirects of one request together, since they wait in Redis."""
_LONGEST_STATUS_LINE = 200


class RawResponse(NamedTuple):
    """One response, with its transfer chunking removed and nothing else."""

    url: str
    timestamp: str
    method: str
    head: bytes
    body: bytes
    ip_address: str | None
    is_truncated: bool


def keep(meta: dict[str, Any], response: RawResponse) -> None:
    meta[LATEST] = len(meta.get("redirect_urls", ())), response


def prepare_for_queue(request: Request) -> None:
    """A redirect takes along the response that led to it, and a retry does not."""
    meta = request.meta
    redirects, latest = meta.pop(LATEST)
    if len(meta.get("redirect_urls", ())) > redirects:
        earlier = [RawResponse(*fields) for fields in meta[REDIRECTED]]
        meta[REDIRECTED] = [*meta[REDIRECTED], tuple(_within_limits(latest, earlier))]


def _within_limits(response: RawResponse, earlier: list[RawResponse]) -> RawResponse:
    head, room = response.head, _MOST_HEAD_BYTES - sum(len(one.head) for one in earlier)
    if len(head) > room:
        status_line = head.splitlines()[0][:_LONGEST_STATUS_LINE] + b"\r\n"
        head = (head[: head.rfind(b"\n", 0, max(0, room - 2)) + 1] or status_line) + b"\r\n"
    body = response.body[: _MOST_BODY_BYTES - sum(len(one.body) for one in earlier)]
    is_cut = head != response.head or len(body) < len(response.body)
    return response._replace(head=head, body=body, is_truncated=response.is_truncated or is_cut)


def responses_in(meta: dict[str, Any]) -> list[RawResponse] | None:
    """Gives them up, in their order. None if Longline's handler did not fetch the last."""
    if LATEST not in meta:
        return None
    return [*(RawResponse(*fields) for fields in meta[REDIRECTED]), meta.pop(LATEST)[1]]
