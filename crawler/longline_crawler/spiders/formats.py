"""Adding `text`, `markdown` and `raw` to a page record."""

import asyncio
import base64
import contextvars
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from scrapy.http import Response

from longline_crawler.byte_budget import Stage
from longline_crawler.http.raw import RawResponse, responses_in
from longline_crawler.spiders.page_record import PageItem, add_body, masked_head
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.protocol.commands import Options

_QUICK_BYTES, _QUICK_TAGS = 500_000, 10_000
"""A body within both is done on the event loop."""
_WEIGHTS = {"body": 10, "text": 10, "markdown": 14, "raw": 6}
"""What each format can cost, in sizes of the body."""
_TAG_BYTES, _MOST_TREE_BYTES = 1_000, 300_000_000

_thread = ThreadPoolExecutor(1, "formats")
"""One, so that no more than one large page's tree is in memory. It starts with its first task."""


async def add_formats(
    page: PageItem,
    state: LeaseState,
    response: Response,
    *,
    is_private: bool,
    instead: Sequence[str] = (),
) -> None:
    """The page gets its body after all, if nothing else would hold what was fetched.

    Formats to add `instead` of the command's are for a page that will not be published.
    """
    command, raw = state.options.command, responses_in(response.meta)
    formats = set(instead or command.formats)
    has_content = "text" in formats or "markdown" in formats
    size = max(len(response.body), len(raw[-1].body) if raw else 0)

    def add() -> str | None:
        problem = None
        if raw:
            page["raw"] = [_exchange_of(one, command) for one in raw]
            page["raw"][-1]["timestamp"] = page["timestamp"]
        elif "raw" in formats:
            page["raw"] = None
        if has_content:
            from longline_crawler.content.fields import content_fields

            fields, problem = content_fields(response, formats)
            page.update(fields)
        if all(page.get(name) is None for name in ("body", "raw", "text", "markdown")):
            as_base64 = state.context.settings.kafka_base_64_encode
            add_body(page, response, as_base64=as_base64, is_private=is_private)
        return problem

    tags = response.body.count(b"<") if has_content else 0
    if size <= _QUICK_BYTES and tags <= _QUICK_TAGS:
        problem = add()
    else:
        weight = sum(_WEIGHTS[name] for name in formats)
        weight += min(tags * _TAG_BYTES, _MOST_TREE_BYTES) // size
        with state.progress:
            await state.share.grow(Stage.PROCESSING, size, weight)
            run = contextvars.copy_context().run
            problem = await asyncio.get_running_loop().run_in_executor(_thread, run, add)
    if problem and not instead:
        state.report("parse_error", f"its content cannot be read: {problem}", part="content")


def _exchange_of(response: RawResponse, command: Options) -> dict[str, Any]:
    exchange: dict[str, Any] = {
        "url": response.url,
        "timestamp": response.timestamp,
        "method": response.method,
        "head": base64.b64encode(masked_head(response.head, command)).decode(),
        "body": base64.b64encode(response.body).decode(),
        "ip_address": response.ip_address,
    }
    return exchange | {"truncated": True} if response.is_truncated else exchange
