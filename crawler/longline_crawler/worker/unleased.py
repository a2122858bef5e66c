"""Requests and items that no lease led to, such as those made in a signal handler.

They join the spider's default crawl, which is also the one that `longline crawl` runs.
"""

import asyncio
import contextlib
import secrets

from pydantic_core import to_json
from scrapy import Request

from longline_crawler.requests.children import Children
from longline_crawler.requests.options import options_from
from longline_crawler.worker.context import WorkerContext
from longline_crawler.worker.lease_state import LeaseState
from longline_shared.frontier import cursors
from longline_shared.frontier.cursors import Cursor, Opening, Seeded
from longline_shared.frontier.entries import NO_ORIGIN, Entry, Kind
from longline_shared.frontier.leases import Lease, Permit
from longline_shared.protocol.commands import default_crawl


def unleased_state(context: WorkerContext, run: str = "", seed_time: float = 0) -> LeaseState:
    """Stands for a `start()` that nobody leased. Nothing replays it, so its id is random."""
    lease = Lease(Permit(b"", 0), run, 1, 0, NO_ORIGIN, b"", b"")
    entry = Entry(Kind.START, False, 0, b"", seed_time, 0, secrets.token_bytes(18))
    return LeaseState(context, lease, entry, options_from(to_json(default_crawl(context.spider))))


async def admit_unleased(
    context: WorkerContext, children: Children, requests: list[Request]
) -> None:
    """Takes what is in `requests` at the loop's next turn."""
    await asyncio.sleep(0)
    taken, requests[:] = requests[:], []
    store, persist = context.store, context.process.persist
    cursor = Cursor(f"unleased {secrets.token_hex(6)}", None)
    wanted = [Opening(**default_crawl(context.spider))]
    now, (run,) = await persist(lambda: cursors.open_runs(store, cursor, wanted))
    state = unleased_state(context, run.id, now)
    for request in taken:
        children.add_request(state, request, continues=False)
    await state.settle()
    with contextlib.suppress(cursors.StaleCursor):  # The reply to an earlier try was lost.
        await persist(
            lambda: cursors.finish_seeding(store, cursor, 1, [Seeded(run.id, run.version)])
        )
    await persist(lambda: cursors.forget_source(store, cursor.source))
