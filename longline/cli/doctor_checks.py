"""The checks of `longline doctor`."""

import difflib
import os
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, Literal, NamedTuple

from longline.cli.topic_dump import topic_names
from longline.client.client import Client
from longline.transport.kafka import reaching_kafka
from longline.transport.redis import with_store
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.frontier.redis import connection
from longline_shared.frontier.store import Store
from longline_shared.kafka import clients
from longline_shared.kafka.topics import CRAWLED_RECORD_LIMIT, record_limit
from longline_shared.settings import Settings
from longline_shared.status.overview import Overview, read_overview


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "warn", "FAIL"]
    subject: str
    text: str


def diagnose(settings: Settings, timeout: float) -> Iterator[Finding]:
    """A command is sent only if nothing else is wrong, so that none is left waiting."""
    is_well = True
    for check in (_settings, _redis, _kafka):
        try:
            for finding in check(settings):
                is_well &= finding.level != "FAIL"
                yield finding
        except LonglineError as error:
            is_well = False
            yield Finding("FAIL", check.__name__.strip("_").title(), str(error))
    if is_well:
        yield _round_trip(settings, timeout)


def _settings(settings: Settings) -> Iterator[Finding]:
    load_actions(settings)
    yield Finding("ok", "Settings", "valid")
    names = Settings.names()
    for name in sorted(os.environ.keys() - set(names)):
        for meant in difflib.get_close_matches(name, names, n=1, cutoff=0.92):
            yield Finding("warn", "Settings", f"{name} has no effect. Did you mean {meant}?")
    if not settings.queue_window:
        yield Finding("warn", "Settings", "QUEUE_WINDOW is 0, so sites get no rate limit.")


async def _read_redis(store: Store) -> tuple[dict[str, Any], Overview]:
    redis, info = await connection.connect(store.settings)
    await connection.close(redis)
    return info, await read_overview(store)


def _redis(settings: Settings) -> Iterator[Finding]:
    info, overview = with_store(settings, _read_redis)
    yield Finding("ok", "Redis", f"{info['redis_version']} at {connection.describe(settings)}")
    if "aof_enabled" not in info:
        advice = "Check with its provider that a restart keeps its data."
        yield Finding("warn", "Redis", f"It does not say whether appendonly is on. {advice}")
    elif not info["aof_enabled"]:
        advice = "Run: redis-cli config set appendonly yes"
        yield Finding("warn", "Redis", f"A restart would lose queued requests. {advice}")
    if info.get("maxmemory") and info["used_memory"] > 0.8 * info["maxmemory"]:
        yield Finding("warn", "Redis", "It is over 80% full. Raise maxmemory, or stop a crawl.")
    roles = {"kafka-monitor": "Kafka monitor"} if settings.kafka_hosts else {}
    for role, title in (roles | {"redis-monitor": "Redis monitor", "crawler": "Workers"}).items():
        running = [process for process in overview.nodes if process.role == role]
        if running:
            yield Finding("ok", title, f"{len(running)} running")
        else:
            yield Finding("FAIL", title, f"None uses this Redis. Run: longline {role}")
        for process in running:
            for server, why in process.waiting.items():
                place = f"Process {process.pid} on {process.host}"
                yield Finding("FAIL", title, f"{place} is waiting for {server}: {why}")
    for spider in overview.spiders_without_workers:
        advice = f"Run: longline crawler --spider {spider}"
        yield Finding("FAIL", "Workers", f"Requests wait for the spider {spider}. {advice}")


def _kafka(settings: Settings) -> Iterator[Finding]:
    if not settings.kafka_hosts:
        yield Finding("ok", "Kafka", "not used, because KAFKA_HOSTS is empty")
        return
    found = topic_names(settings)
    yield Finding("ok", "Kafka", f"at {','.join(settings.kafka_hosts)}")
    needed = [settings.incoming_topic, *map(settings.topic, ("crawled", "failed", "outbound"))]
    if missing := [name for name in needed if name not in found]:
        advice = "Start the monitors, which create them, or check KAFKA_TOPIC_PREFIX."
        yield Finding("FAIL", "Topics", f"Missing: {', '.join(missing)}. {advice}")
    else:
        yield Finding("ok", "Topics", ", ".join(needed))
        yield from _record_size(settings, found)


def _record_size(settings: Settings, found: list[str]) -> Iterator[Finding]:
    name, parts = settings.topic("crawled"), settings.parts_topic
    with reaching_kafka(settings), closing(clients.open_admin(settings)) as admin:
        limit = record_limit(admin, name)
    if limit < (settings.kafka_producer_max_request_size or CRAWLED_RECORD_LIMIT):
        text = f"Records over {limit:,} bytes go in parts on {parts}, which a plain consumer"
        text += f" must put together. To avoid that, raise max.message.bytes on {name}."
        if parts not in found:
            text += f" If Longline may not create topics, have {parts} created."
        yield Finding("warn", "Topics", text)


def _round_trip(settings: Settings, timeout: float) -> Finding:
    started = time.monotonic()
    try:
        with Client("longline-doctor", settings=settings, timeout=timeout) as client:
            client.info()
    except LonglineError as error:
        advice = "Check that the monitors have these KAFKA_ settings, and read their logs."
        return Finding("FAIL", "Commands", f"{str(error).partition('. ')[0]}. {advice}")
    return Finding("ok", "Commands", f"answered in {time.monotonic() - started:.1f} s")
