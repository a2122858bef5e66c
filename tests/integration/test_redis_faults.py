"""A Redis that is away, forgetful or wrongly set up."""

import asyncio
import json
import random
import re
import shutil
import signal
import time

import pytest

from longline.local.servers.redis import RedisServer
from longline_shared.actions.plugins import load_actions
from longline_shared.frontier import cursors, runs
from longline_shared.frontier.formats import FORMAT
from longline_shared.frontier.store import HOME, shard_prefix
from longline_shared.intake.intake import Intake
from longline_shared.service.process import ServiceProcess
from longline_shared.settings import Settings
from longline_shared.sinks.base import BatchingSink
from longline_shared.status.snapshot import read_snapshot
from tests.support.faults import Held, counts, distinct_urls, totals, tree, urls_of
from tests.support.lossy_proxy import LossyProxy
from tests.support.site import Reply, redirect
from tests.support.waiting import wait_for


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path / "redis", options=["--appendfsync", "always"]) as running:
        yield running


@pytest.fixture
def redis_url(server):
    return server.url


def restart_from(copy, server):
    """As after a power loss, with only an earlier copy of the append-only file."""
    server.kill()
    shutil.copytree(copy, server.directory / "appendonlydir", dirs_exist_ok=True)
    server.start()


def test_a_crawl_goes_on_after_redis_was_down_for_longer_than_a_lease(cluster, server, make_site):
    site = make_site(tree(200))
    site.pages["/5"] = held = Held(site.pages["/5"])
    cluster.start(LEASE_TIMEOUT=2).crawl(site.url("/0"), maxdepth=9)
    wait_for(lambda: site.fetches("/5"))

    server.kill()
    time.sleep(5)
    assert not any(service.get("/readyz") for service in cluster.services)
    server.start()  # Without its scripts.
    for service in cluster.services:
        service.wait_until_ready()
    held.release()

    assert counts(cluster.finished()) == totals(pages=200)
    assert distinct_urls(cluster.pages) == urls_of(site)
    assert len(site.fetches("/5")) == 1
    assert cluster.ask(stats="crawler")["spiders"]["link"]["count"] == 1


def test_replies_that_are_lost_after_their_script_ran_change_nothing(cluster, server, make_site):
    site, draw = make_site(tree(150)), random.Random(1)
    wanted = urls_of(site)
    for path in list(site.pages)[3::10]:
        replies = [site.pages[path], Reply(status=500)]
        site.pages[path] = lambda _, replies=replies: replies.pop() if replies[1:] else replies[0]
    site.pages |= {"/old": redirect("/new"), "/new": ""}
    with LossyProxy(server.port) as proxy:
        cluster.start(REDIS_URL=f"redis://127.0.0.1:{proxy.port}", LEASE_TIMEOUT=2)
        proxy.loses = lambda request: b"EVAL" in request and draw.random() < 0.1

        cluster.crawl(site.url("/old"), more=True)
        for _ in range(10):
            cluster.ask(crawlid="unwanted", spiderid="nobody", url=site.url())
        cluster.crawl(site.url("/0"), maxdepth=9)

        assert cluster.ask(action="stop", crawlid="unwanted")["total_purged"] == 10
        assert counts(cluster.finished()) == totals(seeds=2, pages=151)
        assert distinct_urls(cluster.pages) == sorted([*wanted, site.url("/new")])
        assert proxy.lost >= 5


def test_what_redis_forgets_of_its_last_writes_is_done_again(cluster, server, make_site, tmp_path):
    site, other = make_site(tree(100)), make_site(default="fine")
    gates = {path: Held(site.pages[path]) for path in ("/0", "/4")}
    site.pages |= gates
    cluster.start(LEASE_TIMEOUT=2).crawl(site.url("/0"), maxdepth=9, more=True)
    wait_for(lambda: site.fetches("/0"))
    shutil.copytree(server.directory / "appendonlydir", tmp_path / "on-disk")
    gates["/0"].release()
    cluster.crawl(other.url())
    cluster.until(lambda: len(cluster.pages) > 50 and other.url() in cluster.page_urls())

    restart_from(tmp_path / "on-disk", server)
    gates["/4"].release()

    assert counts(cluster.finished()) == totals(seeds=2, pages=101)
    assert distinct_urls(cluster.pages) == sorted([*urls_of(site), other.url()])
    assert len(cluster.pages) > 150


def test_seeds_that_redis_forgets_while_their_reply_is_on_its_way_are_admitted_again(
    server, tmp_path
):
    def command(path):
        fields = {"appid": "app", "crawlid": "c", "url": f"http://a.test/{path}"}
        return json.dumps(fields | ({"uuid": "u"} if path == "second" else {})).encode()

    class LosingSink(BatchingSink):
        has_lost = False

        async def open(self):
            pass

        async def write(self, records):
            if not self.has_lost:
                self.has_lost = True
                restart_from(tmp_path / "on-disk", server)
                await process.persist(lambda: runs.read_runs(process.store, []))

    async def apply(*paths):
        cursor = await cursors.cursor_of(process.store, "source")
        await intake.apply(cursor, enumerate(map(command, paths)))

    async def main():
        await process.start()
        try:
            await apply("first")
            shutil.copytree(server.directory / "appendonlydir", tmp_path / "on-disk")
            await process.persist(lambda: apply("first", "second"))
            return (await read_snapshot(process.store)).statuses
        finally:
            await process.close()

    process = ServiceProcess("kafka-monitor", Settings(redis_url=server.url))
    intake = Intake(process, LosingSink(process, 0), load_actions(process.settings))

    ((_, _, found),) = asyncio.run(main())

    assert (found.seeds, found.queued) == (2, 2)


def refusal(cluster, role):
    service = cluster.spawn(role)
    assert service.wait(60) == 1
    assert "Traceback" not in service.log
    return service.log


def test_a_redis_that_would_evict_keys_is_refused(cluster):
    cluster.redis.config_set("maxmemory", "100mb", "maxmemory-policy", "volatile-lru")

    assert "config set maxmemory-policy noeviction" in refusal(cluster, "crawler")
    assert cluster.redis.dbsize() == 0


@pytest.mark.parametrize("stored", [f"{FORMAT + 1} 1", "\xff?"])
def test_data_in_an_unknown_format_is_refused_and_left_alone(cluster, stored):
    cluster.redis.set(shard_prefix(HOME, 1) + "format", stored)

    assert re.search(
        f"format '.+', and .* reads formats 1 to {FORMAT}", refusal(cluster, "redis-monitor")
    )
    assert cluster.redis.mget(cluster.redis.keys()) == [stored.encode()]


def test_a_worker_that_is_stopped_as_redis_restarts_ends_cleanly(cluster, server):
    worker = cluster.add_worker()
    server.kill()
    worker.send_signal(signal.SIGTERM)
    server.start()

    assert (worker.wait(30), "Traceback" in worker.log) == (0, False)
