"""Which runs an overview reads: every live one that is asked for, and the newest archived."""

import heapq
from collections.abc import Iterable
from urllib.parse import unquote

from longline_shared.frontier import runs
from longline_shared.frontier.store import Store

_ARCHIVED_TO_SEARCH = _AT_ONCE = 2_000


def matches(search: str, ids: Iterable[str]) -> bool:
    """Whether each word is part of one of a crawl's ids, in any case."""
    text = " ".join(ids).casefold()
    return all(word in text for word in search.casefold().split())


async def select_runs(
    store: Store, appid: str | None, crawlid: str | None, search: str, max_crawls: int
) -> tuple[list[str], int]:
    """The runs to read, and how many more archived ones match. `search` leaves out no live one."""
    if appid and crawlid:
        return await runs.find_crawl(store, appid, crawlid, None), 0
    limit = _ARCHIVED_TO_SEARCH if crawlid else max_crawls
    if search.strip():
        count, archived = await _search_archive(store, appid, search, limit)
    else:
        count, archived = await runs.newest_archived(store, appid, limit)
    unread = 0 if crawlid else count - len(archived)
    return [*{*await runs.find_runs(store, appid), *archived}], unread


async def _search_archive(
    store: Store, appid: str | None, search: str, limit: int
) -> tuple[int, list[str]]:
    """How many archived runs match, and the `limit` that ended last. It reads only their names."""
    found = set[str]()
    pattern = runs.index_name(appid) + "*" if appid else None
    async for member, _ in store.redis.zscan_iter(store.home + "archive", pattern, _AT_ONCE):
        name, _, run = member.decode().rpartition(" ")
        if matches(search, [unquote(name)]):
            found.add(run)
    ended: list[tuple[float, str]] = []
    for ids in runs.in_chunks(list(found), _AT_ONCE):
        times = await store.redis.zmscore(store.home + "archived", ids)
        ended += zip((time or 0 for time in times), ids, strict=True)
    return len(found), [run for _, run in heapq.nlargest(limit, ended)]
