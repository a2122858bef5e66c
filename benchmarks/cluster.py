"""Longline's services as separate processes, on an empty Redis and new topics."""

import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from benchmarks.backends import Backends, bare_environment
from benchmarks.errors import RunError
from benchmarks.meter import WORKER
from benchmarks.redis_probe import RedisProbe
from benchmarks.topics import Message, Topics
from longline.local.processes.child import Child, free_port

CRAWL = {"appid": "benchmark", "crawlid": "crawl"}
LOOPBACK_ONLY = {"ALLOWED_NETWORKS": "127.0.0.0/8"}
KAFKA_MONITOR, REDIS_MONITOR, REST = "Kafka monitor", "Redis monitor", "REST"

_START_SECONDS = _REPLY_SECONDS = 60


@dataclass(frozen=True)
class _Service:
    """One of the cluster's processes."""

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
class MeasuredCluster:
    """A cluster that is ready for commands."""

    topics: Topics
    redis: RedisProbe
    pids: dict[str, list[int]]
    """By role, with Redis and Kafka."""
    settings: dict[str, str]
    """With which another process finds it."""
    rest_url: str
    _services: list[_Service]

    def check(self) -> None:
        """Raise `RunError` if a service has died."""
        for service in self._services:
            service.check()

    def failure(self, message: str) -> RunError:
        """Return an error that quotes a worker's log, or the Kafka monitor's if there is none."""
        return RunError.with_log(message, self._services[-1].log)

    def wait_until(self, is_done: Callable[[], bool], what: str, seconds: float) -> None:
        """`what` completes "gave up waiting for"."""
        deadline = time.monotonic() + seconds
        while not is_done():
            self.check()
            if time.monotonic() > deadline:
                raise self.failure(f"gave up waiting for {what} after {seconds:.0f} s")
            time.sleep(0.01)

    def reply_with(self, field: str, value: str, seconds: float) -> Message | None:
        """Read replies for up to `seconds`, and return the one that has this value, if any."""
        for reply in self.topics.poll("outbound_firehose", seconds):
            if reply.get("action") == "rejected":
                raise RunError(f"a command was rejected: {reply.get('error')}")
            if reply.get(field) == value:
                return reply
        return None

    def ask(self, action: str) -> tuple[Message, float]:
        """Return the reply to an action on `CRAWL`, and the seconds that it took to come."""
        name, started = uuid.uuid4().hex, time.monotonic()
        self.topics.send([{**CRAWL, "action": action, "uuid": name}])
        while not (reply := self.reply_with("uuid", name, 1)):
            if time.monotonic() > started + _REPLY_SECONDS:
                raise self.failure(f"{action} had no reply in {_REPLY_SECONDS} s")
        return reply, time.monotonic() - started


@contextmanager
def running_cluster(
    backends: Backends,
    settings: Mapping[str, str],
    workers: int,
    arguments: Sequence[str] = (),
    *,
    rest: bool = False,
) -> Iterator[MeasuredCluster]:
    """Run both monitors and `workers` crawlers, each of which is given `arguments`."""
    directory = backends.new_directory()
    with ExitStack() as stack:
        redis = stack.enter_context(backends.new_redis(durable=True))
        topics = stack.enter_context(closing(Topics(backends.kafka.hosts)))
        rest_port = free_port()
        shared = {
            "REDIS_URL": redis.url,
            "KAFKA_HOSTS": backends.kafka.hosts,
            "KAFKA_TOPIC_PREFIX": topics.prefix,
            "KAFKA_GROUP": topics.prefix,
            **settings,
        }
        commands = [(REST, ["rest", "-s", f"REST_PORT={rest_port}"])] if rest else []
        commands += [(REDIS_MONITOR, ["redis-monitor"]), (KAFKA_MONITOR, ["kafka-monitor"])]
        commands += [(WORKER, ["crawler", *arguments])] * workers
        services = []
        pids = {"Redis": [redis.pid], **backends.kafka.pids}
        for role, command in commands:
            port = free_port()
            log = directory / f"{port}.log"
            child = Child(
                [sys.executable, "-m", "longline", *command],
                env={**bare_environment(), **shared, "HEALTH_PORT": str(port)},
                cwd=directory,
                log=log,
            )
            services.append(_Service(role, stack.enter_context(child), log, port))
            pids.setdefault(role, []).append(child.pid)
        for service in services:
            service.wait_until_ready()
        topics.connect()
        probe = stack.enter_context(RedisProbe(redis.url))
        yield MeasuredCluster(
            topics, probe, pids, shared, f"http://127.0.0.1:{rest_port}", services
        )
