"""Longline's real services as processes, driven by a plain kafka-python producer and consumer."""

import json
import os
import secrets
import sys
import urllib.request

import redis
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from longline.local.processes.child import Child, free_port
from longline_shared.settings import Settings
from tests.support.redis_client import cluster_client
from tests.support.waiting import wait_for

APP = "tests"
LONGLINE = [sys.executable, "-P", "-m", "longline"]
FAST = {"ALLOWED_NETWORKS": "127.0.0.0/8", "QUEUE_WINDOW": "0", "FINISH_GRACE": "0.2"}


def clean_environment(**settings):
    """This process's environment, less anything that would configure Longline or a proxy."""
    names = set(Settings.names())
    kept = {k: v for k, v in os.environ.items() if k not in names and "proxy" not in k.lower()}
    return kept | {name: str(value) for name, value in settings.items()}


class Service(Child):
    def __init__(self, role, arguments, settings, directory, cwd=None):
        self.role, self.port = role, free_port()
        self.log_file = directory / f"{role}-{self.port}.log"
        environment = clean_environment(**settings, HEALTH_PORT=self.port)
        super().__init__([*LONGLINE, role, *arguments], env=environment, log=self.log_file, cwd=cwd)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def get(self, path):
        """The body of a health endpoint, or None unless it answers 200."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as answer:
                return answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.close()
        except OSError:
            return None

    def wait_until_ready(self, timeout=60):
        def is_ready():
            assert self.poll() is None, f"{self.role} ended:\n{self.log}"
            return self.get("/readyz")

        wait_for(is_ready, timeout, f"{self.role} to be ready")
        return self


class Topics:
    """Sends commands, and keeps all that arrives in `pages`, `failures` and `replies`."""

    def __init__(self, hosts, prefix, *, from_beginning=True):
        self.hosts, self.prefix, self._from_beginning = hosts, prefix, from_beginning
        self.pages, self.failures, self.replies = [], [], []
        self._streams = {"crawled": self.pages, "failed": self.failures, "outbound": self.replies}
        self._producer = self._consumer = None

    def send(self, *commands):
        """A command is a dict, which gets the tests' `appid`, or raw bytes."""
        self._producer = self._producer or KafkaProducer(
            bootstrap_servers=self.hosts, max_request_size=10**7, reconnect_backoff_max_ms=500
        )
        values = [
            json.dumps({"appid": APP, **command}).encode() if isinstance(command, dict) else command
            for command in commands
        ]
        for sent in [self._producer.send(f"{self.prefix}.incoming", value) for value in values]:
            sent.get(60)

    def crawl(self, *urls, crawlid="c", **fields):
        self.send({"crawlid": crawlid, **({"urls": list(urls)} if urls else {}), **fields})

    def ask(self, timeout=30, **command):
        """Send a command with a fresh `uuid`, and return its reply."""
        uuid = secrets.token_hex(8)
        self.send({"uuid": uuid, **command})
        return self.until(lambda: self.replies_with(uuid=uuid), timeout, f"a reply to {command}")[0]

    def replies_with(self, **fields):
        return [reply for reply in self.replies if fields.items() <= reply.items()]

    def finished(self, crawlid="c", *, count=1, timeout=60, **fields):
        """Wait for the crawl's `count`th `finished`, then read the result topics to their ends."""

        def events():
            return self.replies_with(action="finished", crawlid=crawlid, **fields)[count - 1 :]

        event = self.until(events, timeout, f"{crawlid} to finish")[0]
        self.read_to_end()
        return event

    def until(self, condition, timeout=30, what=None):
        return wait_for(lambda: self.poll() or condition(), timeout, what or condition)

    def poll(self):
        for partition, records in self.consumer.poll(20).items():
            stream = partition.topic.removeprefix(f"{self.prefix}.").partition("_")[0]
            self._streams[stream] += [json.loads(record.value) for record in records]

    def read_to_end(self):
        ends = self.consumer.end_offsets(list(self.consumer.assignment()))
        self.until(lambda: all(self.consumer.position(p) >= end for p, end in ends.items()), 120)

    @property
    def consumer(self):
        if self._consumer is None:
            consumer = self._consumer = KafkaConsumer(
                bootstrap_servers=self.hosts,
                auto_offset_reset="earliest" if self._from_beginning else "latest",
                allow_auto_create_topics=False,
                fetch_max_wait_ms=100,
                reconnect_backoff_max_ms=500,
            )
            names = [f"{self.prefix}.{stream}_firehose" for stream in self._streams]
            wait_for(lambda: set(names) <= consumer.topics(), 60, "the result topics")
            found = {
                name: wait_for(lambda n=name: consumer.partitions_for_topic(n)) for name in names
            }
            consumer.assign([TopicPartition(name, n) for name in names for n in found[name]])
        return self._consumer

    def page_urls(self, **fields):
        return sorted(page["url"] for page in self.pages if fields.items() <= page.items())

    def close(self):
        if self._consumer:
            self._consumer.close(timeout_ms=1_000)
        if self._producer:
            self._producer.close(5)


class Cluster(Topics):
    """Its own topics on a shared Kafka. `settings` apply to every service started later."""

    def __init__(self, kafka_hosts, redis_url, directory):
        super().__init__(kafka_hosts, f"t{secrets.token_hex(4)}")
        self.directory, self.services = directory, []
        self.redis = redis.Redis.from_url(redis_url)
        if os.environ.get("LONGLINE_TEST_REDIS_CLUSTER") and self.redis.info()["cluster_enabled"]:
            self.redis.close()
            self.redis = cluster_client(redis_url)
        self.settings = FAST | {
            "REDIS_URL": redis_url,
            "KAFKA_HOSTS": kafka_hosts,
            "KAFKA_TOPIC_PREFIX": self.prefix,
            "KAFKA_GROUP": self.prefix,
            "KAFKA_PARTITIONS": 2,
        }

    def spawn(self, role, *arguments, cwd=None, **settings):
        """Start one service, without waiting for it."""
        service = Service(role, arguments, self.settings | settings, self.directory, cwd)
        self.services.append(service)
        return service

    def start(self, workers=1, spider="link", **settings):
        """Start both monitors and some workers, and wait until all are ready."""
        self.settings |= settings
        started = [self.spawn("kafka-monitor"), self.spawn("redis-monitor")]
        started += [self.spawn("crawler", "--spider", str(spider)) for _ in range(workers)]
        for service in started:
            service.wait_until_ready()
        return self

    def add_worker(self, *arguments, **settings):
        return self.spawn("crawler", *arguments, **settings).wait_until_ready()

    def running(self, role):
        return [s for s in self.services if s.role == role and s.poll() is None]

    def close(self):
        for service in self.services:
            service.kill()
            # pytest shows this if the test has failed.
            print(f"--- {service.log_file.name}\n{service.log[-4_000:]}")
        self.redis.close()
        super().close()
