"""What the chaos run can do to a cluster."""

import signal
import time
from collections.abc import Callable
from functools import partial
from os import kill
from random import Random
from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    target: object
    """One target suffers one fault at a time."""
    act: Callable[[Random], None]
    """Does the harm, and returns once it has been undone. It runs in a thread."""


def freeze(pid, seconds):
    kill(pid, signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        kill(pid, signal.SIGCONT)


def _faults_of(name, target, start, lease_timeout):
    """`target()` is the process or server as it is now."""

    def end(method, draw):
        getattr(target(), method)()
        time.sleep(draw.uniform(0, 1.5))
        start()

    def frozen(draw):
        freeze(target().pid, lease_timeout * draw.uniform(1.2, 2))

    return [
        Fault(f"kill {name}", target, partial(end, "kill")),
        Fault(f"restart {name}", target, partial(end, "stop")),
        Fault(f"freeze {name}", target, frozen),
    ]


def server_faults(server, lease_timeout):
    """For a Redis or Kafka from `longline.local.servers`."""
    return _faults_of(server.name, lambda: server, server.start, lease_timeout)


def filling(client, target):
    """Leaves Redis without room, too briefly for the overflow to be given up."""

    def act(draw):
        client.config_set("maxmemory", 1_000_000)
        time.sleep(draw.uniform(2, 4))
        client.config_set("maxmemory", 0)

    return Fault("fill Redis", target, act)


def service_faults(cluster, service, lease_timeout):
    """For one of the cluster's services, and whichever process takes its place."""
    lives = [service]

    def start():
        lives[-1].was_ended = True
        lives.append(cluster.spawn(service.role))
        lives[-1].wait_until_ready(120)

    return _faults_of(service.role, lambda: lives[-1], start, lease_timeout)
