"""Finding the standing crawls: those with a schedule or a memory, which outlive their runs."""

from collections.abc import Sequence
from typing import NamedTuple

from longline_shared.frontier.runs import in_chunks
from longline_shared.frontier.store import HOME, Store


class SeriesSummary(NamedTuple):
    """Enough of a standing crawl to give it a place in a list."""

    name: str
    live: str | None = None
    archived: str | None = None
    """One of these two is the id of its latest run, unless that is no longer kept."""
    next: float | None = None
    """None if it has no schedule."""
    is_paused: bool = False
    pages: int = 0


async def rank_standing(store: Store, names: Sequence[str]) -> list[SeriesSummary]:
    """Schedules by their next turn, then the paused ones, then the rest by their memory's size."""
    found: list[SeriesSummary] = []
    for chunk in in_chunks(names):
        rows = await store.run(HOME, "status/survey_series", names=chunk)
        found += [SeriesSummary(**row) for row in rows]
    return sorted(found, key=lambda s: (s.next is None, s.is_paused, s.next or 0, -s.pages, s.name))
