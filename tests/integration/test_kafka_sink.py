"""The Kafka sink, on a broker that takes less than it says, bars topics, restarts and forgets."""

import asyncio
import json
import os
import secrets
import time
from contextlib import asynccontextmanager, closing
from functools import wraps

import pytest
from kafka import KafkaConsumer, TopicPartition, errors
from kafka.admin import (
    ACL,
    ACLFilter,
    ACLOperation,
    ACLPermissionType,
    ConfigResource,
    ResourcePattern,
    ResourceType,
)
from structlog.testing import capture_logs

from longline.local.servers.kafka import KafkaServer
from longline_shared.kafka import clients, topics
from longline_shared.kafka.parts_reader import PartsMissing, PartsReader
from longline_shared.kafka.tail import Tail
from longline_shared.protocol.parts import parts_of
from longline_shared.protocol.records import Record
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks import kafka as kafka_sink
from longline_shared.sinks import open_sink
from tests.support.commands import closed_ports, longline
from tests.support.waiting import wait_for

REQUEST_LIMIT = 3_000_000
ALLOW, DENY = ACLPermissionType.ALLOW, ACLPermissionType.DENY
CLUSTER = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")


def rule(operation, permission, resource):
    if isinstance(resource, str):
        resource = ResourcePattern(ResourceType.TOPIC, resource)
    return ACL("User:ANONYMOUS", "*", operation, permission, resource)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """It hangs up on a request of over 3 MB, and allows all that a test does not deny."""
    properties = {
        "socket.request.max.bytes": str(REQUEST_LIMIT),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "auto.create.topics.enable": "false",
    }
    with (
        KafkaServer(tmp_path_factory.mktemp("kafka"), properties=properties) as server,
        closing(clients.open_admin(Settings(kafka_hosts=server.hosts))) as server.admin,
    ):
        everything = [rule(ACLOperation.ALL, ALLOW, resource) for resource in (CLUSTER, "*")]
        server.admin.create_acls([*everything, rule(ACLOperation.CREATE, DENY, CLUSTER)])
        yield server


@pytest.fixture(autouse=True)
def _quick_ticks(monkeypatch):
    monkeypatch.setattr(kafka_sink, "_TICK", 0.1)


@pytest.fixture
def settings(broker):
    return settings_for(broker.hosts)


def settings_for(hosts, partitions=1):
    prefix = secrets.token_hex(4)
    return Settings(kafka_hosts=hosts, kafka_topic_prefix=prefix, kafka_partitions=partitions)


def deny(broker, operation, resource):
    """Returns a function that lifts the ban."""
    ban = rule(operation, DENY, resource)
    same = ACLFilter(ban.principal, "*", operation, DENY, ban.resource_pattern)
    broker.admin.create_acls([ban])
    wait_for(lambda: broker.admin.describe_acls(same)[0])
    return lambda: broker.admin.delete_acls([same])


def create(broker, name, configs):
    broker.admin.create_topics(
        {name: {"num_partitions": 1, "replication_factor": 1, "configs": configs}}
    )
    broker.admin.wait_for_topics([name])


def configs_of(admin, name):
    found = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    return {key: config["value"] for key, config in found.items()}


def in_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(asyncio.wait_for(test(**fixtures), 60)))


@asynccontextmanager
async def sink_for(settings):
    process = ServiceProcess("crawler", settings)
    sink = await open_sink(process, "kafka", linger=0.01)
    try:
        yield sink, process
        assert sink.pending_bytes == 0
    finally:
        await sink.close()


async def until(condition):
    return await asyncio.to_thread(wait_for, condition)


