"""Messages encoded for a sink."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from longline_shared.protocol.messages import SKIPPED_REASONS
from longline_shared.service.logs import mask_credentials

Stream = Literal["crawled", "failed", "outbound", "overflow"]


class Record(NamedTuple):
    """An encoded message, with what a sink needs to route it."""

    stream: Stream
    value: bytes
    key: str | None = None
    appid: str | None = None
    spider: str = ""


def timestamp() -> str:
    return datetime.now(UTC).replace(tzinfo=None).isoformat(timespec="microseconds")


def failure(
    record_id: str, options: Mapping[str, Any], url: str, reason: str, detail: str, attempts: int
) -> dict[str, Any]:
    """Why a request gave no page. `options` are its crawl's."""
    return {
        "record_id": record_id,
        "appid": options["appid"],
        "crawlid": options["crawlid"],
        "spiderid": options.get("spiderid", "link"),
        "attrs": options.get("attrs"),
        "url": _printable(url),
        "outcome": "skipped" if reason in SKIPPED_REASONS else "failed",
        "reason": reason,
        "detail": _printable(detail[:2_000]),
        "attempts": attempts,
        "timestamp": timestamp(),
    }


def _printable(text: str) -> str:
    return mask_credentials(text).encode(errors="replace").decode()


def failure_record(message: Mapping[str, Any]) -> Record:
    return Record(
        "failed", to_json(message), message["record_id"], message["appid"], message["spiderid"]
    )


def reply_record(message: Mapping[str, Any]) -> Record:
    """Replies are keyed by app, so each app reads its own in order."""
    appid = message.get("appid")
    return Record("outbound", to_json({**message, "server_time": int(time.time())}), appid, appid)
