"""Running `longline` subcommands as a user does, and `longline up` in the background."""

import json
import re
import subprocess
from contextlib import suppress

import psutil

from longline.local.processes.child import Child, free_port
from tests.support.cluster import FAST, LONGLINE, clean_environment
from tests.support.waiting import wait_for


class Ended(subprocess.CompletedProcess):
    @property
    def records(self):
        assert self.returncode == 0, self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def error(self):
        """The one line that a mistake gets."""
        assert self.returncode == 1, self
        (line,) = self.stderr.splitlines()
        return line.removeprefix("Error: ")


def longline(*arguments, settings, stdin="", program=LONGLINE, cwd=None):
    ended = subprocess.run(
        [*program, *map(str, arguments)],
        env=clean_environment(**settings),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        timeout=100,
    )
    return Ended(ended.args, ended.returncode, ended.stdout, ended.stderr)


def closed_ports():
    """Settings for servers that are not there."""
    return {
        "KAFKA_HOSTS": f"127.0.0.1:{free_port()}",
        "REDIS_URL": f"redis://127.0.0.1:{free_port()}",
    }


def free_port_flags():
    return [f"--{name}-port={free_port()}" for name in ("kafka", "redis", "rest")]


class Up(Child):
    """Entering it waits for `ready`. `environment` is that of the same user's other terminal."""

    def __init__(self, directory, *arguments, program=LONGLINE):
        self.environment = {"XDG_STATE_HOME": directory / "user"}
        self._log = directory / f"up-{free_port()}.log"
        flags = [f"-s{name}={value}" for name, value in FAST.items()]
        super().__init__(
            [*program, "up", *map(str, arguments), *flags],
            env=clean_environment(**self.environment),
            cwd=directory,
            log=self._log,
        )

    @property
    def output(self):
        return self._log.read_text()

    def __enter__(self):
        try:
            wait_for(lambda: "ready" in self.output or self.poll() is not None, 110, "up")
            found = re.search(r"Kafka: (\S+) +Redis: (\S+) +Dashboard: (\S+)", self.output)
            assert found, self.output
        except BaseException:
            self.kill()
            raise
        self.addresses = {"KAFKA_HOSTS": found[1], "REDIS_URL": found[2]}
        self.dashboard = found[3]
        return self

    def __exit__(self, *exception):
        self.kill()
        print(self.output)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)


def survivors(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
