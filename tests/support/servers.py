"""Real Redis and Kafka for the tests: containers where Docker answers, else the launcher.

A server that cannot start fails the tests. Tests that kill or restart a server use
`longline.local.servers` directly.
"""

import functools
import os
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from longline.local.processes.child import free_port
from longline.local.servers.kafka import KafkaServer
from longline.local.servers.kafka_jars import KAFKA_VERSION
from longline.local.servers.redis import RedisServer
from tests.support.redis_cluster import RedisCluster

REDIS_IMAGE = "redis:7.4-alpine"
KAFKA_IMAGE = f"apache/kafka:{KAFKA_VERSION}"


@contextmanager
def redis_server(directory):
    """Yield an empty Redis with a `url`: a Redis Cluster if LONGLINE_TEST_REDIS_CLUSTER is set."""
    if os.environ.get("LONGLINE_TEST_REDIS_CLUSTER"):
        with RedisCluster(directory, node_timeout=15) as servers:
            yield servers
        return
    if not docker_answers():
        with RedisServer(directory) as server:
            yield server
        return
    port = free_port()
    command = "redis-server --appendonly yes --maxmemory-policy noeviction"
    with _container(REDIS_IMAGE, {6379: port}, "Ready to accept connections", command=command):
        yield SimpleNamespace(url=f"redis://127.0.0.1:{port}", port=port)


@contextmanager
def kafka_server(directory):
    """Yield an empty Kafka, as an object with `hosts`."""
    if not docker_answers():
        with KafkaServer(directory) as server:
            yield server
        return
    port = free_port()
    # Setting one property drops all of the image's defaults, so this list must be complete.
    environment = {
        "KAFKA_NODE_ID": "1",
        "KAFKA_PROCESS_ROLES": "broker,controller",
        "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9093",
        "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "KAFKA_INTER_BROKER_LISTENER_NAME": "INTERNAL",
        "KAFKA_LISTENERS": "HOST://:9092,CONTROLLER://:9093,INTERNAL://:19092",
        "KAFKA_ADVERTISED_LISTENERS": f"HOST://127.0.0.1:{port},INTERNAL://localhost:19092",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": (
            "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT"
        ),
        "KAFKA_LOG_DIRS": "/var/lib/kafka/data",
        "KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
        "KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS": "1",
        "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
        "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
        "KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
    }
    with _container(KAFKA_IMAGE, {9092: port}, "Kafka Server started", env=environment):
        yield SimpleNamespace(hosts=f"127.0.0.1:{port}", port=port)


@functools.cache
def docker_answers():
    try:
        answer = subprocess.run(["docker", "version"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.returncode == 0


@contextmanager
def _container(image, ports, ready_line, **options):
    from testcontainers.core.container import DockerContainer

    container = DockerContainer(image, **options)
    # with_bind_ports() would publish on every interface.
    container.ports = {str(inner): ("127.0.0.1", outer) for inner, outer in ports.items()}
    with container:
        deadline = time.monotonic() + 90
        while ready_line not in (log := b"".join(container.get_logs()).decode(errors="replace")):
            container.reload()
            if container.status == "exited" or time.monotonic() > deadline:
                raise RuntimeError(f"{image} did not start:\n{log[-4000:]}")
            time.sleep(0.1)
        yield
