"""Starting on the Redis of a running, or suddenly stopped, cluster of an earlier format."""

import time

import msgpack

from longline_shared.frontier.store import HOME, shard_prefix
from tests.saved import scene
from tests.support.faults import counts, totals
from tests.support.waiting import wait_for

HOME_PREFIX = shard_prefix(HOME, 1)
WAITING = scene.FOLDER / "format-1-waiting.jsonl"
"""Saved by 0.1.0. Two crawls wait for a robots.txt that a dead worker was fetching, and a third
was dropped from the schedule by a worker with `QUEUE_HITS=0`."""


def test_crawls_that_were_waiting_go_on(cluster, make_site):
    site = make_site(default=scene.answer)
    scene.load(cluster.redis, WAITING)

    cluster.start(http_proxy=site.origin, LEASE_TIMEOUT=1)

    for crawlid in ("asking", "behind", "no-hits"):
        assert counts(cluster.finished(crawlid)) == totals(pages=2)
    assert {page["status_code"] for page in cluster.pages} == {200}
    assert len(site.fetches(f"{scene.LINKS}/robots.txt")) == 1


def test_nothing_is_converted_while_an_earlier_version_runs(cluster):
    scene.load(cluster.redis, WAITING)

    def report():
        cluster.redis.hset(HOME_PREFIX + "nodes", "old", msgpack.packb([time.time() * 1000, b""]))

    def stored():
        keys = set(cluster.redis.keys()) - {f"{HOME_PREFIX}nodes".encode()}
        return {key: cluster.redis.dump(key) for key in keys}

    report()
    before, service = stored(), cluster.spawn("redis-monitor")
    wait_for(lambda: report() or service.poll() is not None, 60)

    assert (service.poll(), "Stop all of its services" in service.log) == (1, True)
    assert stored() == before
