"""Whether a folder may have missed something of a run that is no longer kept."""

from pathlib import Path

import pytest

from longline.results.folder_sync import FolderMarker, plan_update
from longline_shared.protocol.commands import CrawlKey
from longline_shared.status.run_history import RunHistory, RunSummary

KEY = CrawlKey("app", "c", "link")


@pytest.mark.parametrize(("items_before", "has_gap"), [(5, False), (6, True), (None, True)])
def test_a_run_that_could_be_retried_is_a_gap_unless_the_next_says_it_was_not(
    items_before, has_gap
):
    marker = FolderMarker(crawl=KEY, memory="m", run=1, items=5, may_grow=True)
    second = RunSummary.model_construct(run=2, memory="m", items_before=items_before)
    update = plan_update(
        Path("corpus"), marker, KEY, RunHistory(spiderids=["link"], latest=2, runs=[second])
    )
    assert (update.runs, bool(update.gaps)) == ([second], has_gap)
