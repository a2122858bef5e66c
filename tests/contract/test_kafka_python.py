"""What Longline assumes of kafka-python, against a real broker."""

import asyncio
import queue
import threading
import time
import uuid
import zlib
from contextlib import closing

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.record import MemoryRecords

from longline.transport.command_producer import CommandProducer
from longline_kafka_monitor.group_member import GroupMember
from longline_shared.kafka import clients
from longline_shared.kafka.epochs import remains_of
from longline_shared.kafka.tail import Tail
from longline_shared.kafka.topics import describe_topic, ensure_topic, record_limit
from longline_shared.settings import Settings
from tests.support.producers import write_batches
from tests.support.waiting import wait_for


@pytest.fixture
def settings(kafka_hosts):
    name = uuid.uuid4().hex
    return Settings.parse(
        {"KAFKA_HOSTS": kafka_hosts, "KAFKA_TOPIC_PREFIX": name, "KAFKA_INCOMING_TOPIC": name}
    )


@pytest.fixture
def admin(settings):
    with closing(clients.open_admin(settings)) as client:
        yield client


@pytest.fixture
def topic(settings, admin):
    ensure_topic(admin, settings, name := settings.topic("failed"))
    return name


@pytest.fixture
def producer(settings):
    with closing(clients.open_producer(settings)) as client:
        yield client


def test_a_record_that_the_broker_refuses_fails_alone(admin, topic, producer):
    with pytest.raises(errors.MessageSizeTooLargeError):
        producer.send(topic, bytes(record_limit(admin, topic) + 1)).get(30)

    assert producer.send(topic, b"small").get(30).offset == 0


def test_a_write_is_confirmed_on_another_thread(settings, topic):
    threads = queue.SimpleQueue()
    with closing(clients.open_producer(settings, linger_ms=30_000)) as lingering:
        lingering.send(topic, b"page").add_callback(lambda _: threads.put(threading.get_ident()))
        lingering.flush(30)

    assert threads.get(timeout=30) != threading.get_ident()


def test_commands_keep_the_usual_partitions_and_records_get_longlines(
    settings, admin, topic, producer
):
    ensure_topic(admin, settings, commands := settings.incoming_topic)
    keys = [b"key %d" % number for number in range(20)]

    def partitions(client, name):
        sent = [client.send(name, b"", key=key) for key in keys]
        return [future.get(30).partition for future in sent]

    with closing(KafkaProducer(bootstrap_servers=list(settings.kafka_hosts))) as usual:
        assert partitions(producer, commands) == partitions(usual, commands)
    count = len(producer.partitions_for(topic))
    assert count > 1
    assert partitions(producer, topic) == [zlib.crc32(key) % count for key in keys]


def test_a_consumer_commits_nothing_unasked_even_as_it_closes(settings, topic, producer):
    place = TopicPartition(topic, producer.send(topic, b"command").get(30).partition)
    options = {"group_id": topic, "auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000}

    for _ in range(2):
        with closing(clients.open_consumer(settings, **options)) as consumer:
            consumer.assign([place])
            assert next(consumer).value == b"command"


def test_a_fetch_of_many_dense_batches_is_unpacked_a_part_at_a_time(settings, topic, kafka_hosts):
    write_batches(kafka_hosts, topic, *[[bytes(1_000_000)] * 20] * 5, codec="zstd")
    sizes = []

    with closing(Tail(settings, 30)) as tail:
        tail.seek({TopicPartition(topic, 0): 3})
        wait_for(lambda: sizes.append(len(tail.poll(0.1))) or sum(sizes) >= 97)

    assert [size for size in sizes if size] == [37, 40, 20]


def test_records_are_read_as_the_library_reads_them(settings, topic, producer, kafka_hosts):
    contents = [
        (b"key", b"value", [("name", b"x"), ("größe", b"")]),
        (b"k", None, []),
        (None, b"", []),
    ]
    for key, value, headers in contents:
        producer.send(topic, value, key, headers, partition=0)
    producer.flush(30)

    def read(consumer):
        with closing(consumer):
            consumer.assign([TopicPartition(topic, 0)])
            return [next(consumer)[:9] for _ in contents]

    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000}
    ours = read(clients.open_consumer(settings, **options))
    assert ours == read(KafkaConsumer(bootstrap_servers=kafka_hosts, **options))
    assert [fields[6:] for fields in ours] == contents


