"""Saves an interrupted cluster and an interrupted `--state` crawl in today's format.

python -m tests.saved.make

Run it once for a new format. The folder of a format that has been released must never change.
"""

import shutil
import tempfile
import time
from contextlib import closing
from pathlib import Path

from redis import Redis

from longline.local.processes.child import Child
from longline.local.servers.redis import RedisServer
from longline_shared.frontier.formats import FORMAT
from tests.endurance.rig import own_cluster
from tests.saved import scene
from tests.support.cluster import LONGLINE, clean_environment
from tests.support.faults import Held
from tests.support.site import Site
from tests.support.waiting import wait_for

_JANUARY_2020 = 1_577_836_800
_CLOCK = "local clock = call('TIME')\n"


def _backdate(directory):
    """Copy Longline with a clock that is years behind, so the state is old on any machine."""
    root = scene.FOLDER.parents[1]
    for package in (root / "longline", *root.glob("*/longline_*/")):
        shutil.copytree(package, directory / package.name)
    prelude = directory / "longline_shared" / "frontier" / "lua" / "include" / "prelude.lua"
    before, after = prelude.read_text().split(_CLOCK)
    shift = f"clock[1] = clock[1] - {int(time.time()) - _JANUARY_2020}\n"
    prelude.write_text(before + _CLOCK + shift + after)


def _save_cluster(site, settings, target, directory):
    with own_cluster() as (cluster, _, _):
        cluster.start(**settings).add_worker("--spider", shutil.copy(scene.SPIDER, directory))
        for origin, spider in ((scene.LINKS, "link"), (scene.OWN, "saved")):
            cluster.ask(action="domain-update", domain=origin[7:], hits=1_000, window=1)
            urls = [origin + path for path in scene.SEEDS]
            cluster.crawl(*urls, crawlid=spider, spiderid=spider, maxdepth=2, attrs={"é": 1})
        wait_for(lambda: len(site.hits) == 4 and cluster.ask(action="info")["pages"] == 2)
        wait_for(lambda: not cluster.redis.xlen(cluster.redis.keys("*:jobs")[0]))
        scene.dump(cluster.redis, target / "cluster.jsonl")


def _save_local_crawl(site, settings, target, directory):
    command = [*LONGLINE, "crawl", "--rate", "0", *scene.CRAWL]
    with Child(command, cwd=directory, env=clean_environment(**settings)) as crawl:
        wait_for(lambda: len(site.hits) == 6)
        time.sleep(2)  # For the first page's acknowledgement: nobody else can ask this Redis.
        crawl.kill()
    with RedisServer(directory / "state" / "redis") as server, Redis.from_url(server.url) as redis:
        scene.dump(redis, target / "state.jsonl")
    shutil.copyfile(directory / "state" / "crawl.json", target / "crawl.json")
    shutil.copyfile(directory / "pages.jsonl", target / "pages.jsonl")


def make():
    (target := scene.FOLDER / f"format-{FORMAT}").mkdir(exist_ok=True)
    held = {f"{origin}/held": Held() for origin in (scene.LINKS, scene.OWN)}
    with closing(Site(held, default=scene.answer)) as site, tempfile.TemporaryDirectory() as name:
        _backdate(directory := Path(name))
        settings = {
            "PYTHONPATH": directory,
            "http_proxy": site.origin,
            "DOMAIN_CONCURRENCY": 1,
            "ROBOTSTXT_OBEY": False,  # By the true clock, a stored robots.txt would expire at once.
        }
        _save_cluster(site, settings, target, directory)
        _save_local_crawl(site, settings, target, directory)


if __name__ == "__main__":
    make()
