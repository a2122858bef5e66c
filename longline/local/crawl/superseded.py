"""Dropping from a crawl's files the records that a retry has made stale."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json, to_json

from longline.local.crawl.output import RECORD_ID, Output
from longline_shared.frontier.entries import id_on_retry


def ids_in(output: Output) -> set[str]:
    """Of the requests that have a record."""
    return {match[2].decode() for line in _lines(output) if (match := RECORD_ID.match(line))}


def drop_retried(output: Output, ids: set[str], revisits: set[str]) -> None:
    """Drop all that came of the earlier tries of these requests: pages, items and failures."""

    def is_superseded(line: bytes) -> bool:
        if not (match := RECORD_ID.match(line)):
            return False
        successor = id_on_retry(bytes.fromhex(match[2].decode())).hex()
        # A revisit may have the id of its first visit, whose records are good.
        is_own = successor not in revisits or (match[3] or b"").startswith(b"revisit")
        return successor in ids and is_own

    for path in output.files:
        output.drop(path, is_superseded)


def drop_outdated_errors(output: Output) -> None:
    """Drop the error pages and failures of URLs that a later incremental crawl has fetched."""
    fetched: dict[bytes, str] = {}
    for line in _lines(output):
        if (result := _result_in(line)) and not result[2]:
            fetched[result[0]] = result[1]

    def is_outdated(line: bytes) -> bool:
        result = _result_in(line)
        return bool(result and result[2] and result[1] < fetched.get(result[0], ""))

    for path in output.files:
        output.drop(path, is_outdated)


def _result_in(line: bytes) -> tuple[bytes, str, bool] | None:
    """Of a page or a failure: what was asked for, when it ended, and whether in an error."""
    with suppress(ValueError, KeyError, TypeError):
        record: dict[str, Any] = from_json(line)
        if "status_code" in record:
            url, status = record["requested_url"], record["status_code"]
            is_error = status >= 500 or status in (408, 429)
        elif record["outcome"] == "failed":
            url, is_error = record["url"], True
        else:
            return None
        request = to_json([record["appid"], record["crawlid"], record["attrs"], url])
        return request, str(record["timestamp"]), is_error
    return None


def _lines(output: Output) -> Iterator[bytes]:
    for path in output.files:
        with path.open("rb") as lines:
            yield from lines
