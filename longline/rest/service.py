"""The REST service: an HTTP server, beside the loops that feed it."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Iterator

import structlog
import uvicorn
from starlette.types import ASGIApp

from longline.rest.access import choose_token
from longline.rest.app import build_app
from longline.rest.command_routes import command_routes
from longline.rest.crawl_routes import crawl_routes
from longline.rest.kafka_link import KafkaLink
from longline.rest.link import Link, RedisLink
from longline.rest.reply_waiter import ReplyWaiter
from longline.rest.throughput import Throughput
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.service.process import ServiceProcess
from longline_shared.service.tasks import run_together
from longline_shared.settings import Settings

log = structlog.get_logger(__name__)


async def run_rest(process: ServiceProcess) -> None:
    settings, has_store = process.settings, asyncio.Event()
    token, actions = choose_token(settings), load_actions(settings)
    link: Link = (
        KafkaLink(process, has_store) if settings.kafka_hosts else RedisLink(process, actions)
    )
    waiter, throughput = ReplyWaiter(process, link, actions), Throughput()
    app = build_app(
        token,
        command_routes(process, link, waiter, actions),
        crawl_routes(process, waiter, throughput),
    )

    async def become_ready() -> None:
        await link.caught_up.wait()
        process.ready()
        await asyncio.Event().wait()

    async def use_redis() -> None:
        await process.connect()
        has_store.set()
        await run_together(waiter.listen(), throughput.sample(process), become_ready())

    with _listen(settings) as listener:
        _announce(listener, token if settings.rest_token == "random" else "")
        await run_together(_serve(app, listener), link.run(), use_redis())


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


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are left to `serve`, as in every service."""
        yield

    async def main_loop(self) -> None:
        """uvicorn's own wakes ten times a second, which is much of what an idle service costs."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


async def _serve(app: ASGIApp, listener: socket.socket) -> None:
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
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
