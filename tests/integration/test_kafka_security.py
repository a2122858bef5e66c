"""A real broker with TLS, SASL and access rules; topics, partitions and compression."""

import gc
import os
import secrets
import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
from kafka import TopicPartition, errors
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.partitioner import murmur2

from benchmarks.certificates import Authority
from longline.local.processes.child import free_port
from longline.local.servers.kafka import KafkaServer
from longline_shared.errors import LonglineError
from longline_shared.kafka import clients
from longline_shared.kafka.topics import DEFAULT_RECORD_LIMIT, ensure_topic, record_limit
from longline_shared.settings import Settings
from tests.support.waiting import wait_for

_LOGINS = 'user_owner="right-secret" user_tenant="right-secret"'


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """The user `owner` may do anything, and `tenant` may use topics but not create them."""
    folder = tmp_path_factory.mktemp("kafka")
    Authority(folder / "other.pem")
    authority = Authority(folder / "ca.pem")
    for name in ("server", "client"):
        authority.issue(["127.0.0.1"], folder / f"{name}.pem")
    ports = {protocol: free_port() for protocol in ("PLAINTEXT", "SASL_SSL", "SSL")}
    listeners = ",".join(f"{protocol}://127.0.0.1:{port}" for protocol, port in ports.items())
    properties = {
        "listeners": listeners,
        "advertised.listeners": listeners,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {_LOGINS};"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:owner;User:CN=Longline test web",
        "auto.create.topics.enable": "false",
    }
    with KafkaServer(folder, port=ports["PLAINTEXT"], properties=properties) as server:
        plain = Settings(kafka_hosts=server.hosts)
        with closing(clients.open_admin(plain)) as admin:
            every_topic = ResourcePattern(ResourceType.TOPIC, "*")
            uses = (ACLOperation.READ, ACLOperation.WRITE)
            allow = ACLPermissionType.ALLOW
            admin.create_acls([ACL("User:tenant", "*", use, allow, every_topic) for use in uses])
            login = {
                "KAFKA_HOSTS": f"127.0.0.1:{ports['SASL_SSL']}",
                "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
                "KAFKA_SSL_CAFILE": str(folder / "ca.pem"),
                "KAFKA_SASL_USERNAME": "owner",
                "KAFKA_SASL_PASSWORD": "right-secret",
            }
            yield SimpleNamespace(
                hosts=server.hosts, folder=folder, ports=ports, admin=admin, login=login
            )


def settings_for(broker, **changes):
    prefix = {"KAFKA_TOPIC_PREFIX": secrets.token_hex(4)}
    return Settings.parse(broker.login | prefix | changes)


def test_a_crawl_runs_over_tls_and_sasl(broker, make_cluster, redis_url, make_site):
    cluster, site = make_cluster(broker.hosts, redis_url), make_site({"/": "hello"})

    cluster.start(**broker.login, KAFKA_COMPRESSION="gzip").crawl(site.url())

    assert cluster.finished()["pages"] == 1
    assert cluster.pages[0]["body"] == "hello"
    assert not any("secret" in service.log for service in cluster.services)


def test_scram_is_a_login(broker):
    login = UserScramCredentialUpsertion("owner", ScramMechanism.SCRAM_SHA_256, "right-secret")
    broker.admin.alter_user_scram_credentials([login])
    settings = settings_for(broker, KAFKA_SASL_MECHANISM="SCRAM-SHA-256")

    def connect():
        with suppress(errors.KafkaTimeoutError, LonglineError):  # The login takes a moment.
            return clients.open_admin(settings)

    with closing(wait_for(connect)) as admin:
        assert ensure_topic(admin, settings, settings.incoming_topic).partitions == [0]


def test_a_client_certificate_is_a_login(broker):
    settings = settings_for(
        broker,
        KAFKA_HOSTS=f"127.0.0.1:{broker.ports['SSL']}",
        KAFKA_SECURITY_PROTOCOL="SSL",
        KAFKA_SSL_CERTFILE=str(broker.folder / "client.pem"),
    )

    with closing(clients.open_admin(settings)) as admin:
        assert ensure_topic(admin, settings, settings.incoming_topic).partitions == [0]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("KAFKA_SASL_PASSWORD", "wrong-secret", "refused the login of 'owner'"),
        ("KAFKA_SASL_MECHANISM", "SCRAM-SHA-512", "KAFKA_SASL_MECHANISM"),
        ("KAFKA_SSL_CAFILE", "{folder}/other.pem", "certificate that is not trusted"),
        ("KAFKA_SSL_CAFILE", "{folder}/absent.pem", "Cannot load KAFKA_SSL_CAFILE"),
        ("KAFKA_SSL_CERTFILE", "{folder}/ca.pem", "Cannot load KAFKA_SSL_CERTFILE"),
    ],
)
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
def test_a_mistake_in_the_settings_gets_one_line(broker, name, value, expected):
    settings = settings_for(broker, **{name: value.format(folder=broker.folder)})

    def connect():
        with suppress(errors.KafkaTimeoutError):  # A busy broker may not get as far as refusing.
            return clients.open_admin(settings)

    with pytest.raises(LonglineError, match=expected) as raised:
        wait_for(connect)

    assert "\n" not in str(raised.value)
    assert "secret" not in str(raised.value)
    del raised
    gc.collect()  # kafka-python leaves the socket of a failed handshake to the collector.


