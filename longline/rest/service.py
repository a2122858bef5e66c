"""The REST service: an HTTP server, beside the loops that feed it."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Iterator

import structlog
import uvicorn
from starlette.types import ASGIApp

from longline.rest.access import all_tokens, choose_token
from longline.rest.app import build_app
from longline.rest.command_routes import command_routes
from longline.rest.crawl_routes import crawl_routes
from longline.rest.reply_copier import ReplyCopier
from longline.rest.reply_waiter import ReplyWaiter
from longline.rest.result_routes import result_routes
from longline.rest.throughput import Throughput
from longline.results.readers import ReaderPool
from longline.transport.base import Transport
from longline.transport.kafka import KafkaTransport
from longline.transport.redis import RedisTransport
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings

log = structlog.get_logger(__name__)


async def run_rest(process: ServiceProcess) -> None:
    settings, timeout = process.settings, process.settings.kafka_feed_timeout
    token, actions = choose_token(settings), load_actions(settings)
    transport: Transport
    if settings.kafka_hosts:
        transport = kafka = KafkaTransport(settings, timeout, poll=0.5)
        copier = ReplyCopier(process, kafka)
    else:
        transport, copier = RedisTransport(process, actions, timeout), None
    waiter = ReplyWaiter(process, transport, actions, lambda: bool(copier and copier.is_connected))
    throughput = Throughput()
    readers = ReaderPool(settings, timeout)
    app = build_app(
        all_tokens(settings, token),
        command_routes(process, waiter, actions),
        crawl_routes(process, waiter, throughput),
        result_routes(process, readers),
    )

    async def become_ready() -> None:
        if copier:
            await copier.caught_up.wait()
        process.ready()
        await asyncio.Future()

    async def use_redis() -> None:
        await process.connect()
        copying = [copier.copy()] if copier else []
        await run_together(waiter.listen(), throughput.sample(process), become_ready(), *copying)

    with _listen(settings) as listener:
        _announce(listener, token if settings.rest_token == "random" else "")
        watching = [copier.watch()] if copier else []
        try:
            await run_together(serve_http(app, listener), use_redis(), *watching)
        finally:
            await asyncio.gather(transport.close(), readers.close())


def _listen(settings: Settings) -> socket.socket:
    host, port = settings.rest_host, settings.rest_port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise LonglineError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Check REST_HOST and REST_PORT."
        ) from None


def _announce(listener: socket.socket, token: str) -> None:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://[{host}]:{port}/ui" if ":" in host else f"http://{host}:{port}/ui"
    if token:
        # A warning, since there is no other way to learn it. Browsers never send a fragment.
        log.warning("rest_listening", dashboard=f"{address}#token={token}")
    else:
        log.info("rest_listening", dashboard=address)


class _QuietServer(uvicorn.Server):
    """uvicorn, as one task of a service. tests/contract guards what this overrides."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are left to `serve`, as in every service."""
        yield

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, which is much of what an idle service costs."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


async def serve_http(app: ASGIApp, listener: socket.socket) -> None:
    """Runs until cancelled, and then lets the requests under way finish."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.WARNING,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    server = _QuietServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
