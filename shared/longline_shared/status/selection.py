"""Which crawls an overview reads: every live one that is asked for, the foremost of those with a
schedule or a memory, and the newest archived."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from longline_shared.frontier import runs
from longline_shared.frontier.series import find_series
from longline_shared.frontier.store import Store
from longline_shared.status.standing import rank_standing

_ARCHIVED_TO_SEARCH = _AT_ONCE = 2_000
_SERIES_TO_RANK = 1_000


class Selection(NamedTuple):
    """What to read for a list of crawls."""

    runs: list[str]
    standing: list[str]
    """The names of the crawls with a schedule or a memory that may be listed, in their order."""
    unread: int
    """How many more crawls match."""
    unranked: int
    """If too many series match for all to be looked at, their number. Otherwise 0."""


def matches(search: str, ids: Iterable[str]) -> bool:
    """Whether each word is part of one of a crawl's ids, in any case."""
    text = " ".join(ids).casefold()
    return all(word in text for word in search.casefold().split())


async def select_crawls(
    store: Store, appid: str | None, crawlid: str | None, search: str, max_crawls: int
) -> Selection:
    """`search` leaves out no live run."""
    total, names = await _select_series(store, appid, crawlid, search, max_crawls)
    ranked = await rank_standing(store, names)
    foremost, unranked = ranked[:max_crawls], total * (total > len(names))
    standing = [own.name for own in foremost]
    # By id, a run is found even while it moves from one index to another.
    ids = {run for own in foremost if (run := own.live or own.archived)}
    if appid and crawlid:
        ids.update(await runs.find_crawl(store, appid, crawlid, None))
        return Selection(list(ids), standing, 0, unranked)
    limit = _ARCHIVED_TO_SEARCH if crawlid else max_crawls
    if search.strip():
        count, newest = await _search_archive(store, appid, search, limit)
    else:
        count, newest = await runs.newest_archived(store, appid, limit)
    archived = {*newest, *(own.archived for own in foremost if own.archived)}
    unread = 0 if crawlid else max(count - len(archived), 0)
    unread += sum(not (own.live or own.archived) for own in ranked[max_crawls:])
    ids.update(archived, await runs.find_runs(store, appid))
    return Selection(list(ids), standing, unread, unranked)


async def _select_series(
    store: Store, appid: str | None, crawlid: str | None, search: str, max_crawls: int
) -> tuple[int, list[str]]:
    """How many series match, and their names. Of very many: the first, and those due soonest."""

    def is_wanted(name: str) -> bool:
        ids = list(map(unquote, name.split()))
        return appid in (None, ids[0]) and crawlid in (None, ids[1]) and matches(search, ids)

    most = max(_SERIES_TO_RANK, max_crawls)
    if crawlid is not None or search.strip():
        names = list(filter(is_wanted, await find_series(store, appid, appid and crawlid)))
        total = len(names)
    else:
        prefix = b"" if appid is None else runs.index_name(appid).encode()
        index, span = store.home + "series", (b"[" + prefix, b"(" + prefix + b"\xff")
        names = [name.decode() for name in await store.redis.zrangebylex(index, *span, 0, most)]
        total = len(names) if len(names) < most else await store.redis.zlexcount(index, *span)
    if total <= most:
        return total, names
    due = map(bytes.decode, await store.redis.zrange(store.home + "schedules", 0, most))
    return total, [*{*names[:most], *list(filter(is_wanted, due))[:max_crawls]}]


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
