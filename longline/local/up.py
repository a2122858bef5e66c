"""A whole cluster on one machine, without Docker."""

import asyncio
import os
import shutil
import signal
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from longline.local.processes.child import free_port
from longline.local.processes.group import Member, ProcessGroup, with_back_off, worker_arguments
from longline.local.servers.kafka import SYNCED, KafkaServer
from longline.local.servers.redis import RedisServer
from longline.local.servers.server import state_folder
from longline.terminal import note
from longline.transport.redis import with_store
from longline_shared.errors import LonglineError
from longline_shared.frontier.store import Store
from longline_shared.service import discovery
from longline_shared.settings import Settings, refuse_unknown_settings
from longline_shared.status.reports import read_processes

_USUAL_PORTS = {"kafka": 9092, "redis": 6379, "rest": 5343}
_START_SECONDS = 180
_SHARED_WITH_CLIENTS = ("KAFKA_TOPIC_PREFIX", "KAFKA_INCOMING_TOPIC", "KAFKA_GROUP")


@dataclass(frozen=True)
class Layout:
    """What `longline up` was asked to run."""

    workers: int
    spiders: list[str] | None
    """None is all of the project's."""
    arguments: dict[str, str]
    settings: dict[str, str]
    state: Path | None
    ports: dict[str, int | None]
    """For kafka, redis and rest. None is the usual one if that is free."""


def run_cluster(layout: Layout) -> None:
    """Returns after a signal, once everything has been taken down."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        group = _start(layout, stack)
        try:
            while True:
                time.sleep(0.2)
                group.tend()
        except KeyboardInterrupt:
            note("Stopping. Press Ctrl-C again to stop at once.")


def _start(layout: Layout, stack: ExitStack) -> ProcessGroup:
    _check_settings(layout)
    given = {**os.environ, **layout.settings}
    wanted = Settings.load(layout.settings).rest_port if given.get("REST_PORT") else None
    ports = _choose_ports(layout.ports | {"rest": layout.ports["rest"] or wanted})
    addresses = {
        "KAFKA_HOSTS": f"127.0.0.1:{ports['kafka']}",
        "REDIS_URL": f"redis://127.0.0.1:{ports['redis']}",
        **{name: given[name] for name in _SHARED_WITH_CLIENTS if given.get(name)},
    }
    # The environment may describe some other cluster's servers.
    fixed = addresses | {
        **dict.fromkeys(("REDIS_SENTINELS", "KAFKA_REPLICATION_FACTOR"), ""),
        "KAFKA_SECURITY_PROTOCOL": "PLAINTEXT",
        "REST_PORT": str(ports["rest"]),
    }
    settings = Settings.load(layout.settings | fixed)
    is_first = stack.enter_context(discovery.announce(addresses))
    directory = state_folder(layout.state) if layout.state else _scratch(is_first, stack)
    servers = [
        RedisServer(directory / "redis", port=ports["redis"]),
        KafkaServer(directory / "kafka", port=ports["kafka"], properties=SYNCED),
    ]
    group = ProcessGroup(with_back_off)
    for server in servers:
        stack.callback(server.stop if layout.state else server.kill)
        group.start(server.name, server.start)
    stack.callback(group.stop)
    for index, command in enumerate(_commands(layout, fixed)):
        # Log lines of level INFO would bury, and be mistaken for, the one that says `ready`.
        environment = {"LOG_LEVEL": "WARNING", **given, **fixed}
        if settings.health_port:
            environment["HEALTH_PORT"] = str(settings.health_port + index)
        group.start_service(command, environment)
    with_store(settings, lambda store: _wait_until_listed(store, group.members[len(servers) :]))
    if not is_first or any(name in os.environ for name in discovery.ADDRESSES):
        exports = " ".join(f"{name}={value}" for name, value in addresses.items())
        note(f"For other commands to use this cluster, run: export {exports}")
    print(
        f"Longline is ready. Kafka: {addresses['KAFKA_HOSTS']}  Redis: {addresses['REDIS_URL']}  "
        f"Dashboard: http://127.0.0.1:{ports['rest']}/ui",
        flush=True,
    )
    return group


def _check_settings(layout: Layout) -> None:
    for name in layout.settings.keys() & discovery.ADDRESSES:
        raise LonglineError(
            f"`up` runs its own servers, so it takes --kafka-port and --redis-port, not {name}."
        )
    if not layout.workers:  # A worker checks the other names, which may be Scrapy's.
        refuse_unknown_settings(layout.settings, Settings.names(), "a cluster without workers")


def _choose_ports(wanted: dict[str, int | None]) -> dict[str, int]:
    ports: dict[str, int] = {}
    for name, given in wanted.items():
        port = given or _USUAL_PORTS[name]
        others = [value for other, value in (wanted | ports).items() if other != name]
        if obstacle := "it is given twice" if port in others else _obstacle(port):
            if given:
                raise LonglineError(f"Cannot use port {port}: {obstacle}. Change --{name}-port.")
            port, usual = free_port(), port
            note(f"Port {usual} is taken, so {name} gets port {port}.")
        ports[name] = port
    return ports


def _obstacle(port: int) -> str | None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except PermissionError:
            return "it needs more privileges"
        except OSError:
            return "another program listens there"
    return None


def _scratch(is_first: bool, stack: ExitStack) -> Path:
    # Under a fixed name, what a killed `up` leaves behind goes at the next start.
    scratch = discovery.folder() / "up" if is_first else Path(tempfile.mkdtemp(prefix="longline-"))
    if is_first:
        shutil.rmtree(scratch, ignore_errors=True)

    def remove_unless_failed(kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or not issubclass(kind, LonglineError):  # An error may point to a log.
            shutil.rmtree(scratch, ignore_errors=True)

    stack.push(remove_unless_failed)
    return scratch


def _commands(layout: Layout, fixed: dict[str, str]) -> list[list[str]]:
    withheld = ("HEALTH_PORT", "REST_TOKEN", "REST_APP_TOKENS", "WEBHOOK_SECRET")
    flags = {k: v for k, v in layout.settings.items() if k not in withheld}
    worker = worker_arguments(layout.spiders, layout.arguments, flags | fixed)
    return [["kafka-monitor"], ["redis-monitor"], ["rest"], *[worker] * layout.workers]


async def _wait_until_listed(store: Store, services: list[Member]) -> None:
    started = time.time()
    while True:
        # Redis may still list a process that an earlier `up` had, with the same id.
        listed = {p.pid for p in await read_processes(store) if p.started_at > started - 5}
        for service in services:
            if service.process.poll() is not None:
                raise LonglineError(f"{service.name} did not start: see its message above.")
        if not (late := [service for service in services if service.process.pid not in listed]):
            return
        if time.time() > started + _START_SECONDS:
            raise LonglineError(f"{late[0].name} did not start in {_START_SECONDS} s.")
        await asyncio.sleep(0.1)
