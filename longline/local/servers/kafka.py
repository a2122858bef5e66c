"""Runs Apache Kafka as one KRaft node on loopback."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from longline.local.processes.child import Child, free_port
from longline.local.servers.kafka_jars import kafka_jars
from longline.local.servers.programs import find_java
from longline.local.servers.server import Server

_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx1g",
    # The quick compiler and the simplest collector leave the cores to the crawlers.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    # Warnings only, apart from the logger that says the server has started.
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSS",
    # An installation under KAFKA_HOME logs through Log4j instead.
    "-Dlog4j2.level=INFO",
)

_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,"
        "SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
    ),
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    # After a crash the broker cannot register again until its old session has run out.
    "broker.session.timeout.ms": "2000",
    "broker.heartbeat.interval.ms": "400",
    # There is no other broker to hand partitions to.
    "controlled.shutdown.enable": "false",
    # An idle controller would otherwise write and sync a record twice a second.
    "metadata.max.idle.interval.ms": "0",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "background.threads": "2",
    "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
}

SYNCED = {"log.flush.interval.messages": "1"}
"""The properties with which a write is on disk before it is confirmed. No replica has it else."""

_EXCEPTION = re.compile(r"\b[a-z][\w.]*\.\w+(?:Exception|Error): (.+)")


class KafkaServer(Server):
    """Kafka with its topics in `directory`.

    `port` defaults to a free one. `properties` add to or replace the broker's. To add a listener,
    give `listeners` and `advertised.listeners` in full; the controller's is appended. The nodes of
    a larger cluster share a `cluster_id`.
    """

    name = "Kafka"
    _ready_line = re.compile("Kafka Server started")

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        properties: Mapping[str, str] | None = None,
        cluster_id: str | None = None,
    ) -> None:
        super().__init__(directory)
        self.port = port or free_port()
        self._properties = dict(properties or {})
        # Any 22 characters of URL-safe Base64 make a cluster id. Kafka keeps it with the data.
        self.cluster_id = cluster_id or f"{os.urandom(11).hex()[:21]}A"

    @property
    def hosts(self) -> str:
        """The value for `KAFKA_HOSTS`."""
        return f"127.0.0.1:{self.port}"

    def _prepare(self) -> list[str]:
        java = [str(find_java()), *_JAVA_OPTIONS, "-cp", str(kafka_jars() / "*")]
        configuration = self._write_configuration()
        if not (self.directory / "data" / "meta.properties").exists():
            self._format_storage(java, configuration)
        return [*java, "kafka.Kafka", str(configuration)]

    def _write_configuration(self) -> Path:
        controller = f"127.0.0.1:{free_port()}"
        properties = {
            **_SINGLE_NODE,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.hosts}",
            "advertised.listeners": f"PLAINTEXT://{self.hosts}",
            # Relative, because Kafka would split a path at a comma and read it as Latin-1.
            "log.dirs": "data",
            **self._properties,
        }
        if "CONTROLLER://" not in properties["listeners"]:
            properties["listeners"] += f",CONTROLLER://{controller}"
        path = self.directory / "server.properties"
        path.touch(mode=0o600)  # Properties can hold passwords.
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path

    def _format_storage(self, java: list[str], configuration: Path) -> None:
        command = [*java, "kafka.tools.StorageTool", "format", f"--cluster-id={self.cluster_id}"]
        command += ["--config", str(configuration), "--ignore-formatted"]
        with Child(command, cwd=self.directory, log=self.log) as tool:
            if tool.wait() != 0:
                raise self._failure(self.log.read_text(errors="replace"))

    def _cause(self, output: str) -> str:
        # The last exception is the innermost, and the one before it names what was being done.
        messages = list(dict.fromkeys(_EXCEPTION.findall(output)[-2:]))
        return " ".join(messages or output.strip().splitlines()[-1:])
