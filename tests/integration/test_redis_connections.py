"""The store on real servers: broken connections, replicas, Sentinel, TLS and passwords."""

import asyncio
import os
import signal
import time
from contextlib import asynccontextmanager

import psutil
import pytest

from benchmarks.certificates import Authority
from longline.local.processes.child import free_port
from longline.local.servers.redis import RedisServer
from longline_shared.errors import LonglineError
from longline_shared.frontier.redis import wakeups
from longline_shared.frontier.redis.connection import OUTAGES
from longline_shared.frontier.store import HOME, Store
from longline_shared.settings import Settings
from tests.support.redis_cluster import QUICK_SYNC, ask, has_live_replica
from tests.support.sentinel import Sentinel
from tests.support.waiting import wait_for


@asynccontextmanager
async def opened(**settings):
    store = await Store.open(Settings.parse(settings))
    try:
        yield store
    finally:
        await store.close()


def rule(value):
    return "monitor/copy_rule", {"field": "ban example.test", "value": value}


def write(store, value="1"):
    return store.run_all(HOME, [rule(value)], binary=False)


def written(server, store):
    return ask(server, "HGET", store.home + "rules", "ban example.test")


def refusal(**settings):
    async def connect():
        files = psutil.Process().num_fds()
        try:
            async with opened(**settings):
                pass
        finally:
            # Closing a TLS connection takes a round trip, for which the loop must still run.
            await asyncio.to_thread(wait_for, lambda: psutil.Process().num_fds() <= files)

    with pytest.raises(LonglineError) as raised:
        asyncio.run(connect())
    assert "\n" not in str(raised.value)
    assert "secret" not in str(raised.value)
    return str(raised.value)


@pytest.fixture
def master(tmp_path):
    with RedisServer(tmp_path / "master", options=QUICK_SYNC) as server:
        yield server


@pytest.fixture
def replica(tmp_path, master):
    options = ["--replicaof", "127.0.0.1", str(master.port)]
    with RedisServer(tmp_path / "replica", options=options, durable=False) as server:
        wait_for(lambda: has_live_replica(master))
        ask(master, "SET", "probe", 1)
        wait_for(lambda: ask(server, "GET", "probe"))
        yield server


def test_a_restart_between_two_calls_is_an_outage_even_if_another_caller_heard_first(master):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            await write(store)
            await store.run(HOME, "status/read_records", names=[])
            await asyncio.to_thread(master.start)
            with pytest.raises(OUTAGES, match="restarted"):
                await store.run(HOME, "status/read_records", names=[])
            with pytest.raises(OUTAGES, match="restarted"):
                await write(store, "2")
            assert (written(master, store), store.outages) == ("1", 2)
            await write(store, "3")
            assert written(master, store) == "3"

    asyncio.run(check())


def test_an_idle_connection_that_the_same_server_closed_is_no_outage(master):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            await write(store)
            await asyncio.to_thread(ask, master, "CLIENT", "KILL", "TYPE", "normal")
            await write(store, "2")
            assert written(master, store) == "2"

    asyncio.run(check())


def test_scripts_run_in_order_whichever_of_them_redis_already_knows(master):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            ask(master, "SET", store.home + "seven", "\x07")
            ask(master, "CONFIG", "RESETSTAT")
            read = ("status/read_records", {"names": ["seven"]})
            await store.run_all(HOME, [read], binary=False)
            ask(master, "SCRIPT", "FLUSH")
            assert (await store.run_all(HOME, [read], binary=False))[0]["records"] == [7]
            await store.run_all(HOME, [rule("1"), read, rule("2")], binary=False)
            assert written(master, store) == "2"
            assert "cmdstat_eval:calls=3," in ask(master, "INFO", "commandstats")

    asyncio.run(check())


def test_callers_queued_for_a_hung_server_share_one_timeout_and_get_no_stale_reply(master):
    async def check():
        async with opened(REDIS_URL=master.url, REDIS_SOCKET_TIMEOUT=1) as store:
            await write(store)
            os.kill(master.pid, signal.SIGSTOP)
            started = time.monotonic()
            results = await asyncio.gather(
                *(write(store) for _ in range(9)), return_exceptions=True
            )
            os.kill(master.pid, signal.SIGCONT)
            assert time.monotonic() - started < 5
            assert all(isinstance(result, OUTAGES) for result in results)
            (reply,) = await store.run_all(
                HOME, [("status/read_records", {"names": []})], binary=False
            )
            assert (reply["overflow_read"], reply["records"]) == (0, [])

    asyncio.run(check())


def test_a_master_that_wants_more_replicas_is_an_outage_for_scripts_and_commands(master):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            ask(master, "CONFIG", "SET", "min-replicas-to-write", 1)
            with pytest.raises(OUTAGES, match="replicas"):
                await write(store)
            with pytest.raises(OUTAGES, match="replicas"):
                await store.redis.sadd("set", "member")

    asyncio.run(check())


