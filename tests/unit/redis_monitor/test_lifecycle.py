"""When a run is finished, retired, archived and forgotten. Times are milliseconds."""

import json

import pytest

from longline_redis_monitor.lifecycle import horizon, is_quiet, maintenance, merged_stats, next_step
from longline_shared.frontier.runs import Run, RunShard
from longline_shared.settings import Settings

DONE = {"admitted": 5, "ended": 5, "pages": 5, "keep": 600_000}
ANNOUNCED = {"announced": 6, "finished_at": 10_000}


def run(**fields):
    ids = dict.fromkeys(("id", "appid", "crawlid", "spiderid"), "x")
    ones = dict.fromkeys(("version", "opened", "changed", "fed", "fed_at", "seeds"), 1)
    zeros = dict.fromkeys(("expires", "max_pages", "domain_max_pages", "announced"), 0)
    return Run(**ids | ones | zeros | {"state": "open", "grants": [], "feeders": {}} | fields)


def decide(record=None, *shards, now=10_000, quiet=True, overflow_read=0, **settings):
    shards = [RunShard(**shard) for shard in shards or [DONE]]
    given = {"quiet": quiet, "now": now, "overflow_read": overflow_read}
    return next_step(run(**record or {}), shards, **given, settings=Settings(**settings)).decision


def test_a_run_is_quiet_only_if_all_that_was_ever_admitted_had_ended_before():
    first = [RunShard(admitted=1, ended=1), RunShard(admitted=0, ended=0)]

    assert is_quiet(first, first)
    assert not is_quiet(first, [RunShard(admitted=1, ended=1), RunShard(admitted=1, ended=1)])


def test_a_quiet_run_finishes_with_the_sums_of_its_shards():
    other = {"admitted": 2, "ended": 2, "pages": 1, "failed": 1, "retryable": 2, "5xx": 1}

    event = json.loads(decide({}, DONE | {"2xx": 5}, other).finished)

    assert (event["reason"], event["pages"], event["failed"], event["retryable"]) == (
        "done",
        6,
        1,
        2,
    )
    assert event["statuses"] == {"2xx": 5, "3xx": 0, "4xx": 0, "5xx": 1}


@pytest.mark.parametrize(
    ("record", "shard", "reading"),
    [
        pytest.param({}, {}, {"quiet": False}, id="requests are under way"),
        pytest.param({"fed_at": 9_500}, {}, {}, id="a seed has just come"),
        pytest.param({"more": True}, {}, {}, id="more seeds are promised"),
        pytest.param({"feeders": {"source": True}}, {}, {}, id="seeds are being written"),
        pytest.param({}, {"spilled_to": 4}, {"overflow_read": 3}, id="requests have overflowed"),
        pytest.param({}, {"spilled": 2}, {}, id="overflowed requests are not accounted for"),
        pytest.param({}, {"retrying": True}, {}, id="retries are being queued"),
        pytest.param({}, {"at_limit": True, "has_revisits": True}, {}, id="revisits are owed"),
        pytest.param(ANNOUNCED, {}, {}, id="it has said so already"),
    ],
)
def test_a_run_does_not_finish_while(record, shard, reading):
    assert decide(record, DONE | shard, **reading).finished is None


def test_a_promise_of_more_seeds_lapses():
    assert decide({"more": True}, now=600_001).finished


def test_revisits_are_queued_at_once_only_for_an_idle_run_whose_limit_has_cut_a_path():
    def when(*shards):
        return maintenance(run(), [RunShard(**shard) for shard in shards], 0, Settings()).revisit

    assert when({"at_limit": True}, {"has_revisits": True}) == "now"
    assert when({"at_limit": True, "admitted": 1}, {"has_revisits": True}) == "overdue"
    assert when({}, {"has_revisits": True}) is None
    assert decide({}, DONE | {"has_revisits": True}).finished


def test_a_run_is_full_at_its_page_cap_and_then_finishes_as_capped():
    assert (decide({"max_pages": 5}).full, decide({"max_pages": 6}).full) == (True, False)
    capped = decide({"max_pages": 5, "full": True}, DONE | {"purged": 2})
    assert json.loads(capped.finished)["reason"] == "capped"


def test_a_run_expires_at_its_deadline_unless_seeds_are_being_written():
    assert (decide({"expires": 10_000}).expire, decide({"expires": 10_001}).expire) == (True, False)
    assert not decide({"expires": 10_000, "feeders": {"source": True}}).expire


def test_a_finished_run_leaves_after_its_dedupe_timeout_with_what_retry_needs():
    retryable = DONE | {"has_retries": True}

    assert not decide(ANNOUNCED, now=609_999).retire
    assert decide(ANNOUNCED, now=610_000).retire
    kept = decide(ANNOUNCED, retryable, now=610_000)
    assert (kept.retire, kept.retriable, kept.summary["pages"]) == (False, True, 5)
    assert decide(ANNOUNCED, retryable, now=610_000, crawl_retention=0).retire


def test_a_crawl_stopped_while_no_monitor_ran_keeps_its_counts_for_the_reply():
    stopped = ANNOUNCED | {"state": "closed", "reason": "stopped"}

    assert decide(stopped, now=11_000).summary is None
    assert decide(stopped, now=110_000).summary["pages"] == 5
    forgets = [decide(stopped, now=now, crawl_retention=0).forget for now in (11_000, 110_000)]
    assert forgets == [False, True]


def test_fingerprints_are_kept_for_the_oldest_live_seed_and_while_any_request_has_overflowed():
    shards = [RunShard(keep=100, oldest=5_000), RunShard(keep=300, oldest=4_000), RunShard()]

    assert horizon(shards, 9_000) == 3_700
    assert horizon([*shards, RunShard(spilled=1)], 9_000) == 0


def test_the_stats_of_a_jobs_instances_add_up_where_they_are_counts():
    names = ("item_scraped_count", "request_depth_max", "start_time", "finish_reason")
    values = [(2, 3, "1", "shutdown"), (5, 1, "2", "finished")]
    first, last = (json.dumps(dict(zip(names, own, strict=True))) for own in values)

    assert merged_stats([first, last]) == {
        "item_scraped_count": 7,
        "request_depth_max": 3,
        "start_time": "1",
        "finish_reason": "finished",
    }
