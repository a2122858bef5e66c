"""Faults that strike in the middle of a crawl's run, while a site holds its requests."""

import itertools
import os
import signal
import socket
import threading
import time

import psutil

from tests.support.site import Reply

_WAIT = 60


class Ambush:
    """A ChangingWeb's `intercept`. It holds the `nth` request, and apart from it the later ones."""

    def __init__(self, nth):
        self._nth, self._count = nth, itertools.count(1)
        self.sprung, self.first, self.rest = (threading.Event() for _ in range(3))
        self.hit = self._error = None
        self._until = 0

    def __call__(self, hit):
        number = next(self._count)
        if number == self._nth:
            self.hit = hit
            self.sprung.set()
            self.first.wait(_WAIT)
            return self._error
        if number > self._nth:
            self.rest.wait(_WAIT)
        is_down = time.monotonic() < self._until
        return self._error if is_down and hit.headers["Host"] == self.hit.headers["Host"] else None

    def take_host_down(self, error, seconds):
        self._error, self._until = error, time.monotonic() + seconds

    def release(self):
        self.first.set()
        self.rest.set()


class RunFaults:
    """Each public method is a fault, for an Ambush that has sprung.

    `redis_servers` and `kafka` are those that no other test uses.
    """

    def __init__(self, cluster, chance, *, redis_servers=(), kafka=None):
        self._cluster, self._chance = cluster, chance
        self._redis_servers, self._kafka = redis_servers, kafka

    def outage(self, ambush, seconds=0.5):
        error = self._chance.choice([Reply("Back soon.", 503), Reply(drop=True)])
        ambush.take_host_down(error, seconds)

    def long_outage(self, ambush):
        self.outage(ambush, float("inf"))

    def kill_worker(self, ambush):
        """The one that waits for the held request. With Kafka halted, it dies unconfirmed."""
        (worker,) = (w for w in self._cluster.running("crawler") if _has_sent(w, ambush.hit))
        if self._kafka:
            os.kill(self._kafka.pid, signal.SIGSTOP)
        try:
            ambush.rest.set()
            time.sleep(self._chance.uniform(0, 0.2 if self._kafka else 0.03))
            self._replace(worker)
        finally:
            if self._kafka:
                os.kill(self._kafka.pid, signal.SIGCONT)

    def kill_monitor(self, ambush):
        ambush.rest.set()
        role = self._chance.choice(["kafka-monitor", "redis-monitor"])
        self._replace(*self._cluster.running(role))

    def restart_redis(self, ambush):
        ambush.rest.set()
        time.sleep(self._chance.uniform(0, 0.03))
        server = self._chance.choice(self._redis_servers)
        server.kill()
        server.start()

    def _replace(self, service):
        service.was_ended = True
        service.kill()
        self._cluster.spawn(service.role)


def _has_sent(worker, hit):
    with socket.socket(fileno=os.dup(hit.stream.fileno())) as connection:
        client = connection.getpeername()
    return any(own.laddr == client for own in psutil.Process(worker.pid).net_connections())