def test_a_write_waits_for_the_replica_but_only_once_for_one_that_hangs(master, replica):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            await write(store)
            os.kill(replica.pid, signal.SIGSTOP)
            try:
                writing = asyncio.create_task(write(store, "2"))
                assert not (await asyncio.wait([writing], timeout=0.3))[0]
                await writing
                ask(master, "CONFIG", "RESETSTAT")
                for _ in range(20):
                    await write(store, "3")
                assert "cmdstat_wait" not in ask(master, "INFO", "commandstats")
            finally:
                os.kill(replica.pid, signal.SIGCONT)
            async with asyncio.timeout(20):
                while "cmdstat_wait" not in ask(master, "INFO", "commandstats"):
                    await write(store, "4")
                    await asyncio.sleep(0.05)
            assert written(replica, store) == "4"

    asyncio.run(check())


def test_one_cancel_ends_a_listener_at_any_step_of_its_start(master):
    async def check():
        async with opened(REDIS_URL=master.url) as store:
            for steps in range(80):
                listening = asyncio.create_task(wakeups.listen(store, {"a": print}, lambda: None))
                for _ in range(steps):
                    await asyncio.sleep(0)
                    time.sleep(0.001)
                listening.cancel()
                await asyncio.wait([listening], timeout=10)
                assert listening.cancelled(), steps

    asyncio.run(check())


def test_writes_and_wake_ups_follow_a_sentinel_failover(master, replica, tmp_path):
    async def check(sentinel):
        addresses = f"127.0.0.1:{sentinel.port}"
        async with opened(REDIS_SENTINELS=addresses, REDIS_SENTINEL_PASSWORD="watch") as store:
            heard = asyncio.Queue()
            listening = asyncio.create_task(
                wakeups.listen(store, {"news": heard.put_nowait}, lambda: heard.put_nowait(None))
            )
            assert await heard.get() is None
            await write(store)
            master.kill()
            with pytest.raises(OUTAGES):
                await write(store, "2")
            assert await asyncio.wait_for(heard.get(), 60) is None
            assert written(replica, store) == "1"
            await write(store, "3")
            assert written(replica, store) == "3"
            await store.redis.publish("news", "hello")
            assert await asyncio.wait_for(heard.get(), 10) == b"hello"
            listening.cancel()
            await asyncio.wait([listening])

    with Sentinel(tmp_path / "sentinel", master, password="watch") as sentinel:
        wrong = {"REDIS_SENTINEL_PASSWORD": "secret"}
        message = refusal(REDIS_SENTINELS=f"127.0.0.1:{sentinel.port}", **wrong)
        assert "REDIS_SENTINEL_PASSWORD" in message
        asyncio.run(check(sentinel))


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """A Redis with TLS and a password: its address, and the folder with two authorities."""
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    Authority(folder / "other.pem")
    Authority(folder / "ca.pem").issue(["127.0.0.1"], folder / "server.pem")
    options = ["--tls-port", str(port), "--tls-auth-clients", "no", "--requirepass", "right/secret"]
    options += ["--tls-cert-file", f"{folder}/server.pem", "--tls-key-file", f"{folder}/server.pem"]
    with RedisServer(folder, options=options):
        yield f"127.0.0.1:{port}", folder


def test_a_crawl_runs_over_tls_with_a_password(secure, cluster, make_site):
    address, folder = secure
    site = make_site({"/": "hello"})
    url = f"rediss://{address}?ssl_ca_certs={folder}/ca.pem"

    cluster.start(REDIS_URL=url, REDIS_PASSWORD="right/secret").crawl(site.url())

    assert cluster.finished()["pages"] == 1
    assert not any("secret" in service.log for service in cluster.services)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rediss://:wrong-secret@{address}?ssl_ca_certs={folder}/ca.pem", "refused the login"),
        ("rediss://{address}?ssl_ca_certs={folder}/ca.pem", "refused the login"),
        ("rediss://:secret@{address}?ssl_ca_certs={folder}/other.pem", "not trusted"),
        ("rediss://:secret@{address}", "not trusted"),
        ("rediss://:secret@{address}?ssl_ca_certs={folder}/absent.pem", "absent.pem"),
        ("rediss://:secret@{address}?ssl_ca_cert=x", "wrong option"),
        ("rediss://:secret/x@{address}", "REDIS_URL is not valid"),
        ("{address}", "REDIS_URL is not valid"),
    ],
)
def test_a_mistake_in_the_url_gets_one_line(secure, url, expected):
    assert expected in refusal(REDIS_URL=url.format(address=secure[0], folder=secure[1]))


def test_several_nodes_that_are_no_cluster_are_refused(master):
    assert "not a Redis Cluster" in refusal(REDIS_URL=f"{master.url},127.0.0.1:{master.port}")
