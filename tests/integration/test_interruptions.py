"""Closing a client under a thread that waits, and Ctrl-C while the command line starts."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis

from longline import Client, LonglineError
from longline_shared.frontier.store import HOME, shard_prefix
from tests.support.waiting import wait_for

INTERRUPTED_START = """
import runpy, signal, sys

def interrupt(event, arguments):
    if event == "import" and arguments[0] == "typer":
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(interrupt)
runpy.run_module("longline", run_name="__main__")
"""


def test_closing_a_client_gives_the_thread_that_waits_an_error(redis_url):
    client = Client(settings={"REDIS_URL": redis_url, "KAFKA_HOSTS": ""})

    def ask():
        with client:
            client.info()

    with ThreadPoolExecutor() as pool, redis.Redis.from_url(redis_url) as server:
        waiting = pool.submit(ask)
        wait_for(lambda: server.xlen(shard_prefix(HOME, 1) + "jobs"))
        client.close()

        with pytest.raises(LonglineError, match="The client is closed"):
            waiting.result(10)


def test_ctrl_c_during_the_first_imports_prints_nothing():
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED_START], capture_output=True)

    assert (ended.returncode, ended.stdout, ended.stderr) == (130, b"", b"")
