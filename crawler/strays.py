"""Requests and items that no lease led to, such as those made in a signal handler.

They join the spider's default crawl, which is also the one that `longline crawl` runs.
"""

import asyncio
import contextlib
import secrets

from pydantic_core import to_json
from scrapy import Request

from crawler.children import Children
from crawler.options import options_from
from crawler.uplink import Uplink
from crawler.work import Work
from shared.commands import default_crawl
from shared.frontier import crawls
from shared.frontier.crawls import Cursor, Fed, Wanted
from shared.frontier.entries import NO_ORIGIN, Entry, Kind
from shared.frontier.leases import Lease, Permit


def stray_work(uplink: Uplink, run: str = "", seed_time: float = 0) -> Work:
    """Stands for a `start()` that nobody leased. Nothing replays it, so its id is random."""
    lease = Lease(Permit.decode(b"", 0, {}), run, 1, 0, NO_ORIGIN, b"", b"")
    entry = Entry(Kind.START, False, 0, b"", seed_time, 0, secrets.token_bytes(18))
    return Work(uplink, lease, entry, options_from(to_json(default_crawl(uplink.spider))))


async def admit_strays(uplink: Uplink, children: Children, requests: list[Request]) -> None:
    """Takes what is in `requests` at the loop's next turn."""
    await asyncio.sleep(0)
    taken, requests[:] = requests[:], []
    store, persist = uplink.store, uplink.node.persist
    cursor = Cursor(f"strays {secrets.token_hex(6)}", None)
    wanted = [Wanted(**default_crawl(uplink.spider))]
    now, (crawl,) = await persist(lambda: crawls.open_runs(store, cursor, wanted))
    work = stray_work(uplink, crawl.id, now)
    for request in taken:
        children.add_request(work, request, continues=False)
    await work.settle()
    with contextlib.suppress(crawls.StaleCursor):  # The reply to an earlier try was lost.
        await persist(lambda: crawls.record_fed(store, cursor, 1, [Fed(crawl.id, crawl.version)]))
    await persist(lambda: crawls.forget_source(store, cursor.source))