def page(size):
    key = secrets.token_hex(8)
    fields = {"record_id": key, "body_size": size, "body": os.urandom(size // 2).hex()}
    return Record("crawled", json.dumps(fields).encode(), key)


def firehose(settings):
    """The records that a reader makes of it, and how many of them came in parts."""
    place, found = TopicPartition(settings.topic("crawled"), 0), []
    with closing(Tail(settings, 30)) as tail, closing(PartsReader(settings, 30)) as reader:
        ends = tail.ends([place])
        tail.seek({place: 0})
        while not tail.has_reached(ends):
            found += [(r.value, parts_of(json.loads(r.value))) for r in tail.poll(0.1)]
        whole = {reader.whole(parts) if parts else value for value, parts in found}
    return whole, sum(parts is not None for _, parts in found)


def values(records):
    return {record.value for record in records}


@in_loop
async def test_a_consumer_with_default_options_reads_the_largest_bodies_in_one_piece(kafka_hosts):
    """Together they are more than the broker takes in a request, or gives in an answer."""
    settings, records = settings_for(kafka_hosts, 6), [page(45_000_000) for _ in range(3)]
    records += [page(1_000) for _ in range(20)]
    async with sink_for(settings) as (sink, _):
        await asyncio.gather(*map(sink.send, records))

    options = {"bootstrap_servers": kafka_hosts, "auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(settings.topic("crawled"), **options)) as consumer:
        found = {next(consumer).value for _ in records}
    assert len(found & values(records)) == len(records)
    with closing(clients.open_admin(settings)) as admin:
        admin.delete_topics([settings.topic("crawled")])


@in_loop
async def test_a_record_past_what_consumers_receive_goes_in_parts_whatever_the_topic_takes(
    broker, settings, monkeypatch
):
    create(broker, settings.topic("crawled"), {"max.message.bytes": "200000000"})
    monkeypatch.setattr(topics, "CRAWLED_RECORD_LIMIT", 1_500_000)

    async with sink_for(settings) as (sink, _):
        await sink.send(record := page(2_000_000))

    assert firehose(settings) == ({record.value}, 1)


@in_loop
async def test_only_the_limit_of_an_old_topic_is_raised_and_parts_are_kept_as_long(
    broker, settings
):
    create(broker, name := settings.topic("crawled"), kept := {"retention.ms": "7654321"})

    async with sink_for(settings) as (sink, _):
        await sink.send(page(REQUEST_LIMIT))

    assert (
        configs_of(broker.admin, name).items() >= (kept | {"max.message.bytes": "99000000"}).items()
    )
    assert configs_of(broker.admin, settings.parts_topic).items() >= kept.items()


def test_a_policy_against_large_records_still_gives_a_topic(broker, settings, monkeypatch):
    """A real policy is a Java class, so only the refusal is played."""
    name, create_topics = settings.topic("crawled"), broker.admin.create_topics

    def with_policy(wanted):
        if "max.message.bytes" in wanted[name]["configs"]:
            raise errors.PolicyViolationError
        create_topics(wanted)

    monkeypatch.setattr(broker.admin, "create_topics", with_policy)

    assert topics.ensure_topic(broker.admin, settings, name).partitions == [0]


@in_loop
async def test_no_request_is_larger_than_the_broker_says_that_it_takes(broker):
    settings = settings_for(broker.hosts, 6)
    async with sink_for(settings) as (sink, _):
        with capture_logs() as logs:
            await asyncio.gather(*map(sink.send, [page(n * 500_000) for n in (*range(9), 5, 5, 5)]))

    assert [line for line in logs if line["event"] == "producer_replaced"] == []


@in_loop
async def test_a_broker_that_hangs_up_on_requests_without_saying_why_gets_parts(broker, settings):
    lift = deny(broker, ACLOperation.DESCRIBE_CONFIGS, CLUSTER)
    try:
        async with sink_for(settings) as (sink, _):
            await asyncio.gather(*map(sink.send, records := [page(4_000_000), page(100)]))
    finally:
        lift()

    assert firehose(settings) == (values(records), 1)


@in_loop
async def test_topics_that_take_less_than_they_say_lose_nothing(broker, settings):
    for name in (settings.topic("crawled"), settings.parts_topic):
        create(broker, name, {"max.message.bytes": "100000"})
        deny(broker, ACLOperation.ALTER_CONFIGS, name)
        deny(broker, ACLOperation.DESCRIBE_CONFIGS, name)
    records = [page(size) for size in (100, 150_000, 900_000, 2_000_000)]

    async with sink_for(settings) as (sink, _):
        await asyncio.gather(*map(sink.send, records))

    assert firehose(settings) == (values(records), 3)
    own = {
        "KAFKA_HOSTS": broker.hosts,
        "KAFKA_TOPIC_PREFIX": settings.kafka_topic_prefix,
        "KAFKA_INCOMING_TOPIC": settings.parts_topic,  # Any that exists.
    }
    report = longline("doctor", settings=closed_ports() | own).stdout
    assert f"go in parts on {settings.parts_topic}" in report


@pytest.mark.parametrize(
    ("operation", "advice"),
    [(ACLOperation.CREATE, "have it created"), (ACLOperation.WRITE, "needs Write")],
)
@in_loop
async def test_a_record_waits_for_a_barred_parts_topic_and_others_pass_it(
    broker, settings, operation, advice
):
    lift = deny(broker, operation, settings.parts_topic)
    large, small = page(4_000_000), page(100)

    async with sink_for(settings) as (sink, process):
        waiting = sink.send(large)
        await until(lambda: advice in process.waiting.get("Kafka", ""))
        await sink.send(small)
        await asyncio.sleep(1)  # Ten looks at the sink's progress, which must keep the advice.
        assert advice in process.waiting["Kafka"]
        assert settings.parts_topic in process.waiting["Kafka"]
        assert (waiting.done(), sink.pending_bytes) == (False, len(large.value))
        assert firehose(settings) == ({small.value}, 0)
        lift()
        await waiting
        await until(lambda: "Kafka" not in process.waiting)

    assert firehose(settings) == (values([large, small]), 1)


@in_loop
async def test_parts_that_are_wrong_barred_or_gone_are_told_apart(broker, settings):
    async with sink_for(settings) as (sink, _):
        await sink.send(page(4_000_000))
    with closing(Tail(settings, 30)) as tail:
        tail.seek({TopicPartition(settings.topic("crawled"), 0): 0})
        parts = parts_of(json.loads(wait_for(lambda: tail.poll(0.1))[0].value))

    def why(**changes):
        with closing(PartsReader(settings, 5)) as reader, pytest.raises(PartsMissing) as raised:
            reader.whole(parts.model_copy(update=changes))
        return str(raised.value)

    assert "other records in place" in why(offsets=parts.offsets[::-1])
    for change in ({"offsets": [0, 99]}, {"partition": 9}, {"topic": "gone"}):
        assert "no longer on" in why(**change)
    deny(broker, ACLOperation.READ, settings.parts_topic)
    assert "may not read" in why()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("fault", [SystemExit, lambda: time.sleep(0.01)], ids=["dead", "idle"])
@in_loop
async def test_a_producer_whose_thread_sends_nothing_is_replaced(settings, fault):
    """This also holds kafka-python to the private parts that a producer is ended by."""

    def run_once():
        if error := fault():
            raise error

    async with sink_for(settings) as (sink, _):
        old = sink._window.producer._sender
        old.run_once = run_once
        old.wakeup()
        await asyncio.sleep(0.1)
        with capture_logs() as logs:
            await asyncio.gather(*map(sink.send, records := [page(100), page(4_000_000)]))
        await until(lambda: not old.is_alive() and not old._accumulator.has_incomplete)

    assert [line["event"] for line in logs].count("producer_replaced") == 1
    assert firehose(settings) == (values(records), 1)


@in_loop
async def test_a_power_cut_is_logged_by_busy_and_idle_sinks_and_parts_are_written_again(
    broker, monkeypatch
):
    busy, idle, unharmed = (settings_for(broker.hosts) for _ in range(3))

    def lose(topic):
        (log,) = (broker.directory / "data" / f"{topic}-0").glob("*.log")
        os.truncate(log, 0)

    async with (
        sink_for(busy) as (sink, _),
        sink_for(idle) as (resting, _),
        sink_for(unharmed) as (lucky, _),
    ):
        await asyncio.gather(*(each.send(page(100)) for each in (sink, resting, lucky)))
        waiting = sink.send(large := page(30_000_000))
        while not any(p.topic == busy.parts_topic for p in sink._log_ends.confirmed()):
            await asyncio.sleep(0)
        broker.kill()
        monkeypatch.setattr(sink, "_probe", lambda: asyncio.sleep(0, OSError()))
        assert not waiting.done()
        for topic in (busy.parts_topic, busy.topic("crawled"), idle.topic("crawled")):
            lose(topic)

        with capture_logs() as logs:
            await asyncio.to_thread(broker.start)
            await asyncio.gather(waiting, lucky.send(page(100)))
            await until(lambda: idle.topic("crawled") in str(logs))

    lost = [(line["topic"], line["log_level"]) for line in logs if line["event"] == "results_lost"]
    names = (busy.parts_topic, busy.topic("crawled"), idle.topic("crawled"))
    assert sorted(lost) == sorted((name, "error") for name in names)
    assert firehose(busy) == ({large.value}, 1)
