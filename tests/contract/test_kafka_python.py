"""What Longline assumes of kafka-python, against a real broker."""

import queue
import threading
import uuid
import zlib
from contextlib import closing

import pytest
from kafka import KafkaProducer, TopicPartition, errors

from longline_shared.kafka import clients
from longline_shared.kafka.topics import ensure_topic, record_limit
from longline_shared.settings import Settings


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
    ensure_topic(admin, settings, name := settings.topic("crawled"))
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
