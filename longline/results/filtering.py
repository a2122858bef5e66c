"""Finding the results with one status or outcome. No index has them, so the others are read too."""

import asyncio
import re
from collections.abc import Callable
from typing import NamedTuple

from longline.results.pager import Pager, ResultCursor
from longline.results.readers import ResultBatch
from longline.transport.base import object_in
from longline_shared.protocol.messages import class_of_status
from longline_shared.protocol.records import ResultStream

_MOST_EXAMINED = 2_000
_UNHANDLED = re.compile(r"\bstatus (\d+)")


class RecordFilter(NamedTuple):
    """Which records are wanted. A failure has a status if its spider did not handle that."""

    stream: ResultStream
    status: str | None
    outcome: str | None

    def accepts(self, value: bytes) -> bool:
        record = object_in(value)
        code = record.get("status_code")
        if record.get("reason") == "http_status" and self.stream == "failed":
            code = (named := _UNHANDLED.search(record["detail"])) and int(named[1])
        status = class_of_status(code) if type(code) is int else None
        return self.status in (None, status) and self.outcome in (None, record.get("outcome"))


async def read_matching(
    pager: Pager,
    pager_from: Callable[[ResultCursor], Pager],
    wanted: RecordFilter,
    limit: int,
) -> tuple[Pager, ResultBatch, int]:
    """Up to `limit` matches of one batch, the pager past them, and how many did not match.

    The window of `pager` must be open, so that it can be read again.
    """
    if not (wanted.status or wanted.outcome):
        return pager, await pager.next(limit), 0

    def find(records: list[bytes]) -> list[int]:
        return [number for number, record in enumerate(records) if wanted.accepts(record)]

    again = pager.cursor.model_copy()
    batch = await pager.next(_MOST_EXAMINED)
    found = await asyncio.to_thread(find, batch.records)
    if len(found) > limit:
        pager = pager_from(again)
        batch = await pager.next(found[limit])
        found = await asyncio.to_thread(find, batch.records)
    passed_over = len(batch.records) - len(found)
    batch.records = [batch.records[number] for number in found]
    return pager, batch, passed_over
