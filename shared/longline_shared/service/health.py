"""A service's `/livez`, `/readyz` and Prometheus `/metrics`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping

from aiohttp import web
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from longline_shared.errors import LonglineError
from longline_shared.frontier.redis.connection import OUTAGES

# Every label has a bounded set of values: none is a domain, a URL or one of a user's ids.
COUNTERS = {
    "pages": ("Requests whose response reached the spider", ["spider"]),
    "items": ("Pages and items that the sink confirmed", ["spider"]),
    "responses": ("HTTP responses; no answer counts as 504", ["spider", "status"]),
    "failures": ("Failure records", ["reason"]),
    "commands": ("Commands applied", ["handler"]),
    "commands_rejected": ("Commands rejected", []),
    "jobs": ("Jobs answered", ["handler"]),
    "jobs_failed": ("Jobs whose handler raised", []),
    "leases_reclaimed": ("Leases taken back from silent workers", []),
    "webhooks": ("Tries to deliver to a webhook: delivered, failed or abandoned", ["outcome"]),
    "records_refused": ("Records that the broker refused for good", []),
}
GAUGES = {
    "backlog": ("Requests queued", ["spider"]),
    "requests_ready": ("Requests that could start now, one for each crawl and domain", ["spider"]),
    "in_flight": ("Requests that this worker holds", ["spider"]),
    "kafka_lag": ("Records not yet applied", ["topic"]),
}

_GAUGE_TIMEOUT = 5
"""Half of Prometheus's usual patience, so that the counters get through when Redis hangs."""

Gauges = dict[tuple[str, ...], float]
"""Values by a name in GAUGES followed by its labels."""


class HealthServer:
    """Serves a process's `totals`, and says that it is ready while `waiting` is empty."""

    def __init__(self, totals: Mapping[tuple[str, ...], float], waiting: Mapping[str, str]) -> None:
        self._totals, self._waiting = totals, waiting
        self._registry = CollectorRegistry()
        self._gauges: Gauges = {}
        self.read_gauges: Callable[[], Awaitable[Gauges]] | None = None
        self.fault = ""
        """Why the process must be replaced, if it must."""
        self.latency = Histogram(
            "longline_download_seconds", "Time to a response's headers", registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        app = web.Application()
        app.router.add_get("/livez", self._live)
        app.router.add_get("/readyz", self._ready)
        app.router.add_get("/metrics", self._metrics)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def start(self, host: str, port: int) -> None:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            raise LonglineError(f"Cannot listen on HEALTH_PORT {port}: {error}") from None

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _live(self, _: web.Request) -> web.Response:
        return web.Response(status=503 if self.fault else 200, text=f"{self.fault or 'alive'}\n")

    async def _ready(self, _: web.Request) -> web.Response:
        if waiting := self._waiting:
            text = "".join(f"waiting for {name}: {why}\n" for name, why in waiting.items())
            return web.Response(status=503, text=text)
        return web.Response(text="ready\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(_GAUGE_TIMEOUT):
                self._gauges = await self.read_gauges() if self.read_gauges else {}
        except (TimeoutError, *OUTAGES):
            self._gauges = {}
        return web.Response(body=generate_latest(self._registry), content_type="text/plain")

    def collect(self) -> Iterator[Metric]:
        for table, kind, values in (
            (COUNTERS, CounterMetricFamily, self._totals),
            (GAUGES, GaugeMetricFamily, self._gauges),
        ):
            for name, (description, labels) in table.items():
                family = kind(f"longline_{name}", description, labels=labels)
                for key, value in values.items():
                    if key[0] == name:
                        family.add_metric(key[1:], value)
                if family.samples:
                    yield family
