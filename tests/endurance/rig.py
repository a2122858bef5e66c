"""A cluster with servers of its own, which may be harmed."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from longline.local.servers.kafka import KafkaServer
from longline.local.servers.redis import RedisServer
from tests.support.cluster import Cluster


@contextmanager
def own_cluster():
    """Yields the cluster, its Redis and its Kafka. The services' logs stay behind."""
    logs = Path(tempfile.mkdtemp(prefix="longline-logs-"))
    print(f"The services' logs are in {logs}", flush=True)
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-data-")))
        redis = stack.enter_context(RedisServer(data / "redis"))
        kafka = stack.enter_context(KafkaServer(data / "kafka"))
        cluster = stack.enter_context(closing(Cluster(kafka.hosts, redis.url, logs)))
        stack.callback(cluster.services.clear)  # Closing would print every log.
        stack.callback(lambda: [service.kill() for service in cluster.services])
        yield cluster, redis, kafka


def mishaps(cluster):
    """A line for each service that has ended by itself or logged an exception."""
    found = []
    for service in cluster.services:
        if service.poll() is not None and not getattr(service, "was_ended", False):
            found.append(f"{service.log_file} ended with status {service.poll()}")
        elif "Traceback" in service.log:
            found.append(f"{service.log_file} has a traceback")
    return found
