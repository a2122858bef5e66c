"""No command, plugin or job holds up the others, or ends a monitor."""

import json
import time
from pathlib import Path

import msgpack
import pytest

from longline_shared.frontier.store import HOME, shard_prefix
from tests.support import odd_plugin
from tests.support.cluster import APP
from tests.support.monitors import monitored_cluster
from tests.support.waiting import wait_for

LEASE_TIMEOUT = 1.5


@pytest.fixture(scope="module")
def shared(kafka_hosts, tmp_path_factory):
    settings = {"PLUGINS": Path(odd_plugin.__file__), "LEASE_TIMEOUT": LEASE_TIMEOUT}
    directory = tmp_path_factory.mktemp("jobs")
    with monitored_cluster(kafka_hosts, directory, KAFKA_PARTITIONS=1, **settings) as cluster:
        yield cluster


def answered(cluster, prefix):
    return [reply["uuid"] for reply in cluster.replies if reply.get("uuid", "").startswith(prefix)]


def test_slow_answers_hold_up_nothing_and_are_bounded_and_run_once(shared):
    shared.send(*({"action": "gated", "uuid": f"slow{n}", "gate": "one"} for n in range(120)))
    wait_for(lambda: shared.redis.hlen("begun:one") == 16)
    second = shared.spawn("redis-monitor").wait_until_ready()
    try:
        lapsed = time.monotonic() + 2 * LEASE_TIMEOUT
        shared.send({"crawlid": "empty", "urls": []})

        assert shared.finished("empty")["reason"] == "done"
        assert shared.ask(action="info")["total_pending"] == 0
        assert shared.ask(action="gated", appid="other")["action"] == "gated"
        shared.until(lambda: time.monotonic() > lapsed)
        assert (answered(shared, "slow"), shared.redis.hlen("begun:one")) == ([], 16)

        shared.redis.set("one", 1)
        shared.until(lambda: len(answered(shared, "slow")) == 120)
        assert shared.redis.hvals("begun:one") == [b"1"] * 120
    finally:
        second.stop()


def test_an_answer_that_blocks_holds_up_no_built_in_reply(shared):
    shared.redis.set("two", 1)
    shared.send({"action": "gated", "uuid": "blocks", "gate": "two", "blocks": True, "seconds": 4})
    wait_for(lambda: shared.redis.hlen("begun:two"))

    assert shared.ask(action="info")["total_pending"] == 0
    assert answered(shared, "blocks") == []
    shared.until(lambda: answered(shared, "blocks"))


def test_an_apps_replies_keep_their_order(shared):
    kinds = [{"action": "gated", "seconds": 0.02}, {"action": "info"}, {"action": "gated"}, {}]
    commands = [{"uuid": f"order{n}", **kind} for n, kind in enumerate(kinds * 20)]

    shared.send(*commands)

    shared.until(lambda: len(answered(shared, "order")) == len(commands))
    assert answered(shared, "order") == [command["uuid"] for command in commands]


@pytest.mark.parametrize(
    "fault",
    [
        *("validator_exits", "apply_exits", "answer_exits", "applys_task_exits"),
        *("answers_task_exits", "applys_own_redis_is_down", "answers_own_redis_is_down"),
        *odd_plugin.RAISED,
    ],
)
def test_whatever_a_plugin_raises_ends_one_command(shared, fault):
    reply = shared.ask(action="odd", fault=fault)

    assert (reply["action"], reply["appid"]) == ("rejected", APP)
    assert " raised " in reply["error"]
    assert shared.ask(action="odd", fault="none")["applied"] == "none"


def test_a_plugin_that_meets_an_outage_of_the_clusters_redis_is_run_again(shared):
    assert shared.ask(action="odd", fault="outage")["applied"] == "outage"
    assert [shared.redis.get(f"outage:{method}") for method in ("apply", "answer")] == [b"2"] * 2


def test_a_number_that_json_lacks_is_answered_as_null(shared):
    assert shared.ask(action="odd", fault="answer_is_nan")["numbers"] == [None, None]


@pytest.mark.parametrize("attrs", ["NaN", '"\\ud800"', "[" * 320 + "]" * 320], ids=len)
def test_a_command_that_is_not_json_is_rejected_with_its_ids(shared, attrs):
    ids = {"appid": APP, "crawlid": "c", "uuid": f"broken{len(attrs)}"}

    shared.send(f'{{"attrs": {{"a": {attrs}}}, {json.dumps(ids)[1:]}'.encode())

    assert shared.until(lambda: shared.replies_with(action="rejected", **ids))


def test_jobs_that_cannot_be_read_are_logged_and_passed_over(shared):
    key, (monitor,) = shard_prefix(HOME, 1) + "jobs", shared.running("redis-monitor")
    unknown = json.dumps({"action": "gone", "appid": APP, "uuid": "gone"})
    broken = [
        {"kind": "finished", "runs": [], "event": "{}"},
        {"kind": "action", "runs": [], "command": "["},
        {"kind": "action", "runs": [], "command": "[]"},
        {"kind": "expired", "runs": 1},
        {"kind": "new", "field": 1},
    ]
    for job in [*broken, {"kind": "action", "runs": [], "command": unknown}]:
        shared.redis.xadd(key, {"job": msgpack.packb(job)})
    shared.redis.xadd(key, {"job": b"\xc1"})

    assert shared.until(lambda: shared.replies_with(action="rejected", uuid="gone"))
    wait_for(lambda: not shared.redis.xlen(key))
    assert (monitor.poll(), monitor.log.count("job_unreadable")) == (None, len(broken) + 1)
