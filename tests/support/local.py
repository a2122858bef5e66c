"""Running `longline crawl` as a user does."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.cluster import LONGLINE, clean_environment
from tests.support.waiting import wait_for


@dataclass
class Result:
    status: int
    pages: list
    failures: list
    stderr: str

    def page_urls(self):
        return sorted(page["url"] for page in self.pages)


def json_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def end(process, number):
    """Signal a crawl, and wait until it and all of its children have gone."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    status = process.wait(60)
    wait_for(lambda: not any(map(is_running, children)), 10, "the children to end")
    return status


def run_crawl(directory, *arguments, environment=None, timeout=90, stdin=None, **settings):
    """Unthrottled unless `arguments` has a --rate. `settings` are given with -s."""
    failures = directory / "failures.jsonl"
    command = [*LONGLINE, "crawl", "--failures", failures, "--rate", "0", *map(str, arguments)]
    command += [f"-s{name}={value}" for name, value in settings.items()]
    ended = subprocess.run(
        command,
        env=clean_environment(**environment or {}),
        cwd=directory,
        input=stdin,
        capture_output=True,
        timeout=timeout,
    )
    stderr = ended.stderr.decode(errors="replace")
    print(stderr)
    failed = json_lines(failures.read_bytes()) if failures.exists() else []
    return Result(ended.returncode, json_lines(ended.stdout), failed, stderr)
