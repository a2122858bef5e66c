"""Commands as other producers write them: compressed, in transactions, or beyond reading."""

import json
import secrets
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, TopicPartition

from tests.support.cluster import APP
from tests.support.commands import longline
from tests.support.producers import write_batches, write_transactions
from tests.support.side_by_side import own_cluster
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def monitored(kafka_hosts, tmp_path_factory):
    """A cluster of one Kafka monitor, which says `accepted` for each command that it applies."""
    with own_cluster(kafka_hosts, tmp_path_factory.mktemp("records")) as cluster:
        cluster.monitor = cluster.spawn("kafka-monitor").wait_until_ready()
        cluster.incoming = f"{cluster.prefix}.incoming"
        yield cluster


def command(uuid, padding=0):
    fields = {"appid": APP, "crawlid": "c", "url": "http://site.test/", "uuid": uuid}
    return json.dumps(fields).encode() + b" " * padding


def accepted(cluster, uuids):
    """Which of the commands have been applied, by the time that the last one has."""
    cluster.until(lambda: cluster.replies_with(uuid=uuids[-1]))
    return [r["uuid"] for r in cluster.replies_with(action="accepted") if r["uuid"] in uuids]


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_compressed_batch_of_over_a_megabyte_is_applied(monitored, codec):
    uuids = [secrets.token_hex(4) for _ in range(4)]

    batch = [command(uuid, 700_000) for uuid in uuids]
    write_batches(monitored.hosts, monitored.incoming, batch, codec=codec)

    assert accepted(monitored, uuids) == uuids


def test_a_small_batch_that_unpacks_to_too_much_is_rejected_and_passed_over(monitored):
    huge = [command("huge", 900_000)] * 80
    first = write_batches(
        monitored.hosts, monitored.incoming, huge, [command("next")], codec="zstd"
    )

    assert accepted(monitored, ["huge", "next"]) == ["next"]
    (rejected,) = monitored.replies_with(action="rejected")
    assert f"partition 0, offsets {first} to {first + 79} cannot be read" in rejected["error"]
    assert "unpacks to more than" in rejected["error"]
    assert "record_unreadable" in monitored.monitor.log


def test_only_committed_commands_are_applied_and_their_markers_are_no_lag(monitored):
    outcomes = {"first": True, "aborted": False, "second": True, "aborted last": False}
    transactions = [(command(uuid), is_committed) for uuid, is_committed in outcomes.items()]
    place = TopicPartition(monitored.incoming, 0)
    write_transactions(monitored.hosts, place.topic, *transactions)

    def has_no_lag():
        committed = admin.list_group_offsets(monitored.prefix)[monitored.prefix]
        end = monitored.consumer.end_offsets([place])[place]
        metrics = monitored.monitor.get("/metrics")
        return place in committed and committed[place].offset == end and '"incoming"} 0' in metrics

    with closing(KafkaAdminClient(bootstrap_servers=monitored.hosts)) as admin:
        wait_for(has_no_lag)
    dumped = longline(
        "dump", "-t", "incoming", "--from-beginning", "--to-end", settings=monitored.settings
    )
    monitored.send(command("plain"))

    assert accepted(monitored, [*outcomes, "plain"]) == ["first", "second", "plain"]
    assert [r["uuid"] for r in dumped.records if r["uuid"] in outcomes] == ["first", "second"]
