"""The Compose file's own commands and environment, as plain processes on loopback addresses."""

import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import yaml

from longline.local.processes.child import free_port
from tests.support.cluster import clean_environment
from tests.support.commands import longline

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
SHELL = {"ALLOWED_NETWORKS": "127.0.0.0/8"}


def environment_of(service):
    def substitute(match):
        return SHELL.get(match[1], match[2])

    given = service["environment"].items()
    return {name: re.sub(r"\$\{(\w+):-(.*?)\}", substitute, value) for name, value in given}


def test_the_compose_services_become_healthy_and_run_the_documented_example(cluster, make_site):
    site = make_site({"/": "home"})
    own = ("REDIS_URL", "KAFKA_HOSTS", "KAFKA_TOPIC_PREFIX", "KAFKA_GROUP")
    addresses = {name: cluster.settings[name] for name in own}
    addresses |= {"REST_HOST": "127.0.0.1", "REST_PORT": free_port()}
    started = {}
    for name, service in COMPOSE.items():
        if service["image"] == "longline":
            cluster.settings = environment_of(service) | addresses
            del cluster.settings["HEALTH_PORT"]  # Each process needs its own.
            started[name] = cluster.spawn(*service["command"])
    assert len(started) == 4

    for name, process in started.items():
        process.wait_until_ready()
        _, _, *check = COMPOSE[name]["healthcheck"]["test"]
        environment = clean_environment(HEALTH_PORT=process.port)
        assert subprocess.run([sys.executable, *check], env=environment).returncode == 0
    address, token = re.search(r"(http://\S+)/ui#token=([\w-]+)", started["rest"].log).groups()
    request = urllib.request.Request(f"{address}/", headers={"Authorization": f"Bearer {token}"})
    with urllib.request.urlopen(request, timeout=30) as answer:
        assert b"GREEN" in answer.read()
    docs = (ROOT / "docs" / "deployment.md").read_text().replace("https://example.com/", site.url())
    feed, dump = map(shlex.split, re.findall(r"docker compose exec rest longline (.*)", docs))
    settings = environment_of(COMPOSE["rest"]) | addresses
    assert site.url() in feed[1]
    assert longline(*feed, settings=settings).records == []
    assert longline(*dump, "--limit=1", settings=settings).records[0]["body"] == "home"
