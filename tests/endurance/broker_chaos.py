"""The chaos run on three Kafka brokers with replication, whose leaders are killed and frozen.

python -m tests.endurance.broker_chaos --pages 24000 --faults 26 --seed 1
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from longline.local.processes.child import free_port
from longline.local.servers.kafka import KafkaServer
from longline.local.servers.redis import RedisServer
from longline_shared.kafka import clients
from longline_shared.settings import Settings
from tests.endurance.chaos import parse_options, run_chaos
from tests.endurance.faults import Fault, filling, freeze
from tests.support.cluster import Cluster
from tests.support.waiting import wait_for

_SESSION = 4
"""Seconds of silence after which a broker's partitions get other leaders."""
_REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "broker.session.timeout.ms": str(_SESSION * 1000),
}


@contextmanager
def three_brokers(folder):
    """Yields them by node id. Each is a controller too."""
    controllers = {node: f"127.0.0.1:{free_port()}" for node in (1, 2, 3)}
    voters = ",".join(f"{node}@{address}" for node, address in controllers.items())
    brokers, cluster_id = {}, None
    for node, controller in controllers.items():
        port = free_port()
        properties = _REPLICATED | {
            "node.id": str(node),
            "controller.quorum.voters": voters,
            "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        }
        brokers[node] = KafkaServer(
            folder / f"kafka-{node}", port=port, properties=properties, cluster_id=cluster_id
        )
        cluster_id = brokers[node].cluster_id
    try:
        with ThreadPoolExecutor(3) as threads:  # None is ready without a second.
            list(threads.map(KafkaServer.start, brokers.values()))
        yield brokers
    finally:
        for broker in brokers.values():
            broker.kill()


def leader_faults(brokers, cluster):
    """One at a time, and each ends with every replica in step again."""
    settings = Settings(kafka_hosts=cluster.hosts)

    def partitions_in_step(topics=None):
        with suppress(*clients.OUTAGES), closing(clients.open_admin(settings)) as admin:
            found = [p for topic in admin.describe_topics(topics) for p in topic["partitions"]]
            return all(len(partition["isr_nodes"]) == 3 for partition in found) and found

    def on_leader(harm, topic):
        def act(draw):
            name = f"{cluster.prefix}.{topic}"
            partition = draw.choice(wait_for(lambda: partitions_in_step([name]), 120))
            harm(brokers[partition["leader_id"]], _SESSION * draw.uniform(1.5, 2.5))
            wait_for(partitions_in_step, 120, "every replica to be in step")

        return act

    def kill(broker, seconds):
        broker.kill()
        time.sleep(seconds)
        broker.start()

    harms = {"kill": kill, "freeze": lambda broker, seconds: freeze(broker.pid, seconds)}
    return [
        Fault(f"{name} the leader of {topic}", cluster, on_leader(harm, topic))
        for name, harm in harms.items()
        for topic in ("incoming", "overflow", "crawled_firehose", "outbound_firehose")
    ]


def run_on_three_brokers(**options):
    logs = Path(tempfile.mkdtemp(prefix="longline-logs-"))
    print(f"The services' logs are in {logs}", flush=True)
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-data-")))
        redis = stack.enter_context(RedisServer(data / "redis"))
        brokers = stack.enter_context(three_brokers(data))
        hosts = ",".join(broker.hosts for broker in brokers.values())
        cluster = stack.enter_context(closing(Cluster(hosts.split(","), redis.url, logs)))
        cluster.settings["KAFKA_HOSTS"] = hosts
        stack.callback(cluster.services.clear)  # Closing would print every log.
        stack.callback(lambda: [service.kill() for service in cluster.services])
        harms = [*leader_faults(brokers, cluster) * 2, filling(cluster.redis, redis)]
        report = run_chaos(cluster, harms, **options)
        # Replicas lose nothing here, so a monitor that says otherwise is mistaken.
        report.problems.extend(
            f"{service.log_file} reports a loss"
            for service in cluster.services
            if "log_end_lost" in service.log or "overflow_lost" in service.log
        )
        return report


if __name__ == "__main__":
    options = parse_options(__doc__, pages=24_000, faults=26, outages=42)
    print(report := run_on_three_brokers(**options))
    raise SystemExit(bool(report.problems))
