"""Messages encoded for a sink."""

import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from longline_shared.protocol.commands import Options, StoredOptions
from longline_shared.protocol.messages import SKIPPED_REASONS, Failure
from longline_shared.service.logs import mask_credentials

ResultStream = Literal["crawled", "failed"]
Stream = Literal[ResultStream, "outbound", "overflow"]


class Record(NamedTuple):
    """An encoded message, with what a sink needs to route it."""

    stream: Stream
    value: bytes
    key: str | None = None
    appid: str | None = None
    spider: str = ""
    headers: list[tuple[str, bytes]] | None = None


def timestamp() -> str:
    seconds, microseconds = divmod(time.time_ns() // 1_000, 1_000_000)
    return f"{_to_the_second(seconds)}.{microseconds:06}"


@lru_cache(maxsize=1)
def _to_the_second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))


def failure(
    record_id: str, options: Options, url: str, reason: str, detail: str, attempts: int
) -> Failure:
    """Why a request gave no page. `options` are its crawl's."""
    return Failure.model_construct(
        record_id=record_id,
        **options.key._asdict(),
        run=options.run if isinstance(options, StoredOptions) else None,
        attrs=options.attrs,
        url=_as_text(url),
        outcome="skipped" if reason in SKIPPED_REASONS else "failed",
        reason=reason,
        detail=_as_text(detail[:2_000]),
        attempts=attempts,
        timestamp=timestamp(),
    )


def _as_text(text: str) -> str:
    return mask_credentials(text).encode(errors="replace").decode()


def failure_record(failure: Failure) -> Record:
    fields = {"record_id": failure.record_id, **vars(failure)}
    if failure.run is None:
        del fields["run"]
    value = to_json(fields, inf_nan_mode="null")
    return Record("failed", value, failure.record_id, failure.appid, failure.spiderid)


def reply_record(message: Mapping[str, Any]) -> Record:
    """Replies are keyed by app, so each app reads its own in order."""
    appid = message.get("appid")
    value = to_json({**message, "server_time": int(time.time())}, inf_nan_mode="null")
    return Record("outbound", value, appid, appid)
