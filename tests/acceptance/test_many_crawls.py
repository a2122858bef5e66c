"""An app with 20,000 open crawls gets bounded replies, and other apps do not wait for it."""

import itertools
import time

import pytest

from tests.support.monitors import monitored_cluster

CRAWLS, LARGEST = 20_000, "c777"
BIG = {"appid": "big"}
probes = itertools.count()


def crawl_command(number):
    crawlid, site = f"c{number}", f"http://site{number % 15_000}.example"
    paths = range(3 if crawlid == LARGEST else 1)
    return BIG | {"crawlid": crawlid, "urls": [f"{site}/{path}" for path in paths]}


def probe(cluster):
    """The seconds from another app's empty crawl to its `finished`, and that event."""
    crawlid, seen, started = f"probe{next(probes)}", len(cluster.replies), time.monotonic()
    cluster.send({"crawlid": crawlid, "urls": []})
    (event,) = cluster.until(
        lambda: [reply for reply in cluster.replies[seen:] if reply.get("crawlid") == crawlid], 100
    )
    return time.monotonic() - started, event


def ask_beside_probes(cluster, uuid, **command):
    cluster.send(BIG | {"uuid": uuid, **command})
    delays = [probe(cluster)[0]]
    while not (replies := cluster.replies_with(uuid=uuid)):
        delays.append(probe(cluster)[0])
        assert sum(delays) < 100
    print(f"{uuid} took {sum(delays):.1f} s at most; another app waited {max(delays):.2f} s")
    return replies[0]


@pytest.mark.long
def test_an_app_with_very_many_crawls_delays_no_other(kafka_hosts, tmp_path):
    with monitored_cluster(kafka_hosts, tmp_path, KAFKA_PARTITIONS=1, FINISH_GRACE=0) as cluster:
        probe(cluster)
        cluster.send(*map(crawl_command, range(CRAWLS)))
        _, event = probe(cluster)
        print(f"after the opening, a review waited {event['finished_at'] - event['started_at']} s")

        info = ask_beside_probes(cluster, "info", action="info")
        stats = ask_beside_probes(cluster, "stats", stats="queue")
        stop = ask_beside_probes(cluster, "stop", action="stop", all=True)
        delay, event = probe(cluster)
        print(f"after the stop, another app waited {delay:.2f} s")
        before = cluster.replies[: cluster.replies.index(event)]

    totals = [info.get(f"total_{name}") for name in ("crawlids", "pending", "domains")]
    assert (totals, info["truncated"]) == ([CRAWLS, CRAWLS + 2, 15_000], True)
    assert next(iter(info["crawlids"])) == LARGEST
    assert 2_000 < len(info["crawlids"]) < CRAWLS
    queue = stats["queues"]["queue_link"]
    assert (queue["spider_backlog"], queue["num_domains"]) == (CRAWLS + 2, 15_000)
    assert queue["domains"][0] == {"domain": "site777.example", "backlog": 4}
    assert stop["total_purged"] == CRAWLS + 2
    assert sum(reply["appid"] == "big" for reply in before) < CRAWLS * 0.75
