"""Fixtures: one Kafka for the whole run, and a Redis, a cluster and sites for each test."""

import gc
import os
import signal
import subprocess
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from longline.local.processes import child
from tests.support import servers
from tests.support.cluster import LONGLINE, Cluster, clean_environment
from tests.support.local import run_crawl
from tests.support.site import Site

_SHARED_KAFKA = "LONGLINE_TEST_SHARED_KAFKA"
_UNIT = Path(__file__).resolve().parent / "unit"


def _start_kafka(stack):
    directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-kafka-")))
    return stack.enter_context(servers.kafka_server(directory)).hosts


def pytest_configure(config):
    """Parallel test processes share one broker, which their parent starts for them."""
    # A shell's background job ignores Ctrl-C, and the commands that tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if worker := getattr(config, "workerinput", None):
        # Or one process could take the port of another's server while that is down.
        child._PORTS = child._PORTS[int(worker["workerid"][2:]) :: worker["workercount"]]
    paths = [config.invocation_params.dir / path.partition("::")[0] for path in config.args]
    needs_servers = not all(path.resolve().is_relative_to(_UNIT) for path in paths)
    if needs_servers and config.getoption("numprocesses", None) and _SHARED_KAFKA not in os.environ:
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[_SHARED_KAFKA] = _start_kafka(stack)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The longest files start first, so that no process is left alone with one at the end.

    Those with a raised time limit lead, then those with the most tests. Unit tests come last.
    """
    limits = defaultdict(list)
    for item in items:
        marker = item.get_closest_marker("timeout")
        limits[item.path].append(marker.args[0] if marker else float(config.getini("timeout")))
    ranks = {
        path: (path.is_relative_to(_UNIT), -max(found), -len(found), path)
        for path, found in limits.items()
    }
    items.sort(key=lambda item: ranks[item.path])


@pytest.fixture
def frozen_heap():
    """For tests of CPU time. The collector goes through the test's own objects alone, as in a
    service: a pass over all that earlier tests left takes tenths of a second."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def kafka_hosts():
    with ExitStack() as stack:
        yield os.environ.get(_SHARED_KAFKA) or _start_kafka(stack)


@pytest.fixture
def redis_url(tmp_path):
    with servers.redis_server(tmp_path / "redis") as server:
        yield server.url


@pytest.fixture
def make_cluster(tmp_path):
    """For tests that bring their own servers: `make_cluster(kafka_hosts, redis_url)`."""
    with ExitStack() as stack:

        def make(kafka_hosts, redis_url):
            cluster = Cluster(kafka_hosts, redis_url, tmp_path)
            stack.callback(cluster.close)
            return cluster

        yield make


@pytest.fixture
def cluster(kafka_hosts, redis_url, make_cluster):
    """No service runs until `cluster.start()`."""
    return make_cluster(kafka_hosts, redis_url)


@pytest.fixture
def make_site():
    with ExitStack() as stack:

        def make(*arguments, **options):
            site = Site(*arguments, **options)
            stack.callback(site.close)
            return site

        yield make


@pytest.fixture
def begin(tmp_path):
    """Starts a crawl without waiting for it."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [*LONGLINE, "crawl", "--rate", "0", *map(str, arguments)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen(command, cwd=tmp_path, env=clean_environment(), **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def crawl(tmp_path):
    """Runs `longline crawl` with the given arguments, in the test's own folder."""
    return partial(run_crawl, tmp_path)
