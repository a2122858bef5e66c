"""Taking over from a running Scrapy Cluster."""

import subprocess

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.waiting import wait_for


def test_the_cutover_goes_on_from_the_old_offsets_under_the_old_rules(cluster, make_site, tmp_path):
    slow, banned = make_site(default="ok"), make_site(default="ok")
    old = KafkaConsumer(bootstrap_servers=cluster.hosts, group_id=cluster.settings["KAFKA_GROUP"])
    cluster.send(*({"url": slow.url(f"/old/{n}"), "crawlid": "c"} for n in range(3)))
    topic = f"{cluster.prefix}.incoming"
    partitions = [
        TopicPartition(topic, n) for n in wait_for(lambda: old.partitions_for_topic(topic))
    ]
    old.assign(partitions)
    old.commit(
        {p: OffsetAndMetadata(end, "", -1) for p, end in old.end_offsets(partitions).items()}
    )
    old.close()
    cluster.send(*({"url": slow.url(f"/new/{n}"), "crawlid": "c"} for n in range(3)))
    cluster.send({"url": banned.url(), "crawlid": "held"})
    (rules := tmp_path / "rules.yml").write_text(
        f"domains:\n  {slow.address}.:\n    window: 2\n    hits: 8\n    scale: 0.5\n"
        f"blacklist:\n  - {banned.address}.\n"
    )

    cluster.start(workers=0, ZOOKEEPER_HOSTS="zookeeper:2181")
    printed = subprocess.check_output(
        [*LONGLINE, "import-rules", rules], env=clean_environment(**cluster.settings), text=True
    )
    cluster.add_worker()
    cluster.finished()

    assert printed == "Rate rules imported: 1. Bans imported: 1.\n"
    assert sorted(slow.paths()) == ["/new/0", "/new/1", "/new/2"]
    assert slow.fetches()[-1].time - slow.fetches()[0].time > 0.8
    assert (banned.hits, cluster.ask(action="info", crawlid="held")["total_pending"]) == ([], 1)
    assert all("longline import-rules" in service.log for service in cluster.services)


def test_a_rule_file_with_one_bad_rule_sends_nothing(cluster):
    rules = "domains:\n  a.test: {hits: 1, window: 1}\n  b.test: {hits: -1, window: 1}\n"

    ended = subprocess.run(
        [*LONGLINE, "import-rules", "-"],
        env=clean_environment(**cluster.settings | {"KAFKA_HOSTS": ""}),
        input=rules,
        capture_output=True,
        text=True,
    )

    assert ended.returncode == 1
    assert ended.stderr.startswith("Error: <stdin>: b.test: hits: ")
    assert cluster.redis.keys() == []