def test_a_service_with_a_wrong_password_ends_with_that_line(broker, make_cluster, redis_url):
    cluster = make_cluster(broker.hosts, redis_url)
    cluster.settings |= broker.login | {"KAFKA_SASL_PASSWORD": "wrong-secret"}

    services = [cluster.spawn(role) for role in ("kafka-monitor", "crawler")]

    for service in services:
        assert wait_for(service.poll, 40) == 1
        assert "refused the login" in service.log.splitlines()[-1]
        assert "Traceback" not in service.log


@pytest.mark.parametrize(
    "open_client", [clients.open_admin, clients.open_consumer, clients.open_producer]
)
def test_a_client_that_cannot_connect_says_why_and_leaves_nothing_open(
    broker, open_client, monkeypatch
):
    monkeypatch.setattr(clients, "_CONNECT_TIMEOUT_MS", 300)
    settings = settings_for(broker, KAFKA_SECURITY_PROTOCOL="PLAINTEXT")
    threads, files = set(threading.enumerate()), psutil.Process(os.getpid()).num_fds()

    with pytest.raises(errors.KafkaTimeoutError, match="KAFKA_SECURITY_PROTOCOL"):
        open_client(settings)

    wait_for(lambda: set(threading.enumerate()) <= threads, 5, "its thread to end")
    assert psutil.Process(os.getpid()).num_fds() <= files


def test_a_user_who_may_not_create_topics_is_told_which_to_ask_for(broker):
    settings = settings_for(broker, KAFKA_SASL_USERNAME="tenant", KAFKA_PARTITIONS=4)
    name = settings.topic("crawled")

    with closing(clients.open_admin(settings)) as admin:
        with pytest.raises(errors.KafkaError, match=f"{name} is missing.*with 4 partition"):
            ensure_topic(admin, settings, name)
        made = ensure_topic(broker.admin, settings, name)

        assert ensure_topic(admin, settings, name).id == made.id
        assert record_limit(admin, name) == DEFAULT_RECORD_LIMIT


def test_more_replicas_than_brokers_names_the_setting(broker):
    settings = settings_for(broker, KAFKA_REPLICATION_FACTOR=3)

    with pytest.raises(errors.KafkaError, match="KAFKA_REPLICATION_FACTOR"):
        ensure_topic(broker.admin, settings, settings.incoming_topic)


def test_keys_spread_over_the_partitions_and_commands_keep_the_usual_hash(broker):
    settings = settings_for(broker, KAFKA_PARTITIONS=3, KAFKA_REPLICATION_FACTOR=1)
    pages, commands = settings.topic("crawled"), settings.incoming_topic
    broker.admin.create_topics({commands: {"num_partitions": 3, "replication_factor": 1}})
    keys = [b"%d" % n for n in range(30)]
    assert sorted(ensure_topic(broker.admin, settings, pages).partitions) == [0, 1, 2]
    assert ensure_topic(broker.admin, settings, settings.topic("outbound")).partitions == [0]

    with closing(clients.open_producer(settings)) as producer:

        def partitions(topic):
            return [sent.get(30).partition for sent in [producer.send(topic, b"", k) for k in keys]]

        assert partitions(pages) == partitions(pages)
        assert set(partitions(pages)) == {0, 1, 2}
        assert partitions(commands) == [(murmur2(key) & 0x7FFFFFFF) % 3 for key in keys]


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
def test_each_codec_shrinks_a_record_that_a_consumer_reads_back(broker, compression):
    settings = settings_for(broker, KAFKA_COMPRESSION=compression, KAFKA_PARTITIONS=1)
    name, value = settings.topic("failed"), b"<p>too large unless compressed</p>" * 100_000
    ensure_topic(broker.admin, settings, name)
    assert record_limit(broker.admin, name) < len(value)

    with closing(clients.open_producer(settings)) as producer:
        producer.send(name, value).get(30)

    with closing(clients.open_consumer(settings, auto_offset_reset="earliest")) as consumer:
        consumer.assign([TopicPartition(name, 0)])
        ((record,),) = wait_for(lambda: consumer.poll(100)).values()
    assert record.value == value
