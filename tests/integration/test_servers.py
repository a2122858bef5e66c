"""The launcher, on real processes and real servers."""

import os
import signal
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer
from redis import Redis

from longline.local.processes.child import Child, free_port
from longline.local.servers.kafka import KafkaServer
from longline.local.servers.kafka_jars import kafka_jars
from longline.local.servers.programs import find_java, find_maven, find_redis
from longline.local.servers.redis import RedisServer
from longline_shared.errors import LonglineError
from tests.support.servers import redis_server

ROOT = Path(__file__).parents[2]
IGNORES_TERM = ["sh", "-c", "trap '' TERM; sleep 60 & echo $!; wait"]


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def first_line(log):
    wait_for(lambda: log.exists() and "\n" in log.read_text())
    return log.read_text().splitlines()[0]


def install_program(directory, name, script):
    (directory / name).write_text(f"#!/bin/sh\n{script}\n")
    (directory / name).chmod(0o755)


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_child_is_the_program_itself_in_a_session_of_its_own(tmp_path):
    code = "import os; print(os.getpid(), os.getsid(0), os.environ['WORD']); exit(3)"
    with Child([sys.executable, "-c", code], env={"WORD": "net"}, log=tmp_path / "log") as child:
        assert child.wait(20) == 3
    assert first_line(tmp_path / "log") == f"{child.pid} {child.pid} net"


def test_a_child_without_a_log_shares_our_streams_and_inherits_passed_descriptors(capfd):
    reader, writer = os.pipe()
    os.write(writer, b"hook")
    os.close(writer)
    code = f"import os; print(os.read({reader}, 9).decode())"
    with Child([sys.executable, "-c", code], pass_fds=[reader]) as child:
        child.wait(20)
    os.close(reader)
    assert capfd.readouterr().out == "hook\n"


def test_stop_kills_a_child_that_ignores_it_and_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    with Child(IGNORES_TERM, log=tmp_path / "log") as child:
        grandchild = psutil.Process(int(first_line(tmp_path / "log")))
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.01)
        assert child.stop(0.1) == -signal.SIGKILL
    wait_for(lambda: has_ended(grandchild))
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("frozen", [False, True])
def test_no_child_outlives_a_killed_parent(tmp_path, frozen):
    code = f"""
import pathlib, sys
from longline.local.processes.child import Child
from longline.local.servers.redis import RedisServer
directory = pathlib.Path(sys.argv[1])
server = RedisServer(directory).start()
Child({IGNORES_TERM}, log=directory / "log").wait()
"""
    with Child([sys.executable, "-c", code, tmp_path], cwd=ROOT) as parent:
        first_line(tmp_path / "log")
        descendants = psutil.Process(parent.pid).children(recursive=True)
        programs = [each for each in descendants if "longline-watcher" not in each.cmdline()]
        assert len(programs) == 3
        if frozen:
            for program in programs:
                program.suspend()
        parent.kill()
    wait_for(lambda: all(map(has_ended, descendants)))


def test_free_ports_differ():
    assert len({free_port() for _ in range(300)}) == 300


@pytest.mark.parametrize("find", [find_redis, find_java, find_maven])
def test_a_missing_program_comes_with_the_command_that_installs_it(find, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setattr("longline.local.servers.programs._HOMEBREW_PREFIXES", ())
    with pytest.raises(LonglineError, match=r"not on PATH.*(apt-get|brew) install \S+$"):
        find()


def test_an_old_redis_is_refused_and_valkey_is_accepted(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    install_program(tmp_path, "redis-server", "echo Redis server v=6.0.16")
    with pytest.raises(LonglineError, match="redis-server is version 6"):
        find_redis()
    install_program(tmp_path, "valkey-server", "echo Valkey server v=8.1.0")
    assert find_redis().name == "valkey-server"


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize(("durable", "expected"), [(True, b"1"), (False, None)])
def test_only_a_durable_redis_keeps_its_keys_through_a_crash(tmp_path, private, durable, expected):
    with RedisServer(tmp_path, durable=durable, private=private) as server:
        url = server.url
        with Redis.from_url(url) as client:
            assert client.info()["process_id"] == server.pid
            client.set("key", 1)
        os.kill(server.pid, signal.SIGKILL)
        server.start()
        with Redis.from_url(url) as client:
            assert client.get("key") == expected


def test_a_private_redis_has_only_a_socket_that_others_cannot_open(tmp_path, monkeypatch):
    deep = tmp_path / ("deep" * 40)
    monkeypatch.setattr("tempfile.tempdir", str(deep))
    with RedisServer(deep, private=True) as server, Redis.from_url(server.url) as client:
        path = Path(client.config_get("unixsocket")["unixsocket"])
        assert stat.S_IMODE(path.stat().st_mode) == 0o700
        assert psutil.Process(server.pid).net_connections("inet") == []
    assert not path.parent.exists()


def test_the_tests_redis_never_evicts(tmp_path):
    with redis_server(tmp_path) as server, Redis.from_url(server.url) as client:
        assert client.info()["maxmemory_policy"] == "noeviction"


def test_two_servers_cannot_share_a_directory(tmp_path):
    with RedisServer(tmp_path, private=True), pytest.raises(LonglineError, match="Another Redis"):
        RedisServer(tmp_path, private=True).start()


def test_redis_says_which_option_it_refuses(tmp_path):
    with pytest.raises(LonglineError, match="maxmemory"):
        RedisServer(tmp_path, options=["--maxmemory", "plenty"]).start()


@pytest.mark.parametrize("server", [RedisServer, KafkaServer])
def test_a_server_says_that_its_port_is_in_use(tmp_path, taken_port, server):
    with pytest.raises(LonglineError, match=f"{taken_port}.*Address already in use") as raised:
        server(tmp_path, port=taken_port).start()
    assert "\n" not in str(raised.value)


def test_kafka_listens_on_loopback_and_keeps_its_records_through_a_crash(tmp_path):
    with KafkaServer(tmp_path / "größe, 1") as server:
        connections = psutil.Process(server.pid).net_connections("inet")
        assert {each.laddr.ip for each in connections} == {"127.0.0.1"}
        with closing(KafkaProducer(bootstrap_servers=server.hosts)) as producer:
            producer.send("catch", b"cod").get(30)
        server.kill()
        server.start()
        consumer = KafkaConsumer(
            "catch",
            bootstrap_servers=server.hosts,
            group_id="buyers",
            auto_offset_reset="earliest",
            consumer_timeout_ms=30_000,
        )
        with closing(consumer):
            assert next(consumer).value == b"cod"


def test_kafka_home_must_hold_kafka(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_HOME", str(tmp_path))
    with pytest.raises(LonglineError, match="KAFKA_HOME"):
        kafka_jars()
    (tmp_path / "libs").mkdir()
    (tmp_path / "libs" / "kafka_2.13-4.3.1.jar").touch()
    assert kafka_jars() == tmp_path / "libs"


def test_a_failed_fetch_is_redone_once_for_all_who_ask(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("KAFKA_HOME", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    install_program(tmp_path, "mvn", "mkdir jars; touch jars/half; echo '[ERROR] cut off'; exit 1")
    with pytest.raises(LonglineError, match="cut off"):
        kafka_jars()
    capsys.readouterr()

    install_program(tmp_path, "mvn", "mkdir jars; touch jars/whole")
    with ThreadPoolExecutor() as threads:
        (jars,) = set(threads.map(lambda _: kafka_jars(), range(4)))
    assert [jar.name for jar in jars.iterdir()] == ["whole"]
    assert capsys.readouterr().err.count("Fetching Apache Kafka") == 1
