"""`longline up`, and the commands that a user runs beside it."""

import json
import socket
import sys
import urllib.request
from contextlib import ExitStack, suppress

import pytest

from longline import Client
from longline.local.processes.child import free_port
from tests.support.commands import Up, free_port_flags, longline, survivors
from tests.support.waiting import wait_for

pytestmark = pytest.mark.timeout(240)

WHERE = (
    "from longline_shared.settings import Settings as S;"
    "s = S.load(); print(*s.kafka_hosts, s.redis_url)"
)


@pytest.fixture
def usual_ports_taken():
    with ExitStack() as stack:
        for port in (6379, 9092, 5343):
            with suppress(OSError):  # Then another program has taken it for us.
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
        yield


def addresses_found(environment):
    return longline("-c", WHERE, program=[sys.executable], settings=environment).stdout.split()


def test_up_works_beside_other_servers_heals_and_leaves_nothing_when_killed(
    tmp_path, make_site, usual_ports_taken
):
    site = make_site({"/": "home"})
    with Up(tmp_path, "-sKAFKA_TOPIC_PREFIX=mine") as up:
        assert "Port 6379 is taken" in up.output
        assert addresses_found(up.environment) == list(up.addresses.values())
        assert addresses_found(up.environment | {"REDIS_HOST": "elsewhere"}) == ["localhost:9092"]
        with urllib.request.urlopen(up.dashboard, timeout=30) as dashboard:
            assert b"Longline" in dashboard.read()
        (overview,) = longline("status", "--json", settings=up.environment).records
        pids = {node["role"]: node["pid"] for node in overview["nodes"]}
        assert pids.keys() == {"kafka-monitor", "redis-monitor", "rest", "crawler"}
        (worker,) = (child for child in up.descendants() if child.pid == pids["crawler"])
        worker.kill()
        (redis,) = (child for child in up.descendants() if child.name().endswith("-server"))
        redis.kill()

        command = json.dumps({"url": site.url(), "appid": "tests", "crawlid": "c"})
        (finished,) = longline("feed", command, "--wait", settings=up.environment).records

        assert finished["pages"] == 1
        assert "crawler ended with status -9. Restarting" in up.output
        assert "Redis ended with status -9. Restarting" in up.output
        children = up.descendants()
        assert "java" in {child.name() for child in children}
        up.kill()
        wait_for(lambda: not survivors(children), 10, "every child to end")
        assert addresses_found(up.environment) == ["localhost:9092"]


def test_with_a_state_a_crawl_outlives_up(tmp_path, make_site):
    site, state = make_site({"/": "home"}), ("--state", tmp_path / "state")
    with Up(tmp_path, *state, *free_port_flags(), "--workers", 0) as up:
        with Client(settings=up.addresses) as client:
            assert client.crawl(site.url(), crawlid="c").info().spiders_without_workers == ["link"]
        children = up.descendants()
        assert up.stop(60) == 0
        assert not survivors(children)

    with Up(tmp_path, *state, *free_port_flags()) as up:
        (page,) = longline("dump", "-b", "-n", 1, settings=up.addresses).records
        assert (page["crawlid"], page["body"]) == ("c", "home")


def test_a_port_that_was_asked_for_and_is_taken_is_an_error(tmp_path):
    with socket.create_server(("127.0.0.1", port := free_port())):
        flags = [*free_port_flags(), f"--redis-port={port}"]
        error = longline("up", *flags, settings={"XDG_STATE_HOME": tmp_path}).error
    assert error == f"Cannot use port {port}: another program listens there. Change --redis-port."
