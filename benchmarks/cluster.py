"""Longline's services as separate processes, on an empty Redis and new topics."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from benchmarks.backends import Backends, bare_environment
from benchmarks.errors import RunError
from benchmarks.meter import WORKER
from benchmarks.topics import Topics
from longline.servers.child import Child, free_port

_START_SECONDS = 60


@dataclass(frozen=True)
class _Service:
    role: str
    child: Child
    log: Path
    health_port: int

    def check(self) -> None:
        if (status := self.child.poll()) is not None:
            raise RunError.with_log(f"the {self.role} exited with status {status}", self.log)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise RunError.with_log(f"the {self.role} never became ready", self.log)
            time.sleep(0.05)

    def _is_ready(self) -> bool:
        try:
            with closing(HTTPConnection("127.0.0.1", self.health_port, timeout=5)) as connection:
                connection.request("GET", "/readyz")
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False


@dataclass(frozen=True)
class Cluster:
    """A cluster that is ready for commands."""

    topics: Topics
    pids: dict[str, list[int]]
    """By role, with Redis and Kafka."""
    _services: list[_Service]

    def check(self) -> None:
        """Raise `RunError` if a service has died."""
        for service in self._services:
            service.check()

    def failure(self, message: str) -> RunError:
        """Return an error that quotes a worker's log."""
        return RunError.with_log(message, self._services[-1].log)


@contextmanager
def running_cluster(
    backends: Backends, settings: Mapping[str, str], workers: int, arguments: Sequence[str] = ()
) -> Iterator[Cluster]:
    """Run both monitors and `workers` crawlers, each of which is given `arguments`."""
    directory = backends.new_directory()
    with ExitStack() as stack:
        redis = stack.enter_context(backends.new_redis(durable=True))
        topics = stack.enter_context(closing(Topics(backends.kafka.hosts)))
        environment = {
            **bare_environment(),
            "REDIS_URL": redis.url,
            "KAFKA_HOSTS": backends.kafka.hosts,
            "KAFKA_TOPIC_PREFIX": topics.prefix,
            "KAFKA_GROUP": topics.prefix,
            **settings,
        }
        commands = [("Kafka monitor", ["kafka-monitor"]), ("Redis monitor", ["redis-monitor"])]
        commands += [(WORKER, ["crawler", *arguments])] * workers
        services = []
        pids = {"Redis": [redis.pid], "Kafka": [backends.kafka.pid]}
        for role, command in commands:
            port = free_port()
            log = directory / f"{port}.log"
            child = Child(
                [sys.executable, "-m", "longline", *command],
                env={**environment, "HEALTH_PORT": str(port)},
                cwd=directory,
                log=log,
            )
            services.append(_Service(role, stack.enter_context(child), log, port))
            pids.setdefault(role, []).append(child.pid)
        for service in services:
            service.wait_until_ready()
        topics.connect()
        yield Cluster(topics, pids, services)
