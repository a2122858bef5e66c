"""What every service does alike: start, wait for its servers, report, and shut down."""

import asyncio
import collections
import contextlib
import gc
import os
import secrets
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import orjson
import structlog
import uvloop

from longline_shared.frontier import processes
from longline_shared.frontier.redis import connection
from longline_shared.frontier.store import Store
from longline_shared.migration.settings import report_leftovers
from longline_shared.protocol.messages import Failure
from longline_shared.service.logs import configure_logging
from longline_shared.service.tasks import keeping_cancellation, run_together
from longline_shared.settings import Settings

if TYPE_CHECKING:
    from longline_shared.service.health import HealthServer

log = structlog.get_logger(__name__)
T = TypeVar("T")


class ServiceProcess:
    """One process of the cluster. `store` is there once `connect` has returned."""

    store: Store

    def __init__(self, role: str, settings: Settings) -> None:
        self.id = secrets.token_hex(6)
        self.role = role
        self.settings = settings
        self.host = socket.gethostname()
        self.details: Callable[[], Mapping[str, Any]] = dict
        """What the role adds to the process's description."""
        self.totals: collections.Counter[processes.CounterName] = collections.Counter()
        self.waiting: dict[str, str] = {"start-up": "starting"}
        """What the process cannot work without, and why. It is ready when this is empty."""
        self.health: HealthServer | None = None
        self._started = time.time()
        self._reported: collections.Counter[processes.CounterName] = collections.Counter()
        self._failures: collections.deque[bytes] = collections.deque(maxlen=20)
        self._reporting: asyncio.Task[None] | None = None
        self._logged: dict[str, float] = {}

    async def start(self, *, connect: bool = True) -> None:
        """Serve health checks and, unless the service will `connect` later, wait for Redis."""
        if self.settings.health_port is not None:
            from longline_shared.service.health import HealthServer

            self.health = HealthServer(self.totals, self.waiting)
            await self.health.start(self.settings.health_host, self.settings.health_port)
        if connect:
            await self.connect()

    async def connect(self) -> None:
        self.store = await self.persist(lambda: Store.open(self.settings))

    def ready(self) -> None:
        """Join the cluster's list of processes."""
        self.waiting.pop("start-up", None)
        # What start-up made is here to stay, and nearly all that follows is freed by its
        # reference count, so frequent collections would only cost time.
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)
        self._reporting = asyncio.create_task(self._report_for_ever())
        log.info("service_ready", service=self.role, id=self.id)

    async def close(self) -> None:
        if self._reporting:
            self._reporting.cancel()
            with contextlib.suppress(TimeoutError, *connection.OUTAGES):
                async with asyncio.timeout(2):
                    await self._report(leaving=True)
        if self.health:
            await self.health.close()
        if hasattr(self, "store"):
            await self.store.close()

    def count(self, *name: str, amount: int = 1) -> None:
        """Add to a counter. `health.COUNTERS` lists the names and their labels."""
        self.totals[name] += amount

    def note_failure(self, failure: Failure) -> None:
        self.count("failures", failure.reason)
        self._failures.append(orjson.dumps({**vars(failure), "attrs": None}))

    def wait_for(self, server: str, error: object | None) -> None:
        """Say that a server is not answering, or with None that it is again."""
        if error is None:
            self._logged.pop(server, None)
            if self.waiting.pop(server, None) is not None:
                log.info("server_reached", server=server)
            return
        self.waiting[server] = str(error) or type(error).__name__
        if time.monotonic() > self._logged.get(server, 0):
            self._logged[server] = time.monotonic() + 30
            kafka = ",".join(self.settings.kafka_hosts)
            address = connection.describe(self.settings) if server == "Redis" else kafka
            log.warning("waiting_for_server", server=server, at=address, why=self.waiting[server])

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat a call until Redis has answered it."""
        pause = first_pause = 0.05
        while True:
            try:
                with keeping_cancellation():
                    result = await call()
            except connection.OUTAGES as error:
                self.wait_for("Redis", error)
                await asyncio.sleep(pause := min(pause * 2, 1))
            else:
                if pause > first_pause:  # Another call may have had no need of Redis.
                    self.wait_for("Redis", None)
                return result

    async def _report_for_ever(self) -> None:
        while True:
            await self.persist(self._report)
            self.wait_for("Redis", None)
            await asyncio.sleep(processes.REPORT_INTERVAL)

    async def _report(self, *, leaving: bool = False) -> None:
        totals, failures = self.totals.copy(), list(self._failures)
        self._failures.clear()
        own = {"role": self.role, "host": self.host, "pid": os.getpid(), "started": self._started}
        description = None if leaving else {**own, "waiting": self.waiting, **self.details()}
        await processes.report(self.store, self.id, description, totals - self._reported, failures)
        self._reported = totals


def serve(
    role: str,
    settings: Settings,
    work: Callable[[ServiceProcess], Awaitable[None]],
    *,
    connect: bool = True,
) -> None:
    """Run a service until SIGTERM or SIGINT. `work` calls `node.ready()`, and may be cancelled
    at any point: whatever it leaves half done is picked up by the next process."""

    async def run(process: ServiceProcess) -> None:
        await process.start(connect=connect)
        await work(process)

    async def main() -> None:
        process, stop = ServiceProcess(role, settings), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        try:
            await run_together(run(process), stop.wait())
        finally:
            await process.close()
        log.info("service_stopped", service=role)

    configure_logging(settings)
    report_leftovers(os.environ, settings, role)
    uvloop.run(main())