def test_the_brokers_are_those_that_the_library_would_name(admin):
    def addresses(described):
        return [(b["broker_id"], b["host"], b["port"]) for b in described["brokers"]]

    assert addresses(admin.describe_cluster()) == addresses(
        KafkaAdminClient.describe_cluster(admin)
    )


def test_the_broker_says_how_much_is_left_of_what_a_reader_has_had(admin, topic, producer):
    now = int(time.time() * 1000)
    for delay in (0, -5, 10, 20):
        producer.send(topic, b"record", partition=0, timestamp_ms=now + delay).get(30)

    def kept(position, epoch=0, newest=-1):
        remains = remains_of(admin, TopicPartition(topic, 0), position, epoch, newest)
        assert remains.end == 4
        return remains.kept

    assert [kept(3), kept(9), kept(9, epoch=-1), kept(9, epoch=7)] == [3, 4, 4, 9]
    assert [kept(4, newest=now + delay) for delay in (20, 10, 0, -10)] == [4, 3, 2, 0]
    assert kept(9, newest=now) == 2


def test_a_tail_goes_on_from_where_it_was_after_any_error(settings, topic, producer, monkeypatch):
    def values():
        return [record.value for record in tail.poll(0.1)]

    with closing(Tail(settings, 30)) as tail:
        tail.seek({TopicPartition(topic, 0): 0})
        producer.send(topic, b"first", partition=0).get(30)
        assert wait_for(values) == [b"first"]
        with monkeypatch.context() as patched:
            patched.setattr(MemoryRecords, "next_batch", lambda _: 1 / 0)
            producer.send(topic, b"second", partition=0).get(30)
            with pytest.raises(errors.KafkaError, match="ZeroDivisionError"):
                wait_for(values)

        assert wait_for(values) == [b"second"]


def test_a_consumer_knows_a_topic_as_the_admin_client_does(settings, admin, topic):
    described = describe_topic(admin, topic)
    with closing(clients.open_consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        partitions = wait_for(lambda: consumer._cluster.partitions_for_topic(topic))

        assert partitions == set(described.partitions)
        assert str(consumer._cluster.topic_id(topic)) == described.id


def test_a_producer_with_a_write_unanswered_is_collected_in_silence(settings, topic):
    with (
        closing(clients.open_producer(settings)) as producer,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(producer._accumulator, "drain", lambda *_, **__: {})
        producer.send(topic, b"held")
        with pytest.raises(errors.KafkaTimeoutError):
            producer.close(0.05)

        producer.__del__()


def test_a_group_member_has_a_new_consumer_after_any_error(settings, topic, producer, monkeypatch):
    def values():
        return [record.value for _, records in member.poll().values() for record in records]

    producer.send(topic, b"command", partition=0).get(30)
    with closing(GroupMember(settings, topic, topic, 10)) as member:
        member.connect()
        with monkeypatch.context() as patched:
            patched.setattr(MemoryRecords, "next_batch", lambda _: 1 / 0)
            with pytest.raises(errors.KafkaError, match="ZeroDivisionError"):
                wait_for(values)
        member.connect()

        assert wait_for(values) == [b"command"]


def test_a_refused_command_fails_no_other(settings, admin):
    ensure_topic(admin, settings, settings.incoming_topic)
    small, large = [("app", b"{}")], [("app", bytes(record_limit(admin, settings.incoming_topic)))]

    async def send():
        commands = CommandProducer(settings, 30)
        results = await asyncio.gather(
            *map(commands.send, [small, large, small]), return_exceptions=True
        )
        # A limit that was lowered unseen costs the shared producer its life.
        limit = ConfigResource("TOPIC", settings.incoming_topic, {"max.message.bytes": "5000"})
        admin.alter_configs([limit])
        wait_for(lambda: record_limit(admin, settings.incoming_topic) == 5_000)
        for command in ([("app", bytes(6_000))], small):
            results += await asyncio.gather(commands.send(command), return_exceptions=True)
        await commands.close()
        return [result and type(result) for result in results]

    refused = errors.MessageSizeTooLargeError
    assert asyncio.run(send()) == [None, refused, None, refused, None]


def test_a_client_that_is_closed_in_mid_write_closes_its_socket(settings):
    admin = clients.open_admin(settings)
    admin.list_topics()
    (transport, *_) = (connection.transport for connection in admin._manager._conns.values())
    connected = transport._sock
    transport._write_buffer.append(b"never sent")

    admin.close()

    assert connected.fileno() == -1
