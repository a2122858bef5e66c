"""A Redis that hides parts of INFO or refuses commands is used safely, or refused in one line."""

import asyncio
import re
from contextlib import ExitStack

import pytest

from longline.local.servers.redis import RedisServer
from longline_shared.frontier import start_urls
from longline_shared.frontier.redis.connection import OUTAGES
from tests.integration.test_redis_connections import opened, refusal, write, written
from tests.support.commands import longline
from tests.support.lossy_proxy import LossyProxy
from tests.support.redis_cluster import QUICK_SYNC, ask, has_live_replica
from tests.support.waiting import wait_for


@pytest.fixture
def managed(tmp_path):
    """Starts a Redis with `options`, and gives it and a URL at which INFO lacks some fields."""
    with ExitStack() as stack:

        def start(hidden="", options="", rewrite_request=bytes):
            server = RedisServer(tmp_path / "master", options=[*QUICK_SYNC, *options.split()])
            proxy = stack.enter_context(LossyProxy(stack.enter_context(server).port))
            fields = re.compile(rb"(?<=\n)(%b)(?=:)" % "|".join(hidden.split()).encode())
            proxy.rewrite_reply = lambda data: fields.sub(lambda name: name[0].upper(), data)
            proxy.rewrite_request = rewrite_request
            return server, f"redis://127.0.0.1:{proxy.port}"

        yield start


@pytest.mark.parametrize(
    "quirks",
    [
        {"hidden": "master_replid"},
        {"hidden": "role master_replid cluster_enabled"},
        {"rewrite_request": lambda data: data.replace(b"$11\r\nreplication", b"$4\r\nnone")},
        {"rewrite_request": lambda data: data.replace(b"INFO\r\n$11", b"NONE\r\n$11")},
    ],
    ids=["no id", "no role", "an empty section", "a refused section"],
)
def test_without_a_replication_id_every_reconnection_is_an_outage(managed, quirks):
    server, url = managed(**quirks)

    async def check():
        async with opened(REDIS_URL=url) as store:
            await write(store)
            await write(store, "2")
            assert store.outages == 0
            await asyncio.to_thread(ask, server, "CLIENT", "KILL", "TYPE", "normal")
            await asyncio.sleep(0.2)  # The store must find it closed before it writes.
            with pytest.raises(OUTAGES):
                await write(store, "3")
            await write(store, "4")
            assert (written(server, store), store.outages) == ("4", 1)

    asyncio.run(check())


@pytest.mark.parametrize(
    ("hidden", "options", "expected"),
    [
        ("redis_version used_memory", "", "lacks redis_version and used_memory"),
        ("maxmemory", "", "lacks maxmemory, .* Set REDIS_HIGH_WATER"),
        ("total_system_memory", "", "lacks total_system_memory, .* Set REDIS_HIGH_WATER"),
        ("maxmemory_policy", "--maxmemory 1gb", "lacks maxmemory_policy, .* noeviction"),
        ("maxmemory", "--maxmemory-policy volatile-lru", "would drop Longline's keys"),
        ("", "--rename-command EVAL HIDDEN", "needs Lua scripts"),
        ("", "--rename-command INFO HIDDEN", "refused a command: .*INFO"),
    ],
)
def test_one_line_says_what_is_missing(managed, hidden, options, expected):
    server, url = managed(hidden, options)

    assert re.search(expected, refusal(REDIS_URL=url))
    assert ask(server, "DBSIZE") == 0


def test_doctor_does_not_take_a_hidden_appendonly_for_one_that_is_off(managed):
    _, url = managed("aof_enabled")

    report = longline("doctor", settings={"REDIS_URL": url, "KAFKA_HOSTS": ""}).stdout

    assert "does not say whether appendonly is on" in report
    assert "would lose" not in report


@pytest.mark.parametrize(
    ("hidden", "options", "settings"),
    [
        ("", "--maxmemory 20mb", {}),
        ("maxmemory maxmemory_policy total_system_memory", "", {"REDIS_HIGH_WATER": 14_000_000}),
    ],
)
def test_the_high_water_mark_holds_where_scripts_may_not_call_info(
    managed, hidden, options, settings
):
    server, url = managed(
        hidden,
        f"--rename-command INFO OFNI {options}",
        lambda data: data.replace(b"\nINFO\r", b"\nOFNI\r"),
    )

    async def check():
        async with opened(REDIS_URL=url, **settings) as store:
            assert await start_urls.has_room(store)
            ask(server, "SETRANGE", "filler", 14_000_000, "x")
            assert not await start_urls.has_room(store)

    asyncio.run(check())


def test_a_master_that_refuses_wait_is_still_written_to(managed, tmp_path):
    requests = []

    def noted(data):
        requests.append(data)
        return data

    server, url = managed(options="--rename-command WAIT HIDDEN", rewrite_request=noted)

    async def check():
        async with opened(REDIS_URL=url) as store:
            await write(store)
            assert b"".join(requests).count(b"\nWAIT") == 1
            await write(store, "2")
            assert (written(server, store), store.outages) == ("2", 0)
            assert b"".join(requests).count(b"\nWAIT") == 1

    options = ["--replicaof", "127.0.0.1", str(server.port)]
    with RedisServer(tmp_path / "replica", options=options, durable=False):
        wait_for(lambda: has_live_replica(server))
        asyncio.run(check())
